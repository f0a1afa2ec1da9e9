// Follows device_app/examples/exporting.py: an export's rows as CSV.

import { LITERAL_MARK, SPACE } from "./text.js";

// A spreadsheet that expects another separator starts a cell after any of these.
// Full-width signs count in some locales.
const BEFORE_FORMULA = new RegExp(`(?<=^|[;,\\t\\n])(?=[${SPACE}"]*[=+\\-@\uff1d\uff0b\uff0d\uff20])`, "gu");
// A leading apostrophe would be dropped, and what looks like a number or a date would be rewritten.
const CHANGED_ON_OPENING = /^(?:'|[^\p{L}\p{N}_]*\p{Nd}|[^\n]*\n)/u;

/** @param {{ text: string, label: string | string[] | null, edgewit: object }[]} exported */
export function asCsv(exported) {
  const rows = exported.map(({ text, label, edgewit }) => {
    const cells = [textCell(text), cell(Array.isArray(label) ? JSON.stringify(label) : (label ?? "")), cell(JSON.stringify(edgewit))];
    return `${cells.map(inQuotes).join(",")}\r\n`;
  });
  // Without the mark, Excel assumes the system's code page.
  return new TextEncoder().encode(`\ufefftext,label,edgewit\r\n${rows.join("")}`);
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
