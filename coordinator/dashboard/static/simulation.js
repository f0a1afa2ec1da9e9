// A finished simulation's scores, as the command printed them.

import * as format from "./format.js";
import { Card, Note, Table, Tile } from "./parts.js";
import { range } from "./scores.js";
import { html } from "./vendor/htm-preact.js";

/** @typedef {{ macro_precision: number, macro_recall: number, macro_f1: number, weighted_f1: number, auc: number | null, micro_f1?: number | null }} Figures */
/** @typedef {{ data: string, split: string, round: number, macro_f1: number | null, interval: number[] | null, examples: number, folds: number } & Record<keyof typeof ROWS, Figures | null>} Scores */
/** @typedef {Figures & { title: string }} Row */

const ROWS = {
  pooled: "Head alone, pooled",
  personal: "Personal, mean over devices",
  shared: "Head alone, mean over devices",
};

/** @type {[string, (row: Row) => string, string?][]} */
const COLUMNS = [
  ["Model", (row) => row.title],
  ["Precision", (row) => row.macro_precision.toFixed(2), "number wide"],
  ["Recall", (row) => row.macro_recall.toFixed(2), "number wide"],
  ["Macro F1", (row) => row.macro_f1.toFixed(2), "number"],
  ["Weighted F1", (row) => row.weighted_f1.toFixed(2), "number wide"],
  ["AUC", (row) => row.auc?.toFixed(3) ?? "–", "number"],
];

/** @type {typeof COLUMNS} */
const OF_TAGS = [...COLUMNS.slice(0, -1), ["Micro F1", (row) => row.micro_f1?.toFixed(2) ?? "–", "number"]];

/**
 * The word for the run's badge.
 * @param {{ phase: string, simulation: { running: boolean } | null }} status
 */
export const stateOf = ({ phase, simulation }) => (phase === "simulating" && !simulation?.running ? "interrupted" : phase);

/** @param {{ scores?: Scores | null }} props */
export const TestTile = ({ scores }) =>
  scores?.macro_f1 != null &&
  html`
    <${Tile} title="Macro F1, ${scores.split} split" figure=${scores.macro_f1.toFixed(2)}>
      ${scores.folds > 1 ? `By cross-validation in ${scores.folds} runs` : `Round ${format.count(scores.round)}'s shared head`}
      ${scores.interval && `, on ${format.plural(scores.examples, "example")}. 90% interval ${range(scores.interval)}`}
    <//>`;

/** @param {{ scores?: Scores | null }} props */
export function TestScores({ scores }) {
  if (scores?.macro_f1 == null) return null;
  const names = /** @type {(keyof typeof ROWS)[]} */ (Object.keys(ROWS));
  const rows = names.filter((name) => scores[name]).map((name) => ({ ...scores[name], title: ROWS[name] }));
  const title = `On the ${scores.split} split`;
  return html`
    <${Card} title=${title} aside=${html`<bdi>${scores.data}</bdi>`}>
      <${Table} title=${title} columns=${rows[0]?.micro_f1 == null ? COLUMNS : OF_TAGS} rows=${rows} keyOf=${(/** @type {Row} */ row) => row.title} />
      <${Note}>No device trained on these examples. All other scores here are from each device's validation share.<//>
    <//>`;
}
