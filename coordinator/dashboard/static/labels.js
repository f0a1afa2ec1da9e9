// How the served head does on each label, and whether it has been taught it.

import * as format from "./format.js";
import { Badge, Card, Download, Heading, Note, pageOf, Pager, Table } from "./parts.js";
import { whose, withInterval } from "./scores.js";
import { html } from "./vendor/htm-preact.js";

/**
 * @typedef {"precision" | "recall" | "f1"} Score
 * @typedef {Record<Score, number | null> & Record<`${Score}_interval`, number[]> & { count: number, taught: boolean | null }} Scores
 * @typedef {Scores & { name: string }} Row
 * @typedef {{ by_label: Record<string, Scores>, labels: string[], served: import("./served.js").Served, settings: { multi_label: boolean } }} Status
 */

const WEAKEST_SHOWN = 5;

/** @type {(row: Row) => number} */
const rank = ({ taught, f1 }) => (taught === false ? -1 : (f1 ?? Infinity));

/** @param {Status} status */
const weakestFirst = ({ labels, by_label }) => labels.map((name) => ({ ...by_label[name], name })).sort((a, b) => rank(a) - rank(b) || 0);

/** @param {{ status: Status, rows: Row[] }} props */
function LabelTable({ status: { served }, rows }) {
  /** @type {(score: Score) => (row: Row) => unknown} */
  const cell = (score) => (row) => withInterval(row[score], row[`${score}_interval`]);
  /** @type {[string, (row: Row) => unknown, string?][]} */
  const columns = [
    ["Label", (row) => html`<bdi>${row.name}</bdi> ${row.taught !== null && html`<${Badge} word=${row.taught ? "taught" : "not_taught"} />`}`, "name"],
    ["Scored on", (row) => (served.scores ? format.roughly(row.count, served.scores.is_approximate) : "–"), "number wide"],
    ["Precision", cell("precision"), "number"],
    ["Recall", cell("recall"), "number"],
    ["F1", cell("f1"), "number wide"],
  ];
  return html`<${Table} title="Labels" columns=${columns} rows=${rows} keyOf=${(/** @type {Row} */ row) => row.name} />`;
}

/** @param {{ status: Status }} props */
export function WeakestLabels({ status }) {
  const rows = weakestFirst(status), noun = status.settings.multi_label ? "Tags" : "Labels";
  return html`
    <${Card} title=${rows.length > WEAKEST_SHOWN ? `Weakest ${noun.toLowerCase()}` : noun} aside=${html`<a href="#/labels">See all ${format.count(rows.length)}</a>`}>
      <${LabelTable} status=${status} rows=${rows.slice(0, WEAKEST_SHOWN)} />
      <${Note}>${whose(status.served)}<//>
    <//>`;
}

/** @param {{ status: Status, query: { page: number }, change: (values: object) => void }} props */
export function Labels({ status, query, change }) {
  const list = pageOf(weakestFirst(status), query.page);
  const tags = status.settings.multi_label ? " These are tags, so a text can have any number." : "";
  return html`
    <${Heading} title="Labels" about="${whose(status.served)}${tags}">
      <${Download} path="labels.csv">Download CSV<//>
    <//>
    ${status.served.warning && html`<p class="notice warn">The served head lacks labels. ${status.served.warning}</p>`}
    <${Card}>
      <${LabelTable} status=${status} rows=${list.items} />
      <${Note}>
        The weakest come first. Under each score is its 90% interval, and a dash means that too few texts were scored to tell.
        A label is taught once the head has trained on enough of its texts to stand out from any noise.
      <//>
      <${Pager} list=${list} go=${(/** @type {number} */ page) => change({ page })} />
    <//>`;
}
