// The list of devices, and a page for each.

import { post, useLive } from "./api.js";
import { Chart } from "./chart.js";
import * as format from "./format.js";
import { BENCH_FIGURES, benchSetup, COST_FIGURES } from "./hardware.js";
import { ask, Badge, Card, DeviceLink, Download, Empty, Energy, Facts, Heading, Note, pageOf, Pager, Pending, Table, Tile } from "./parts.js";
import { prose } from "./prose.js";
import { askForToken } from "./tokens.js";
import { hasOnlySums, leastInterval, range } from "./scores.js";
import { html } from "./vendor/htm-preact.js";

const ORDERS = { name: "By name", lowest_f1: "Lowest F1 first", slowest: "Slowest first", most_missed: "Most refused or late first" };

const emulation = (device) => device.hardware?.emulated && html`<${Badge} word="emulated" />`;

const scoredHead = ({ round }, { served }) => (round == null ? "an earlier round" : `round ${format.count(round)}${round === served.round ? "" : ", not served"}`);

export function DeviceTable({ devices, status }) {
  const hidden = hasOnlySums(status);
  const own = [
    ["Device", (d) => html`<${DeviceLink} id=${d.id} name=${d.name} /> ${emulation(d)}`, "name"],
    ["State", (d) => html`<${Badge} word=${d.state} /><${Note}>${prose(d.reason)}<//>`, "why"],
    ["Updates", (d) => format.count(d.accepted), "number wide"],
  ];
  const scores = [
    ["Examples", (d) => format.count(d.examples), "number wide"],
    ["Shared F1", (d) => format.f1(d.metrics?.f1), "number wide"],
    ["Personal F1", (d) => html`${format.f1(d.metrics?.personal_f1)}${d.metrics && html`<div class="small muted wraps">${range(leastInterval(d.metrics.personal_f1, d.metrics.examples))} on ${format.plural(d.metrics.examples, "text")}, ${scoredHead(d.metrics, status)}</div>`}`, "number"],
  ];
  const live = [
    ["Refused or late", (d) => format.count(d.refused + d.late), "number wide"],
    ["Training", (d) => format.seconds(d.cost?.train_s), hidden ? "number" : "number wide"],
    ["Energy", (d) => (d.cost ? html`<${Energy} energy=${d.cost.energy} />` : "–"), "number wide"],
    ["Seen", (d) => format.ago(d.seen_at), "number wide"],
  ];
  const columns = [...own, ...(hidden ? [] : scores), ...(status.simulated ? [] : live)];
  return html`<${Table} title="Devices" columns=${columns} rows=${devices} keyOf=${(d) => d.id} />`;
}

export function Devices({ status, query, change }) {
  const { search = "", state = "", order = "name", page } = query;
  const { data, error } = useLive(`devices?${new URLSearchParams({ search, state, order, page })}`);
  const filter = ({ target }) => change({ [target.name]: target.value, page: 1 });
  const states = [...new Set([...Object.keys(status.device_counts), state])].filter(Boolean).sort();
  return html`
    <${Heading} title="Devices" about="Each with the latest that it has reported. ${hasOnlySums(status) ? "Their examples and scores are hidden." : "Scores are on its own validation share."}">
      <${Download} path="devices.csv">Download CSV<//>
      ${!status.simulated && html`<button class="primary" onClick=${() => askForToken("enrol")}>Add a device</button>`}
    <//>
    <${Card}>
      <div class="row filters" role="search">
        <input type="search" name="search" aria-label="Search by name" placeholder="Search by name" maxlength="64" value=${search} onInput=${filter} />
        <select name="state" aria-label="State" value=${state} onChange=${filter}>
          <option value="">Every state</option>
          ${states.map((name) => html`<option key=${name} value=${name}>${format.words(name)}</option>`)}
        </select>
        <select name="order" aria-label="Order" value=${order} onChange=${filter}>
          ${Object.entries(ORDERS).filter(([name]) => name !== "lowest_f1" || !hasOnlySums(status)).map(([name, title]) => html`<option value=${name}>${title}</option>`)}
        </select>
      </div>
      ${!data && html`<${Pending} error=${error} />`}
      ${data?.total === 0 && html`<${Empty}>${search || state ? "No device matches." : "No device has joined yet."}<//>`}
      ${data?.total > 0 && html`
        <${DeviceTable} devices=${data.items} status=${status} />
        <${Pager} list=${data} go=${(page) => change({ page })} />`}
    <//>`;
}

const askToRevoke = (name) =>
  ask({
    title: "Revoke this device?",
    body: html`<p><b><bdi>${name}</bdi></b> is shut out for good, and its update for the open round is dropped. Its examples stay on it.</p>`,
    verb: "Revoke the device",
    danger: true,
    submit: () => post("revoke", { device: name }),
    done: "The device is revoked.",
  });

const figuresOf = (record, figures) => figures.map(([name, title, write]) => [title, write(record[name])]);

function Costs({ device, bench }) {
  const energy = (reading) => html`<${Energy} energy=${reading} />`;
  return html`
    <div class="columns">
      <${Card} title="Its latest round" aside=${emulation(device)}>
        ${device.cost
          ? html`<${Facts} facts=${[...figuresOf(device.cost, COST_FIGURES), ["Energy", energy(device.cost.energy)]]} />`
          : html`<${Empty}>It has not trained yet.<//>`}
      <//>
      <${Card} title="Benchmark" aside=${bench && html`${benchSetup(bench)} ${emulation(device) || emulation({ hardware: bench })}`}>
        ${bench
          ? html`<${Facts} facts=${[
              ...figuresOf(bench, BENCH_FIGURES),
              ["Energy a prediction", energy(bench.predict_energy)],
              ["Energy a round", energy(bench.round_energy)],
            ]} />`
          : html`<${Empty}>It has sent no figures. To get them, run <code>edgewit device bench --send</code> on it.<//>`}
      <//>
    </div>`;
}

function History({ tasks, page, go }) {
  const list = pageOf(tasks.filter((task) => task.kind === "train"), page, 10);
  const checked = tasks.filter((task) => task.metrics).reverse();
  const chart = (title, name) => {
    const points = checked.map(({ round, metrics }) => (
      { round, shared: { median: metrics[name] }, personal: { median: metrics[`personal_${name}`] }, about: format.plural(metrics.examples, "text") }
    ));
    return html`<${Chart} title=${title} aside="On its own validation share" points=${points} write=${format[name]} />`;
  };
  const columns = [
    ["Round", (task) => html`<a href="#/rounds/${task.round}">Round ${task.round}</a>`],
    ["Outcome", (task) => html`<${Badge} word=${task.status} /><${Note}>${prose(task.reason)}<//>`, "why"],
    ["Training", (task) => format.seconds(task.cost?.train_s), "number"],
    ["Transfer", (task) => format.seconds(task.cost?.transfer_s), "number wide"],
    ["Sent", (task) => format.bytes(task.cost?.bytes_up), "number wide"],
    ["Energy", (task) => html`<${Energy} energy=${task.cost?.energy} />`, "number wide"],
  ];
  return html`
    ${checked.length > 0 && html`<div class="columns">${chart("Loss by round", "loss")}${chart("Macro F1 by round", "f1")}</div>`}
    ${list.total > 0 && html`
      <${Card} title="Recent rounds">
        <${Table} title="Recent rounds" columns=${columns} rows=${list.items} keyOf=${(task) => task.issued_at} />
        <${Pager} list=${list} go=${go} />
      <//>`}`;
}

const describe = ({ processor, cores, memory_mb, system, machine, emulated }) =>
  `${processor}, ${format.plural(cores, "core")}, ${memory_mb == null ? "" : `${format.megabytes(memory_mb)}, `}${system} on ${machine}.` +
  (emulated ? ` It imitates the profile “${emulated}”, so its figures are not real hardware's.` : "");

export function Device({ status, id, query, change }) {
  const { data, error } = useLive(`devices/${id}`);
  if (!data) return html`<${Pending} error=${error} />`;
  const { device, bench, tasks } = data;
  const { name, state, reason, metrics, hardware } = device;
  return html`
    <${Heading} title=${html`<bdi>${name}</bdi> <${Badge} word=${state} /> ${emulation(device)}`} about=${hardware && describe(hardware)}>
      ${!status.simulated && state !== "revoked" && html`<button class="danger" onClick=${() => askToRevoke(name)}>Revoke</button>`}
    <//>
    ${reason && html`<p class="notice warn">${prose(reason)}</p>`}
    <dl class="tiles">
      <${Tile} title="Personal F1, validation" figure=${format.f1(metrics?.personal_f1)}>
        ${metrics ? `${format.f1(metrics.f1)} with the shared head alone, in ${scoredHead(metrics, status)}` : hasOnlySums(status) ? "Hidden, as its count of examples is" : "Not yet validated"}
      <//>
      <${Tile} title="Examples" figure=${format.count(device.examples)}>${metrics && `It validates on ${format.count(metrics.examples)}`}<//>
      <${Tile} title="Updates accepted" figure=${format.count(device.accepted)}>
        ${format.count(device.refused)} refused, ${format.count(device.late)} late
      <//>
      ${!status.simulated && html`
        <${Tile} title="Last seen" figure=${format.ago(device.seen_at)}>Joined ${format.moment(data.enrolled_at)}<//>`}
    </dl>
    ${!status.simulated && html`<${Costs} device=${device} bench=${bench} />`}
    <${History} tasks=${tasks} page=${query.page} go=${(page) => change({ page })} />`;
}
