// Follows device_app/examples/exporting.py: examples as a file that `edgewit device add` reads back unchanged.

import { LITERAL_MARK, NO_TAGS, SPACE } from "./text.js";

// A spreadsheet that expects another separator starts a cell after any of these.
// Full-width signs count in some locales.
const BEFORE_FORMULA = new RegExp(`(?<=^|[;,\\t\\n])(?=[${SPACE}"]*[=+\\-@\uff1d\uff0b\uff0d\uff20])`, "gu");
// A leading apostrophe would be dropped, and what looks like a number or a date would be rewritten.
const CHANGED_ON_OPENING = /^(?:['#[_]|Err:|[^\p{L}\p{N}_]*\p{Nd}|[^\n]*\n)/u;

/**
 * For examples from the newest. The file starts with the oldest, so that adding it keeps their order.
 * @param {{ text: string, label: string | null }[]} examples
 */
export function asCsv(examples) {
  const rows = examples.map(({ text, label }) => `${inQuotes(textCell(text))},${inQuotes(cell(label ?? ""))}\r\n`);
  // Without the mark, Excel assumes the system's code page.
  return new TextEncoder().encode(`\ufefftext,label\r\n${rows.reverse().join("")}`);
}

/**
 * One row for each text, whose label lists all of its tags.
 * @param {{ text: string, label: string }[]} examples
 */
export function withTagsListed(examples) {
  /** @type {Map<string, string[]>} */
  const tags = new Map();
  for (const { text, label } of examples) tags.set(text, [...(tags.get(text) ?? []), label]);
  return [...tags].map(([text, own]) => ({ text, label: JSON.stringify(own.filter((tag) => tag !== NO_TAGS)) }));
}

/**
 * The usual guard, an apostrophe, could not be told from a text's own on the way back.
 * @param {string} value
 */
function cell(value) {
  return value.replace(BEFORE_FORMULA, LITERAL_MARK);
}

/** @param {string} text */
function textCell(text) {
  const guarded = cell(text);
  return CHANGED_ON_OPENING.test(guarded) && !guarded.startsWith(LITERAL_MARK) ? LITERAL_MARK + guarded : guarded;
}

/** @param {string} value */
function inQuotes(value) {
  return /[",\r\n]/.test(value) ? `"${value.replaceAll('"', '""')}"` : value;
}
