// For models/tokens.py: a tokenizer file's pre-tokenizer, which cuts a text into the words that pieces stay within.

import { ByteLevelPreTokenizer } from "../../runtime/@huggingface/tokenizers/dist/tokenizers.min.mjs";
import { matches, prepend, replace } from "./aligned.js";
import { UnsupportedError } from "./unsupported.js";

/**
 * @typedef {import("./aligned.js").Aligned} Aligned
 * @typedef {(text: Aligned) => Aligned[]} Splitter
 */

// JavaScript's own \s has U+FEFF, and lacks U+0085.
const SPACE = "\\p{White_Space}";
const PUNCTUATION = "\\p{P}!-/:-@\\[-`{-~";
const WORD = "\\p{Alphabetic}\\p{M}\\p{Nd}\\p{Pc}\\p{Join_Control}";
const GPT2_WORD = new RegExp(
  `'(?:s|t|re|ve|m|ll|d)| ?\\p{L}+| ?\\p{N}+| ?[^${SPACE}\\p{L}\\p{N}]+|${SPACE}+(?![^${SPACE}])|${SPACE}+`,
  "gu",
);

/**
 * @param {any} config
 * @returns {Splitter[]} The steps, in order. Each cuts up what the one before gave.
 */
export function splittersOf(config) {
  switch (config?.type) {
    case undefined:
      return [];
    case "Sequence":
      return config.pretokenizers.flatMap(splittersOf);
    case "BertPreTokenizer":
      return [matching(`[^${SPACE}${PUNCTUATION}]+|[${PUNCTUATION}]`)];
    case "Whitespace":
      return [matching(`[${WORD}]+|[^${WORD}${SPACE}]+`)];
    case "WhitespaceSplit":
      return [matching(`[^${SPACE}]+`)];
    case "Metaspace":
      return [metaspace(config)];
    case "ByteLevel":
      return [byteLevel(config)];
    default:
      throw new UnsupportedError(`the pre-tokenizer ${config.type}`);
  }
}

/**
 * @param {string} source
 * @returns {Splitter}
 */
function matching(source) {
  const pattern = new RegExp(source, "gu");
  return (text) => matches(text, pattern);
}

/**
 * @param {{ replacement: string, prepend_scheme: string, split: boolean }} config
 * @returns {Splitter}
 */
function metaspace({ replacement, prepend_scheme: scheme, split }) {
  const mark = `\\u{${replacement.codePointAt(0)?.toString(16)}}`;
  const words = matching(split ? `${mark}[^${mark}]*|[^${mark}]+` : "[^]+");
  return (text) => {
    const marked = replace(text, / /g, () => replacement);
    const wantsMark = scheme === "always" || (scheme === "first" && marked.starts[0] === 0);
    return words(wantsMark && !marked.text.startsWith(replacement) ? prepend(replacement, marked) : marked);
  };
}

/**
 * @param {{ add_prefix_space: boolean, use_regex: boolean }} config
 * @returns {Splitter}
 */
function byteLevel(config) {
  const bytes = new ByteLevelPreTokenizer({ type: "ByteLevel", add_prefix_space: false, use_regex: false });
  return (text) => {
    const spaced = config.add_prefix_space && !text.text.startsWith(" ") ? prepend(" ", text) : text;
    const words = matches(spaced, config.use_regex ? GPT2_WORD : /[^]+/g);
    return words.map((word) => replace(word, /[^!-~]/gu, (character) => bytes.pre_tokenize(character)[0]));
  };
}
