// Follows texts/text.py: the normal forms of a text and of a label.

import { EdgewitError } from "../protocol/errors.js";

export const MAX_TEXT_CHARS = 100_000;
/** Before a cell, it makes a spreadsheet take the rest as text. No tidy text or name holds it. */
export const LITERAL_MARK = "\u200b";
/** What Python takes for a space, to go in a pattern's class. */
export const SPACE = "\\p{White_Space}\\x1c-\\x1f";

const SPACES = new RegExp(`[${SPACE}]+`, "gu");
const MANY_ACCENTS = /(?<!\p{M})(\p{M}{100})\p{M}+/gu;
const FIRST_SPACES = new RegExp(`^[${SPACE}]+`, "u");
const LAST_SPACES = new RegExp(`(?<![${SPACE}])[${SPACE}]+$`, "u");

/**
 * NFC, with `\n` line ends and no outer spaces, NULs or zero-width spaces. An empty or over-long text is refused.
 * @param {string} text
 */
export function tidyText(text) {
  const { start, wasCut } = textStart(text);
  if (wasCut) {
    throw new EdgewitError(
      `The text has ${counted([...text].length)} characters, and the limit is ${counted(MAX_TEXT_CHARS)}. Shorten it.`,
    );
  }
  return start;
}

/**
 * The tidy text up to the limit, and whether there was more.
 * @param {string} text
 */
export function textStart(text) {
  const whole = strip(unixLines(storable(text)));
  if (!whole) throw new EdgewitError("The text is empty. Fill it in or leave it out.");
  // Composing shrinks a text at most fourfold, and takes time in the square of a run of accents.
  const composed = firstCharacters(whole, 4 * MAX_TEXT_CHARS + 4).replace(MANY_ACCENTS, "$1").normalize("NFC").replace(MANY_ACCENTS, "$1");
  const start = firstCharacters(composed, MAX_TEXT_CHARS);
  return { start: start.replace(LAST_SPACES, ""), wasCut: start.length < composed.length };
}

/**
 * The one of `labels` that `value` means, whatever its case and stray spaces.
 * @param {string} value
 * @param {string[]} labels
 */
export function matchLabel(value, labels) {
  if (labels.includes(value)) return value;
  const key = nameKey(value), matches = labels.filter((label) => nameKey(label) === key);
  if (matches.length === 1) return matches[0];
  if (matches.length) {
    throw new EdgewitError(`The label ${quoted(value)} could be any of ${listed(matches)}. Spell it exactly.`);
  }
  const cause = key ? `The label ${quoted(value)} is unknown` : "The label is empty";
  throw new EdgewitError(`${cause}. Use one of: ${listed(labels)}.`);
}

/**
 * A label or a column's name on one line, with single spaces. Exports write 1 as 1.0.
 * @param {string} name
 */
export function tidyName(name) {
  return strip(storable(name).normalize("NFC").replace(SPACES, " ")).replace(/^(-?\p{Nd}+)\.0+$/u, "$1");
}

/**
 * What two spellings of one name share. An emoji's variation selector is spelling too.
 * @param {string} name
 */
export function nameKey(name) {
  const plain = firstCharacters(tidyName(name), MAX_TEXT_CHARS).normalize("NFKC");
  return plain.replace(/\p{Changes_When_Casemapped}/gu, foldCase).replaceAll("\ufe0f", "");
}

/**
 * Unicode's case folding, which JavaScript lacks. It leaves a dotless i alone, and folds Cherokee upwards.
 * @param {string} letter
 */
function foldCase(letter) {
  if (letter === "ı") return letter;
  const upper = letter.toLowerCase().toUpperCase();
  return /\p{Script=Cherokee}/u.test(letter) ? upper : upper.toLowerCase().replaceAll("ς", "σ");
}

/** @param {string} text */
export function unixLines(text) {
  return text.replaceAll("\r\r\n", "\n").replace(/\r\n?/g, "\n");
}

/**
 * As Python's `strip`, whose spaces are not quite those of `trim`.
 * @param {string} text
 */
export function strip(text) {
  return text.replace(FIRST_SPACES, "").replace(LAST_SPACES, "");
}

/**
 * As Python's slice, which counts an emoji as one.
 * @param {string} text
 * @param {number} count
 */
export function firstCharacters(text, count) {
  return text.length <= count ? text : [...text.slice(0, 2 * count)].slice(0, count).join("");
}

/**
 * With U+FFFD for each lone surrogate.
 * @param {string} text
 */
export function wellFormed(text) {
  return text.replace(/\p{Cs}/gu, "\ufffd");
}

/**
 * A value as a message shows it: short, and with control characters escaped.
 * @param {string} value
 */
export function quoted(value) {
  const start = firstCharacters(value, 40);
  return `'${start.replace(/\p{Cc}/gu, (found) => JSON.stringify(found).slice(1, -1))}${start === value ? "" : "…"}'`;
}

/** @param {string[]} values */
export function listed(values) {
  return values.slice(0, 20).map(quoted).join(", ") + (values.length > 20 ? ", …" : "");
}

/** @param {number} count */
export function counted(count) {
  return count.toLocaleString("en");
}

/** @param {string} text */
function storable(text) {
  return wellFormed(text.replace(/[\0\ufeff\u200b]/g, "").replace(/[\xa0\u202f]/g, " "));
}

/** In place of a label, for a text that has no tags. No label holds a control character. */
export const NO_TAGS = "\x02";
