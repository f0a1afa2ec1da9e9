// The kept heads, to roll back to or to download as a classifier.

import { post, useLive } from "./api.js";
import { ask, Badge, Card, Download, Heading, Note, Pager, Pending, Table } from "./parts.js";
import { scoreColumns } from "./rounds.js";
import { aboutScores } from "./scores.js";
import { html } from "./vendor/htm-preact.js";

const lack = (labels) => `It has not been taught ${labels.slice(0, 5).join(", ")}${labels.length > 5 ? " and more" : ""}`;

const askToRollBack = ({ sha256, round, lacking }) =>
  ask({
    title: `Roll back to the head of round ${round}?`,
    body: html`<p>Devices will predict with it, and training goes on from it. An open round is called off, and its updates are dropped.</p>
      ${lacking.length > 0 && html`<p class="notice warn">${lack(lacking)}, so it will get their texts wrong until it has trained again.</p>`}`,
    verb: "Roll back",
    danger: true,
    submit: () => post("rollback", { head: sha256 }),
    done: `The head of round ${round} is now served.`,
  });

export function Heads({ status, query, change }) {
  const { data, error } = useLive(`heads?page=${query.page}`);
  if (!data) return html`<${Pending} error=${error} />`;
  const marks = { best: status.served.why === "best" && status.best_sha256, served: status.served_sha256, latest: status.head_sha256 };
  const name = ({ sha256, round, trained, lacking }) => html`
    ${round ? html`<a href="#/rounds/${round}">${trained ? "Round" : "After round"} ${round}</a>` : "Before training"}${" "}
    ${Object.keys(marks).map((word) => marks[word] === sha256 && html`<${Badge} word=${word} />`)}
    <${Note}><code>${sha256.slice(0, 12)}</code><//>
    ${lacking.length > 0 && html`<${Note}>${lack(lacking)}, which its scores leave out.<//>`}`;
  const actions = (head) => html`
    <div class="row end">
      ${!status.simulated && !(head.sha256 === marks.served && head.sha256 === marks.latest) &&
        html`<button onClick=${() => askToRollBack(head)}>Roll back</button>`}
      <${Download} path="classifier.zip?head=${head.sha256}">Download<//>
    </div>`;
  const columns = [["Head", name, "name"], ...scoreColumns(status), [html`<span class="unseen">Actions</span>`, actions]];
  return html`
    <${Heading} title="Heads" about="${aboutScores(status)} A download is the encoder and that head in one ONNX graph, which runs without Edgewit.">
      <${Download} path="classifier.zip">Download the served classifier<//>
    <//>
    <${Card}>
      <${Table} title="Heads" columns=${columns} rows=${data.items} keyOf=${(head) => head.sha256}
        classOf=${(head) => (head.sha256 === marks.served ? "chosen" : "")} />
      ${marks.best && html`<${Note}>A new head becomes the best unless the devices, trying both on their own examples, find it worse.<//>`}
      <${Pager} list=${data} go=${(page) => change({ page })} />
    <//>`;
}
