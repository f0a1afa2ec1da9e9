// The first view: where the run stands and why, how well it learns, and its controls.

import { post, useLive } from "./api.js";
import { Chart } from "./chart.js";
import { DeviceTable } from "./devices.js";
import * as format from "./format.js";
import { debouncer } from "./input.js";
import { WeakestLabels } from "./labels.js";
import { Action, ask, Badge, Card, Facts, Tile } from "./parts.js";
import { askForRounds } from "./plan.js";
import { prose } from "./prose.js";
import { useRounds } from "./rounds.js";
import { comparable, scoredOn } from "./scores.js";
import { ServedHead, ServedScore } from "./served.js";
import { stateOf, TestScores, TestTile } from "./simulation.js";
import { FirstDevice } from "./tokens.js";
import { html } from "./vendor/htm-preact.js";

const DEVICES_SHOWN = 5;
const once = debouncer();

const askToStop = () =>
  ask({
    title: "Stop the run?",
    body: html`<p>An open round is called off, and its updates are dropped. Devices keep the served head. You can resume later.</p>`,
    verb: "Stop the run",
    danger: true,
    submit: () => post("stop"),
  });

function Controls({ status }) {
  const { phase, plan } = status;
  const done = status.done && !status.resting;
  const halted = phase === "paused" || phase === "stopped";
  return html`
    <div class="row">
      ${(halted || !done) && html`
        <${Action} class=${halted ? "primary" : ""} act=${() => once(() => post(halted ? "resume" : "pause"))}>${halted ? "Resume" : "Pause"}<//>`}
      ${plan.can_add > 0 && html`<button onClick=${() => askForRounds(status)}>Add rounds</button>`}
      ${!done && html`<button class="danger" onClick=${askToStop}>Stop</button>`}
    </div>`;
}

const State = ({ status }) => html`
  <section class="card stack">
    <div class="row apart">
      <div>
        <div class="row">
          <h1>Round ${format.count(status.open_round ?? status.round)}${status.last_round > 0 && ` of ${format.count(status.last_round)}`}</h1>
          <${Badge} word=${stateOf(status)} />
          ${status.simulated && html`<${Badge} word="simulated" />`}
          ${status.settings.secure_aggregation && html`<${Badge} word="secure" />`}
        </div>
        <p class="muted" id="why">
          ${prose(status.why)}${status.privacy && ` ${status.plan.text}`}
          ${status.open_round && html`${" "}<a href="#/rounds/${status.open_round}">Watch round ${format.count(status.open_round)}</a>`}
        </p>
      </div>
      ${!status.simulated && html`<${Controls} status=${status} />`}
    </div>
    ${status.last_round > 0 && html`<progress aria-label="Rounds closed" max=${status.last_round} value=${status.round} />`}
  </section>`;

function Tiles({ status, rounds, total }) {
  const last = rounds.at(-1);
  const { privacy, device_counts: states } = status;
  return html`
    <dl class="tiles">
      <${Tile} title="Devices" figure=${format.count(total)}>
        ${Object.entries(states).map(([state, number]) => `${format.count(number)} ${format.words(state)}`).join(", ")}
      <//>
      <${TestTile} scores=${status.simulation?.scores} />
      <${ServedScore} status=${status} />
      <${Tile} title="Last round" figure=${format.seconds(last && last.closed_at - last.started_at - last.paused_s)}>
        ${last ? html`<a href="#/rounds/${last.number}">${format.count(last.accepted)} of ${format.plural(last.invited, "update")} accepted</a>` : "None has closed"}
      <//>
      <${ServedHead} status=${status} />
      ${privacy && html`
        <${Tile} title="Privacy spent" figure="ε ${format.short(privacy.epsilon)}">
          ${privacy.budget ? `of ${format.short(privacy.budget)}, ` : ""}at δ ${privacy.delta.toExponential()}
        <//>`}
    </dl>`;
}

function SomeDevices({ status }) {
  const { data } = useLive("devices?order=most_missed");
  return data && html`
    <${Card} title="Devices" aside=${html`<a href="#/devices">See all ${format.count(data.total)}</a>`}>
      <${DeviceTable} devices=${data.items.slice(0, DEVICES_SHOWN)} status=${status} />
    <//>`;
}

function Chosen({ status: { chosen, last_round, simulated } }) {
  const facts = Object.entries(chosen).filter(([name, value]) => name !== "rounds" || value === last_round).map(([name, value]) => [name, String(value)]);
  const half = Math.ceil(facts.length / 2);
  return facts.length > 0 && html`
    <${Card} title="Chosen by the run" aside=${!simulated && html`Overrule any with <code>edgewit coordinator set</code>`}>
      <div class="columns"><${Facts} facts=${facts.slice(0, half)} /><${Facts} facts=${facts.slice(half)} /></div>
    <//>`;
}

function Settings({ status: { settings, labels } }) {
  const facts = [["labels", labels.join(", ")], ...Object.entries(settings).map(([name, value]) => [name, String(value)])];
  const half = Math.ceil(facts.length / 2);
  return html`
    <details class="card">
      <summary>Settings</summary>
      <div class="columns"><${Facts} facts=${facts.slice(0, half)} /><${Facts} facts=${facts.slice(half)} /></div>
    </details>`;
}

export function Overview({ status }) {
  const rounds = useRounds(status).data;
  const total = Object.values(status.device_counts).reduce((sum, number) => sum + number, 0);
  const empty = total === 0 && !status.simulated;
  const chart = (title, name) => {
    const { points: drawn, note } = comparable(rounds);
    const points = drawn.map(({ number, validation, follows }) => (
      { round: number, shared: validation[name], personal: validation[`personal_${name}`], follows, about: scoredOn(validation) }
    ));
    const aside = status.settings.text_privacy !== "off" ? "Validation, with 90% intervals" : status.settings.secure_aggregation ? "Validation: mean over devices" : "Validation: median, 10th to 90th percentile";
    return html`<${Chart} title=${title} aside=${aside} points=${points} note=${note} write=${format[name]} />`;
  };
  return html`
    <${State} status=${status} />
    ${status.devices_needed > 0 && html`<${FirstDevice} needed=${status.devices_needed} />`}
    ${!empty && rounds && html`
      ${status.served.warning && html`<p class="notice warn">The served head lacks labels. ${status.served.warning}</p>`}
      <${Tiles} status=${status} rounds=${rounds} total=${total} />
      <${TestScores} scores=${status.simulation?.scores} />
      <div class="columns">${chart("Loss by round", "loss")}${chart("Macro F1 by round", "f1")}</div>
      <${WeakestLabels} status=${status} />
      ${total > 0 && html`<${SomeDevices} status=${status} />`}`}
    <${Chosen} status=${status} />
    <${Settings} status=${status} />`;
}
