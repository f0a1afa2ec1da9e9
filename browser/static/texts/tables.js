// Follows texts/reading/delimited.py: a table with a column named text, and perhaps one named label.

import { EdgewitError } from "../protocol/errors.js";
import { CsvError, parse } from "../runtime/csv-parse/dist/esm/sync.js";
import { LITERAL_MARK, counted, nameKey, quoted, strip } from "./text.js";

/**
 * @typedef {{ line: number, separator: string, names: string[] }} Header `line` counts from zero.
 * @typedef {{ place: string, cells: string[] }} Row
 */

const SEPARATORS = [",", "\t", ";", "|"];
const NO_SEPARATOR = "\0"; // in a table of one column, a comma is text
const MAX_TITLE_ROWS = 50;
const MAX_HEADER_CHARS = 2 ** 12;

/**
 * @param {string[]} lines
 * @param {boolean} isTable If not, they may be plain lines, such as "Call, text, or write".
 * @returns {Header | null}
 */
export function findHeader(lines, isTable) {
  const start = lines.findIndex((line) => strip(line));
  if (start < 0) return null;
  const found = lines.slice(start, start + MAX_TITLE_ROWS + 1).flatMap((line, index) =>
    SEPARATORS.flatMap((separator) => {
      const cells = line.slice(0, MAX_HEADER_CHARS).split(separator);
      const names = cells.map((cell) => nameKey(cell.replaceAll('"', "")));
      return names.includes("text") ? [{ line: start + index, separator, names }] : [];
    }),
  );
  const header =
    found.find(({ names }) => names.includes("label")) ??
    found.find(({ line, separator }) => isTable || (line === start && !lines[line].includes(`${separator} `)));
  if (header) return header.names.length > 1 ? header : { ...header, separator: NO_SEPARATOR };
  if (!isTable) return null;
  throw new EdgewitError(
    `Row ${start + 1}: No column is named 'text' in ${quoted(lines[start])}, or in the ${MAX_TITLE_ROWS} rows below. ` +
      "Make the first row name the columns text and label. For one text a line, end the file's name in .txt.",
  );
}

/**
 * @param {string[]} lines
 * @param {Header} header
 * @param {string[]} labels
 * @param {string[]} warnings
 * @returns {import("./reading.js").Entry[]}
 */
export function readTable(lines, { line, separator }, labels, warnings) {
  const [header, ...body] = rowsOf(lines, line, separator), names = header.cells.map(nameKey);
  const text = names.indexOf("text"), label = names.indexOf("label"), keys = new Set(labels.map(nameKey));
  if (text < 0 || text !== names.lastIndexOf("text") || label !== names.lastIndexOf("label")) {
    throw new EdgewitError(`${header.place}: One column must be named text, and at most one label. Rename the others.`);
  }
  const titles = lines.slice(0, line).filter((title) => /[^\s,;|"]/.test(title) && !/^"?sep=/i.test(title));
  if (titles.length) {
    warnings.push(`Rows above the header were left out: ${titles.length} (${quoted(titles[0])} is one).`);
  }
  // A spreadsheet saves the pieces of a text that it has split under blank headings, which pandas names.
  const isUnnamed = (/** @type {number} */ at) => /^(?:unnamed: \d+)?$/.test(names[at] ?? "");
  /** @type {string[]} */
  const textless = [];
  const entries = body.flatMap(({ place, cells }) => {
    const others = [...cells.keys()].filter((at) => at !== text && at !== label && strip(cells[at]));
    const entry = { place, text: cells[text] ?? "", label: cells[label] ?? "" };
    if (names.length > 1 && names.every((name, at) => name === nameKey(cells[at] ?? ""))) return []; // joined files
    if (others.some((at) => at > text && isUnnamed(at))) {
      throw new EdgewitError(
        `${place}: It fills a column that has no name. If its text holds ${quoted(separator)}, ` +
          "put the whole text in one cell, or in double quotes. Otherwise name that column.",
      );
    }
    if (!strip(entry.text + entry.label)) {
      if (others.length) textless.push(place);
      return [];
    }
    if (label >= 0 && holdsRows(entry.text, separator, label > text, keys)) throw unclosed(place);
    return [{ ...entry, others: others.map((at) => /** @type {[string, string]} */ ([names[at], cells[at]])) }];
  });
  if (textless.length) {
    warnings.push(`Rows with no text were left out: ${counted(textless.length)} (${textless[0]} is one).`);
  }
  return entries;
}

/**
 * Two stray quotes on different rows make valid CSV, in which one text holds the rows between.
 * @param {string} text
 * @param {string} separator
 * @param {boolean} isLabelAfter
 * @param {Set<string>} labels
 */
function holdsRows(text, separator, isLabelAfter, labels) {
  if (!text.includes("\n") || text.startsWith(LITERAL_MARK)) return false;
  const rows = text.split("\n").map((line) => line.split(separator));
  const beside = isLabelAfter ? rows[0].slice(1) : rows[rows.length - 1].slice(0, -1);
  return beside.some((cell) => labels.has(nameKey(cell)));
}

/**
 * Spaces around a quoted cell are dropped, unless some cell goes on after its quotation, as in `"Hi" she said`.
 * @param {string[]} lines
 * @param {number} first
 * @param {string} separator
 * @returns {Row[]}
 */
function rowsOf(lines, first, separator, trim = true) {
  /** @type {Row[]} */
  const rows = [];
  let line = first;
  const place = () => `Row ${first + rows.length + 1}${line === first + rows.length ? "" : ` (line ${line + 1})`}`;
  const options = { delimiter: separator, record_delimiter: "\n", relax_column_count: true, trim };
  try {
    parse(lines.slice(first).join("\n"), {
      ...options,
      relax_quotes: true,
      on_record(/** @type {string[]} */ cells) {
        const count = cells.join("").split("\n").length;
        // Only a well-formed row may span lines, or a stray quote would swallow the next ones.
        if (count > 1) parse(lines.slice(line, line + count).join("\n"), options);
        rows.push({ place: place(), cells });
        line += count;
        return null;
      },
    });
  } catch (error) {
    if (!(error instanceof CsvError)) throw error;
    if (trim) return rowsOf(lines, first, separator, false);
    throw unclosed(place());
  }
  return rows;
}

/** @param {string} place */
function unclosed(place) {
  return new EdgewitError(
    `${place}: A cell opens with a quote that does not seem to close at its end. ` +
      'Put the whole cell in quotes, and write each quote inside it as "".',
  );
}
