// What accuracy has cost the devices: bytes, CPU time and energy.

import { useLive } from "./api.js";
import { CostPlot } from "./cost-plot.js";
import * as format from "./format.js";
import { MarkList, useMarks } from "./marks.js";
import { Badge, Card, Download, Empty, Heading, Note, Pending, Tile } from "./parts.js";
import { aboutScores, comparable, scoredOn } from "./scores.js";
import { html } from "./vendor/htm-preact.js";

/**
 * @typedef {{ round: number, validation: import("./served.js").Validation | null }
 *   & Record<"updates" | "reports" | "emulated" | "measured" | "estimated", number>
 *   & Record<"bytes_up" | "bytes_down" | "cpu_s" | "measured_j" | "estimated_j", number | null>} SoFar
 */

/**
 * @typedef {object} Measure
 * @property {string} title
 * @property {string} noun
 * @property {(row: SoFar) => number | null} of
 * @property {(row: SoFar) => number} counted The updates that the figure has in it.
 * @property {(row: SoFar) => string} parts
 * @property {(row: SoFar) => boolean} [isEstimate]
 * @property {(value: number) => string} write
 */

/** @type {(...parts: (number | null)[]) => number | null} */
const sum = (...parts) => parts.reduce((total, part) => (part == null ? total : (total ?? 0) + part), null);

/** @type {Measure[]} */
const MEASURES = [
  {
    title: "Bytes",
    noun: "bytes",
    of: (row) => sum(row.bytes_up, row.bytes_down),
    counted: (row) => row.reports,
    parts: (row) => `${format.bytes(row.bytes_up)} sent, ${format.bytes(row.bytes_down)} received`,
    write: format.bytes,
  },
  {
    title: "Device CPU time",
    noun: "device CPU time",
    of: (row) => row.cpu_s,
    counted: (row) => row.reports,
    parts: (row) => `${format.seconds((row.cpu_s ?? 0) / row.reports)} an update`,
    write: format.seconds,
  },
  {
    title: "Energy",
    noun: "energy",
    of: (row) => sum(row.measured_j, row.estimated_j),
    counted: (row) => row.measured + row.estimated,
    parts: (row) =>
      [row.measured && `${format.joules(row.measured_j)} measured`, row.estimated && `${format.joules(row.estimated_j)} estimated`]
        .filter(Boolean)
        .join(", "),
    isEstimate: (row) => row.estimated > 0,
    write: format.joules,
  },
];

/** @type {(measure: Measure, total: SoFar) => unknown} */
const estimateMark = (measure, total) => measure.isEstimate?.(total) && html`<${Badge} word="estimated" />`;

/** @param {{ measure: Measure, total: SoFar }} props */
function Total({ measure, total }) {
  const [value, missing] = [measure.of(total), total.updates - measure.counted(total)];
  if (value == null) return html`<${Tile} title=${measure.title} figure="–">Not measured<//>`;
  return html`
    <${Tile} title=${html`${measure.title} ${estimateMark(measure, total)}`} figure="${missing ? "≥\u00a0" : ""}${measure.write(value)}">
      ${measure.parts(total)}
      ${missing > 0 && html`<div>Not measured for ${format.count(missing)} of ${format.plural(total.updates, "update")}</div>`}
    <//>`;
}

/**
 * What the later half of the spending has bought, which says whether more is worth it.
 * @param {import("./cost-plot.js").Point[]} points
 */
function laterGain(points) {
  const last = points[points.length - 1];
  const half = points.findLast((point) => point.cost <= last.cost / 2);
  if (!half || half === last || points.slice(points.indexOf(half) + 1).some((point) => !point.follows)) return "";
  const gain = new Intl.NumberFormat("en", { signDisplay: "exceptZero", minimumFractionDigits: 1, maximumFractionDigits: 1 });
  const model = last.pooled && half.pooled ? "pooled" : last.personal === null || half.personal === null ? "shared" : "personal";
  const share = Math.round(100 * (1 - half.cost / last.cost));
  const [before, after] = [half, last].map((point) => (model === "pooled" ? point.pooled?.macro_f1 : point[model]) ?? 0);
  const [change, [low, high]] = [after - before, last.pooled?.interval ?? [0, 0]];
  const chance = Math.abs(change) < (high - low) / Math.SQRT2 ? ", which may be chance" : "";
  return `The last ${share}%, since round ${format.count(half.round)}, changed ${model} F1 by ${gain.format(change)}${chance}.`;
}

/** @param {{ measure: Measure, rows: SoFar[], served: import("./served.js").Served, marks: import("./marks.js").RunEvent[] }} props */
function Curve({ measure, rows, served, marks }) {
  const total = rows[rows.length - 1];
  const { points: drawn, note } = comparable(rows.filter((row) => measure.of(row) != null));
  const points = drawn.map(({ validation, ...row }) => ({
    round: row.round,
    follows: row.follows,
    cost: measure.of({ ...row, validation }) ?? 0,
    personal: validation.personal_f1?.median ?? null,
    shared: validation.f1.median,
    pooled: validation.pooled,
    about: `${row.round === served.round ? "served" : "not served"}, on ${scoredOn(validation)}`,
  }));
  const title = `Macro F1 by ${measure.noun}`;
  const absent =
    measure.of(total) != null
      ? "No round with this cost has been validated yet."
      : measure.isEstimate
        ? html`Not measured. For an estimate, state a device's power with <code>edgewit device limits --watts 5</code>.`
        : "Not measured. A device reports a round's cost at its next check-in.";
  return html`
    <${Card} title=${title} aside=${estimateMark(measure, total)}>
      ${points.length
        ? html`<${CostPlot} title=${title} points=${points} marks=${marks} write=${measure.write} /><${Note}>${laterGain(points)} ${note}<//>`
        : html`<${Empty}>${absent}<//>`}
    <//>`;
}

/** @param {{ status: { simulated: boolean, served: import("./served.js").Served, settings: import("./scores.js").Settings } }} props */
export function Costs({ status }) {
  const { data: rows, error } = useLive("costs");
  const marks = useMarks();
  if (!rows) return html`<${Pending} error=${error} />`;
  const total = rows.at(-1);
  const heading = html`
    <${Heading} title="Costs" about="Costs add up over all devices and rounds. ${aboutScores(status)}">
      <${Download} path="costs.csv">Download CSV<//>
    <//>`;
  if (status.simulated || !total) {
    return html`${heading}<${Card}><${Empty}>${status.simulated ? "Simulated devices have no costs to measure." : "No round has closed yet."}<//><//>`;
  }
  return html`
    ${heading}
    <dl class="tiles">${MEASURES.map((measure) => html`<${Total} measure=${measure} total=${total} />`)}</dl>
    ${total.emulated > 0 && html`
      <p class="notice warn">Emulated devices gave ${format.count(total.emulated)} of the ${format.plural(total.reports, "report")}. Their costs are not those of the hardware that they imitate.</p>`}
    <div class="columns thirds">${MEASURES.map((measure) => html`<${Curve} measure=${measure} rows=${rows} served=${status.served} marks=${marks} />`)}</div>
    <${MarkList} marks=${marks} />`;
}
