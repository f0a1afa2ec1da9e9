// The list of rounds, and one round's timeline.

import { get, useLive } from "./api.js";
import * as format from "./format.js";
import { MarksAfter, useMarks } from "./marks.js";
import { Badge, Card, DeviceLink, Download, Empty, Heading, Note, pageOf, Pager, Pending, Table, Tile, toneOf } from "./parts.js";
import { prose } from "./prose.js";
import { aboutScores, hasOnlySums, range, scoredOn, withInterval } from "./scores.js";
import { html, useRef } from "./vendor/htm-preact.js";

const MAX_ROUNDS = 2000;

/** The latest rounds. A closed one changes only until the next closes, so each poll asks from the last known. */
export function useRounds(status) {
  const [known, latest] = [useRef([]), useRef()];
  latest.current = status.round;
  return useLive("rounds", async () => {
    const first = Math.max(known.current.at(-1)?.number ?? 1, latest.current - MAX_ROUNDS + 1);
    const fresh = await get(`rounds?first=${first}`);
    known.current = [...known.current.filter((round) => round.number < first), ...fresh].slice(-MAX_ROUNDS);
    return known.current;
  });
}

/** Columns for anything with a `validation`. With `text_privacy` there are no personal scores. */
export function scoreColumns({ settings }) {
  const hasPersonal = settings.text_privacy === "off";
  const f1 = ({ validation }) => withInterval(validation?.f1.median, validation?.personal_f1 ? null : validation?.pooled?.interval);
  return [
    ["Scored on", (row) => (row.validation ? scoredOn(row.validation) : "–"), "number wide"],
    ["Shared loss", (row) => format.loss(row.validation?.loss.median), "number wide"],
    hasPersonal && ["Personal loss", (row) => format.loss(row.validation?.personal_loss?.median), "number wide"],
    ["Shared F1", f1, hasPersonal ? "number wide" : "number"],
    hasPersonal && ["Pooled F1", ({ validation }) => withInterval(validation?.pooled?.macro_f1, validation?.pooled?.interval), "number wide"],
    hasPersonal && ["Personal F1", (row) => format.f1(row.validation?.personal_f1?.median), "number"],
  ].filter(Boolean);
}

const trouble = (number, word) => number > 0 && html`<span class="badge ${toneOf(word)}">${format.count(number)} ${word}</span>`;

export function Rounds({ status, query, change }) {
  const { data, error } = useRounds(status);
  const marks = useMarks();
  if (!data) return html`<${Pending} error=${error} />`;
  const list = pageOf(data.toReversed(), query.page);
  const served = (r) =>
    status.served.trained && r.number === status.served.round &&
    html`<${Badge} word="served" />${status.served.why === "best" && html`<${Badge} word="best" />`}`;
  const columns = [
    ["Round", (r) => html`<a href="#/rounds/${r.number}">Round\u00a0${r.number}</a> ${served(r)}<${MarksAfter} marks=${marks} round=${r.number} />`],
    ["Updates", (r) => html`${format.count(r.accepted)} of ${format.count(r.invited)} ${trouble(r.refused, "refused")}${trouble(r.late, "late")}`],
    ["Took", (r) => format.seconds(r.closed_at - r.started_at - r.paused_s), "number wide"],
    ["Examples", (r) => format.roughly(r.examples, r.approximate ?? hasOnlySums(status)), "number wide"],
    ...scoreColumns(status),
  ];
  const cut = status.round > MAX_ROUNDS ? ` These are the latest ${format.count(MAX_ROUNDS)}; the CSV has all.` : "";
  return html`
    <${Heading} title="Rounds" about="${aboutScores(status)}${cut}">
      <${Download} path="rounds.csv">Download CSV<//>
    <//>
    ${!status.simulated && (!status.done || status.resting) && html`
      <p class="notice accent">${prose(status.why)} ${status.open_round && html`<a href="#/rounds/${status.open_round}">Watch it</a>`}</p>`}
    <${Card}>
      ${data.length
        ? html`<${Table} title="Rounds" columns=${columns} rows=${list.items} keyOf=${(r) => r.number} />`
        : html`<${Empty}>No round has closed yet.<//>`}
      <${Pager} list=${list} go=${(page) => change({ page })} />
    <//>`;
}

function Tasks({ round }) {
  const span = Math.max(round.ended_at, round.last_answer_at ?? 0) - round.started_at || 1;
  const share = (seconds) => `${(100 * seconds) / span}%`;
  const took = (task) => task.answered_at && task.answered_at - task.issued_at;
  const straggles = (task) => task.status === "accepted" && took(task) > round.straggler_s;
  // A buffered round may have carried a task over from before its start.
  const began = (task) => Math.max(task.issued_at, round.started_at);
  const bar = (task) => html`
    <div class="track" aria-hidden="true">
      <div class="span ${toneOf(straggles(task) ? "straggler" : task.status)} ${task.answered_at ? "" : "unanswered"}"
        style=${{ left: share(began(task) - round.started_at), width: share((task.answered_at ?? round.ended_at) - began(task)) }} />
      ${round.closed && html`<div class="close" style=${{ left: share(round.ended_at - round.started_at) }} />`}
    </div>`;
  const columns = [
    ["Device", (task) => html`<${DeviceLink} id=${task.device} name=${task.name} /> ${task.emulated && html`<${Badge} word="emulated" />`}<${Note}>${prose(task.reason)}<//>`, "name"],
    ["Outcome", (task) => html`<${Badge} word=${task.status} /> ${straggles(task) && html`<${Badge} word="straggler" />`}`],
    [`0 to ${format.seconds(span)}`, bar],
    ["Took", (task) => format.seconds(took(task)), "number"],
    ["Training", (task) => format.seconds(task.cost?.train_s), "number wide"],
    ["Transfer", (task) => format.seconds(task.cost?.transfer_s), "number wide"],
  ];
  return html`
    <${Table} title="Timeline" columns=${columns} rows=${round.tasks.items} keyOf=${(task) => `${task.device} ${task.issued_at}`} />
    <${Note}>A striped bar has had no answer. The upright line is where the round closed.<//>`;
}

export function Timeline({ status, id, query, change }) {
  const { data: round, error } = useLive(`rounds/${id}?page=${query.page}`);
  if (!round) return html`<${Pending} error=${error} />`;
  const { closed, counts, tasks } = round;
  const checked = closed?.validation;
  const newest = status.open_round ?? status.round;
  const absent = status.simulated
    ? "A simulated round has no timeline."
    : `Timelines are kept for the last ${format.count(status.settings.keep_rounds)} rounds (keep_rounds).`;
  return html`
    <${Heading} title="Round ${round.number}" about=${closed ? `Started ${format.moment(round.started_at)}.` : prose(status.why)}>
      ${round.number > 1 && html`<a class="step" href="#/rounds/${round.number - 1}">← Round ${round.number - 1}</a>`}
      ${round.number < newest && html`<a class="step" href="#/rounds/${round.number + 1}">Round ${round.number + 1} →</a>`}
    <//>
    <dl class="tiles">
      <${Tile} title="Updates accepted" figure=${format.count(closed?.accepted ?? counts.accepted ?? 0)}>
        of ${format.count(closed?.invited ?? tasks.total)} invited, ${format.count(closed?.refused ?? counts.refused ?? 0)} refused
      <//>
      <${Tile} title=${closed ? "Took" : "Open for"} figure=${format.seconds(round.ended_at - round.started_at - round.paused_s)}>
        ${round.paused_s > 0 && `Not counting ${format.seconds(round.paused_s)} of pauses. `}
        ${round.median_s != null && `The median update took ${format.seconds(round.median_s)}`}
      <//>
      <${Tile} title="Stragglers" figure=${format.count(tasks.total ? round.stragglers : closed?.late)}>
        Late${round.straggler_s != null && `, or over ${format.seconds(round.straggler_s)}`}
      <//>
      <${Tile} title="${checked?.personal_f1 ? "Personal" : "Shared"} F1, validation" figure=${format.f1((checked?.personal_f1 ?? checked?.f1)?.median)}>
        ${checked?.personal_f1 ? `${format.f1(checked.f1.median)} shared, ` : checked?.pooled && `90% interval ${range(checked.pooled.interval)}, `}
        ${checked ? `on ${scoredOn(checked)}` : "Not validated"}
      <//>
    </dl>
    <${Card} title="Timeline" aside=${tasks.total > 0 && "Trouble first, then from the slowest"}>
      ${tasks.total ? html`<${Tasks} round=${round} />` : html`<${Empty}>${absent}<//>`}
      <${Pager} list=${tasks} go=${(page) => change({ page })} />
    <//>`;
}
