// The run's history: what the operator changed, when the run rested and woke, and which sums failed.

import { useLive } from "./api.js";
import * as format from "./format.js";
import { Badge, Card, Download, Empty, Heading, Note, Pager, Pending, Table } from "./parts.js";
import { prose } from "./prose.js";
import { html } from "./vendor/htm-preact.js";

/** @typedef {import("./marks.js").RunEvent} RunEvent */

/** @type {[string, (event: RunEvent) => unknown, string?][]} */
const COLUMNS = [
  ["After", ({ round, at }) => html`
    ${round ? html`<a href="#/rounds/${round}">Round\u00a0${format.count(round)}</a>` : "The start"}<${Note}>${format.moment(at)}<//>`],
  ["Kind", ({ kind }) => html`<${Badge} word=${kind} />`, "wide"],
  ["What happened", ({ text }) => prose(text), "told"],
];

/** @param {{ query: { only?: string, page: number }, change: (values: object) => void }} props */
export function History({ query, change }) {
  const only = query.only === "changes" ? "changes" : "all";
  const { data, error } = useLive(`history?only=${only}&page=${query.page}`);
  /** @param {{ target: HTMLSelectElement }} event */
  const filter = ({ target }) => change({ only: target.value, page: 1 });
  return html`
    <${Heading} title="History" about="What has happened between rounds, from the newest.">
      <select aria-label="Events" value=${only} onChange=${filter}>
        <option value="all">Every event</option>
        <option value="changes">The operator's changes</option>
      </select>
      <${Download} path="history.csv">Download CSV<//>
    <//>
    <${Card}>
      ${!data && html`<${Pending} error=${error} />`}
      ${data?.total === 0 && html`<${Empty}>Nothing yet. Rollbacks, rollouts and changed settings show here.<//>`}
      ${data?.total > 0 && html`
        <${Table} title="History" columns=${COLUMNS} rows=${data.items} keyOf=${(/** @type {RunEvent} */ event) => event.id} />
        <${Pager} list=${data} go=${(/** @type {number} */ page) => change({ page })} />`}
    <//>`;
}
