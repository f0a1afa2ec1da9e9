// Latency, energy and bytes by kind of hardware, with emulated devices apart.

import { useLive } from "./api.js";
import * as format from "./format.js";
import { Badge, Card, Empty, Energy, Facts, Heading, Pager, Pending } from "./parts.js";
import { html } from "./vendor/htm-preact.js";

export const COST_FIGURES = [
  ["encode_s", "Encoding", format.seconds],
  ["train_s", "Training", format.seconds],
  ["transfer_s", "Transfer", format.seconds],
  ["cpu_s", "CPU time", format.seconds],
  ["bytes_up", "Sent", format.bytes],
  ["bytes_down", "Received", format.bytes],
  ["peak_rss_mb", "Peak memory", format.megabytes],
];

export const BENCH_FIGURES = [
  ["predict_p50_ms", "Prediction, p50", format.milliseconds],
  ["predict_p95_ms", "Prediction, p95", format.milliseconds],
  ["predict_p99_ms", "Prediction, p99", format.milliseconds],
  ["cold_start_s", "Cold start", format.seconds],
  ["encode_texts_per_s", "Texts encoded a second", format.short],
  ["train_s", "Training", format.seconds],
  ["feedback_ms", "Feedback", format.milliseconds],
  ["peak_rss_mb", "Peak memory", format.megabytes],
];

export const benchSetup = ({ bundle, threads }) =>
  `${bundle.replace(/^([0-9a-f]{12})[0-9a-f]{52}$/, "$1")}, ${format.plural(threads, "thread")}`;

function spread({ low, median, high }, write) {
  const range = write(low) !== write(high) && html`<span class="small muted">${write(low)} to ${write(high)}</span>`;
  return html`${range} <b class="median">${write(median)}</b>`;
}

const energies = (readings, unmeasured) =>
  readings.length
    ? readings.map((energy) => html`
        <${Energy} energy=${energy}>
          <span class="small muted">${format.plural(energy.devices, "device")} </span> ${spread(energy.energy_j, format.joules)}
        <//>`).concat(unmeasured > 0 && html`<div><span class="small muted">${format.plural(unmeasured, "device")}</span> <${Energy} /></div>`)
    : html`<${Energy} />`;

function Figures({ title, about, summary, figures, more }) {
  const facts = figures.filter(([name]) => name in summary.figures).map(([name, title, write]) => [title, spread(summary.figures[name], write)]);
  return html`
    <div>
      <div class="row apart"><h3>${title}</h3><span class="small muted">${about}${format.plural(summary.devices, "device")}</span></div>
      <${Facts} facts=${[...facts, ...more]} />
    </div>`;
}

function Group({ group: { hardware, devices, rounds, benches } }) {
  const title = hardware.emulated
    ? html`<bdi>${hardware.emulated}</bdi> on <bdi>${hardware.processor}</bdi> <${Badge} word="emulated" />`
    : hardware.processor;
  const aside = `${hardware.system} on ${hardware.machine}, ${format.plural(hardware.cores, "core")} · ${format.plural(devices, "device")}`;
  return html`
    <${Card} title=${title} aside=${aside}>
      <div class="columns roomy">
        ${rounds
          ? html`<${Figures} title="Latest round" summary=${rounds} figures=${COST_FIGURES} more=${[["Energy", energies(rounds.energy, rounds.unmeasured)]]} />`
          : html`<${Empty}>None of these has trained yet.<//>`}
        ${benches.map((bench) => html`
          <${Figures} title=${html`Benchmark ${bench.emulated && !hardware.emulated && html`as <bdi>${bench.emulated}</bdi> <${Badge} word="emulated" />`}`} about="${benchSetup(bench)}, " summary=${bench} figures=${BENCH_FIGURES}
            more=${[["Energy a prediction", energies(bench.predict_energy, bench.predict_unmeasured)], ["Energy a round", energies(bench.round_energy, bench.round_unmeasured)]]} />`)}
        ${!benches.length && html`<${Empty}>Prediction latency shows once you run <code>edgewit device bench --send</code> on a device.<//>`}
      </div>
    <//>`;
}

export function Hardware({ status, query, change }) {
  const { data, error } = useLive(`hardware?page=${query.page}`);
  if (!data) return html`<${Pending} error=${error} />`;
  const groups = (emulated) =>
    data.items.filter((group) => Boolean(group.hardware.emulated) === emulated).map((group) => html`<${Group} key=${JSON.stringify(group.hardware)} group=${group} />`);
  return html`
    <${Heading} title="Hardware" about="Bold is the median device of each kind. Ranges run from the 10th to the 90th percentile." />
    ${!data.total && html`
      <${Card}><${Empty}>${status.simulated ? "Simulated devices have no hardware." : html`No device has described its hardware yet. One does when it starts <code>edgewit device run</code>.`}<//><//>`}
    ${groups(false)}
    ${groups(true).length > 0 && html`<p class="notice warn">The devices below are emulated. Their figures are not those of the hardware that they imitate.</p>`}
    ${groups(true)}
    <${Pager} list=${data} go=${(page) => change({ page })} />`;
}
