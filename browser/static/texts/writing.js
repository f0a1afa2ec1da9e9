// Follows device_app/examples/exporting.py: examples as a file that `edgewit device add` reads back unchanged.

import { LITERAL_MARK, SPACE } from "./text.js";

// A spreadsheet that expects another separator starts a cell after any of these.
// Full-width signs count in some locales.
const BEFORE_FORMULA = new RegExp(`(?<=^|[;,\\t\\n])(?=[${SPACE}"]*[=+\\-@\uff1d\uff0b\uff0d\uff20])`, "gu");
// A leading apostrophe would be dropped, and what looks like a number or a date would be rewritten.
const CHANGED_ON_OPENING = /^(?:'|[^\p{L}\p{N}_]*\p{Nd}|[^\n]*\n)/u;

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
