// The pieces that every view is made of. Preact writes values as text, so no name can become markup.

import { download, emit } from "./api.js";
import * as format from "./format.js";
import { prose } from "./prose.js";
import { html, useLayoutEffect, useRef, useState } from "./vendor/htm-preact.js";

const TONES = {
  good: ["ready", "accepted", "done", "resting", "best", "taught"],
  accent: ["surveying", "training", "evaluating", "simulating", "preparing", "pending", "served"],
  warn: ["waiting", "paused", "sitting_out", "no_examples", "unable", "late", "straggler", "estimated", "emulated", "interrupted", "rollback", "rollout", "not_taught"],
  bad: ["revoked", "refused", "stopped"],
};

export const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "";

export const Badge = ({ word }) => html`<span class="badge ${toneOf(word)}">${format.words(word)}</span>`;

export const Empty = ({ children }) => html`<p class="empty">${children}</p>`;

export const Pending = ({ error }) => html`<${Empty}>${prose(error) ?? "Loading…"}<//>`;

export const Note = ({ children }) => html`<div class="small muted">${children}</div>`;

export const Heading = ({ title, about, children }) => html`
  <div class="row apart">
    <div><h1>${title}</h1>${about && html`<p class="muted">${about}</p>`}</div>
    <div class="row">${children}</div>
  </div>`;

export const Card = ({ title, aside, children }) => html`
  <section class="card stack">
    ${title && html`<div class="row apart"><h2>${title}</h2><div class="small muted">${aside}</div></div>`}
    ${children}
  </section>`;

export const Tile = ({ title, figure, children }) => html`
  <div class="card tile">
    <dt>${title}</dt>
    <dd class="figure">${figure}</dd>
    <dd class="small muted">${children}</dd>
  </div>`;

export const Facts = ({ facts }) => html`
  <dl class="facts">${facts.map(([name, value]) => html`<div><dt>${name}</dt><dd>${value}</dd></div>`)}</dl>`;

/** `columns` are [title, cell of a row, classes]. The class "wide" hides a column on a phone. */
export const Table = ({ title, columns, rows, keyOf, classOf }) => html`
  <div class="scroll">
    <table aria-label=${title}>
      <thead><tr>${columns.map(([name, , style]) => html`<th scope="col" class=${style}>${name}</th>`)}</tr></thead>
      <tbody>
        ${rows.map((row) => html`
          <tr key=${keyOf(row)} class=${classOf?.(row)}>
            ${columns.map(([, cell, style]) => html`<td class=${style}>${cell(row)}</td>`)}
          </tr>`)}
      </tbody>
    </table>
  </div>`;

/** The buttons are never `disabled`, which would drop the keyboard's focus at either end. */
export function Pager({ list: { page, pages, total }, go }) {
  const step = (name, to) => {
    const open = to >= 1 && to <= pages;
    return html`<button aria-disabled=${String(!open)} onClick=${() => open && go(to)}>${name}</button>`;
  };
  return pages > 1 && html`
    <div class="row apart">
      <span class="small muted">Page ${format.count(page)} of ${format.count(pages)}, ${format.count(total)} in all</span>
      <div class="row">${step("Previous", page - 1)}${step("Next", page + 1)}</div>
    </div>`;
}

/** A page of a list that the browser holds whole. */
export function pageOf(items, wanted, size = 25) {
  const pages = Math.max(1, Math.ceil(items.length / size));
  const page = Math.min(wanted, pages);
  return { items: items.slice((page - 1) * size, page * size), page, pages, total: items.length };
}

export const DeviceLink = ({ id, name }) => html`<a href="#/devices/${id}"><bdi>${name}</bdi></a>`;

/** An energy figure never shows without its source and scope, nor an estimate without its mark. */
export const Energy = ({ energy, children }) =>
  energy
    ? html`
      <div>
        ${energy.estimated && html`<${Badge} word="estimated" /> `}${" "}${children ?? format.joules(energy.energy_j)}
        <${Note}><bdi>${energy.source}</bdi> · <bdi>${energy.scope}</bdi><//>
      </div>`
    : html`<span class="muted">not measured</span>`;

/** A button that awaits `act`, and tells of its failure, or of `done`. */
export function Action({ act, done, busyText, children, ...rest }) {
  const [busy, setBusy] = useState(false);
  async function run() {
    setBusy(true);
    try {
      await act();
      if (done) emit("notice", { text: done, tone: "good" });
    } catch (error) {
      emit("notice", { text: error.message, tone: "bad" });
    }
    setBusy(false);
  }
  return html`<button type="button" ...${rest} aria-busy=${busy} onClick=${() => busy || run()}>${(busy && busyText) || children}</button>`;
}

export const Download = ({ path, children }) =>
  html`<${Action} act=${() => download(path)} busyText="Preparing…">${children}<//>`;

/** Open the app's one dialog, which outlives any live row that asked for it. */
export const ask = (question) => emit("ask", question);

/** `submit` gets the form's fields. If it returns another question, that takes this one's place. */
export function Dialog({ question: { title, body, verb, danger, submit, done }, close }) {
  const element = useRef();
  const busy = useRef(false);
  const [problem, setProblem] = useState("");
  useLayoutEffect(() => element.current.showModal(), []);
  async function confirm(event) {
    event.preventDefault();
    if (busy.current) return;
    busy.current = true;
    try {
      const next = await submit(Object.fromEntries(new FormData(event.target)));
      element.current?.close();
      if (next?.title) setTimeout(ask, 0, next);
      if (done) emit("notice", { text: done, tone: "good" });
    } catch (error) {
      setProblem(error.message);
    }
    busy.current = false;
  }
  return html`
    <dialog ref=${element} aria-labelledby="question" onclose=${close}>
      <form class="stack" onSubmit=${confirm}>
        <h2 id="question">${title}</h2>
        ${body}
        <p class="notice bad" role="alert">${prose(problem)}</p>
        <div class="row end">
          <button type="button" onClick=${() => element.current.close()}>${submit ? "Cancel" : "Close"}</button>
          ${submit && html`<button class="primary ${danger ? "bad" : ""}">${verb}</button>`}
        </div>
      </form>
    </dialog>`;
}
