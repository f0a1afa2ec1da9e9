// For models/tokens.py and export/cleaning.py: a tokenizer file's normaliser, keeping each character's place.

import { ReplaceNormalizer } from "../../runtime/@huggingface/tokenizers/dist/tokenizers.min.mjs";
import { prepend, replace, respell } from "./aligned.js";
import { UnsupportedError } from "./unsupported.js";

/** @typedef {(text: import("./aligned.js").Aligned) => import("./aligned.js").Aligned} Normaliser */

const CONTROL = /(?![\t\n\r])[\p{Cc}\p{Cf}\p{Co}\ufffd]/gu;
// The gap before U+2B920 is the Python library's own.
const IDEOGRAPH =
  /[㐀-䶿一-鿿\uf900-\ufaff\u{20000}-\u{2a6df}\u{2a700}-\u{2b81f}\u{2b920}-\u{2ceaf}\u{2f800}-\u{2fa1f}]/gu;
// A character, and all that may compose with it: marks, Hangul's letters, and half-width voicing marks.
const CLUSTER = /.(?:\p{M}|[\u1160-\u11ff\u3131-\u318e\uff9e-\uffdc])*/gsu;

/** @type {(pattern: RegExp, content: string) => Normaliser} */
const replacing = (pattern, content) => (text) => replace(text, pattern, () => content);

/** @type {(form: string) => Normaliser} */
const unicodeForm = (form) => (aligned) =>
  aligned.text.normalize(form) === aligned.text
    ? aligned
    : respell(aligned, aligned.text.matchAll(CLUSTER), (cluster) => cluster.normalize(form));

/**
 * A letter at a time, so that a word's last sigma is as any other.
 * @type {Normaliser}
 */
const lowercase = (text) => replace(text, /\p{Changes_When_Lowercased}/gu, (letter) => letter.toLowerCase());

/**
 * @param {any} config
 * @returns {Normaliser[]} The steps, in order.
 */
export function normalisersOf(config) {
  switch (config?.type) {
    case undefined:
      return [];
    case "Sequence":
      return config.normalizers.flatMap(normalisersOf);
    case "BertNormalizer":
      return bert(config);
    case "NFC":
    case "NFD":
    case "NFKC":
    case "NFKD":
      return [unicodeForm(config.type)];
    case "Lowercase":
      return [lowercase];
    case "StripAccents":
      return [replacing(/\p{M}/gu, "")];
    case "Strip":
      return [
        ...(config.strip_left ? [replacing(/^\p{White_Space}+/gu, "")] : []),
        ...(config.strip_right ? [replacing(/(?<!\p{White_Space})\p{White_Space}+$/gu, "")] : []),
      ];
    case "Prepend":
      return [(text) => prepend(config.prepend, text)];
    case "Replace":
      return [replacing(/** @type {RegExp} */ (new ReplaceNormalizer(config).pattern), config.content)];
    case "Precompiled":
      return [precompiled(config.precompiled_charsmap)];
    default:
      throw new UnsupportedError(`the normaliser ${config.type}`);
  }
}

/** @param {any} config */
function bert(config) {
  /** @type {Normaliser[]} */
  const steps = [];
  if (config.clean_text) steps.push(replacing(CONTROL, ""), replacing(/(?! )\p{White_Space}/gu, " "));
  if (config.handle_chinese_chars) steps.push((text) => replace(text, IDEOGRAPH, (found) => ` ${found} `));
  if (config.strip_accents ?? config.lowercase) steps.push(unicodeForm("NFD"), replacing(/\p{Mn}/gu, ""));
  if (config.lowercase) steps.push(lowercase);
  return steps;
}

/**
 * SentencePiece's table of spellings, which is near NFKC but not the same: a double-array trie over UTF-8, whose
 * leaves point into a list of strings that each end in a zero.
 * @param {string} base64
 * @returns {Normaliser}
 */
function precompiled(base64) {
  if (!Intl.Segmenter) throw new UnsupportedError("a table of spellings that needs Intl.Segmenter");
  const table = Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  const trieBytes = new DataView(table.buffer).getUint32(0, true);
  const trie = new Uint32Array(table.buffer, 4, trieBytes / 4), spellings = table.subarray(4 + trieBytes);
  const graphemes = new Intl.Segmenter("en");
  const encoder = new TextEncoder(), decoder = new TextDecoder("utf-8", { ignoreBOM: true });
  const offsetOf = (/** @type {number} */ unit) => (unit >>> 10) << (unit & 512 ? 8 : 0);

  /** @param {Uint8Array} bytes Their shortest start that the table has decides. */
  function spellingOf(bytes) {
    let node = offsetOf(trie[0]);
    for (const byte of bytes) {
      const unit = trie[node ^ byte];
      if (!byte || (unit & 0x800000ff) !== byte) return null;
      node ^= byte ^ offsetOf(unit);
      if (unit & 256) {
        const start = trie[node] & 0x7fffffff;
        return decoder.decode(spellings.subarray(start, spellings.indexOf(0, start)));
      }
    }
    return null;
  }

  /** @param {string} grapheme The Python library looks one up whole only if it has under six bytes. */
  function change(grapheme) {
    const bytes = encoder.encode(grapheme);
    const whole = bytes.length < 6 ? spellingOf(bytes) : null;
    return whole ?? Array.from(grapheme, (each) => spellingOf(encoder.encode(each)) ?? each).join("");
  }

  return (aligned) => {
    const clusters = Array.from(graphemes.segment(aligned.text), ({ segment, index }) => ({ 0: segment, index }));
    return respell(aligned, clusters, change);
  };
}
