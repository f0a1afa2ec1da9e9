// The worker that is the device: the page calls these functions, and is told whenever the store changes.

import { spentTodayS } from "../agent/costs.js";
import { join, leave, tellDeparture } from "../agent/enrolment.js";
import { Leader } from "../agent/leader.js";
import { Agent } from "../agent/loop.js";
import { spentEpsilon } from "../agent/protection.js";
import { Model } from "../device/model.js";
import { Store } from "../store/database.js";
import { addExamples } from "../store/examples.js";
import { Library } from "../store/library.js";
import { checkSize, readExamples, readPasted } from "../texts/reading.js";
import { matchLabel, tidyText } from "../texts/text.js";
import { asCsv } from "../texts/writing.js";
import { answerCalls } from "./calls.js";

/** @import { Facts } from "../store/facts.js" */

const DEPARTURE_RETRY_MS = 60_000;

const store = new Store();
const library = new Library(store);
const model = new Model(store, library);
const battery = { charging: true, percent: 100 };
const leader = new Leader(directAgent);
/** @type {Agent | null} */
let agent = null;

/** An agent runs while this tab leads and the device is enrolled. */
async function directAgent() {
  const { token } = await store.fact("link");
  const wanted = leader.leads ? token : "";
  if (wanted !== (agent?.token ?? "")) {
    agent?.stop();
    agent = wanted ? new Agent({ store, library, model, battery }, wanted) : null;
    agent?.run();
  }
  if (leader.leads) await tellDeparture(store);
}

store.watch((names) => {
  if (names.includes("link")) directAgent();
  if (names.includes("revision") || names.includes("limits")) agent?.wake();
  postMessage({});
});
setInterval(directAgent, DEPARTURE_RETRY_MS);

/** @param {(labels: string[]) => ReturnType<typeof readExamples>} read */
async function add(read) {
  const { labels } = (await model.served()).head;
  const { examples, warnings } = read(labels);
  const counts = await store.change((change) => addExamples(change, examples, labels));
  if (!(await store.fact("link")).token) {
    // there is no agent to do it
    await model.encodeAndSave((await library.snapshot((await model.served()).head)).unencoded);
    await model.refit();
  }
  return { ...counts, warnings };
}

export const functions = {
  async status() {
    const [link, served, guard] = await Promise.all([store.fact("link"), store.fact("served"), store.fact("guard")]);
    const [labels, examples, fitted] = [
      served?.head.labels ?? [],
      await library.examples(),
      await store.fact("fitted"),
    ];
    return {
      name: link.name,
      isEnrolled: link.token !== "",
      refusal: link.refusal,
      labels,
      bundle: served?.bundle ?? "",
      model: `${fitted?.digest ?? served?.digest} ${fitted?.examples}`,
      revision: (await store.fact("revision")).examples,
      examples: examples.filter(({ label }) => label).length,
      ofOtherRuns: examples.filter(({ label }) => label && !labels.includes(label)).length,
      toRate: examples.filter(({ label }) => !label).length,
      activity: await store.fact("activity"),
      limits: await store.fact("limits"),
      spentS: await spentTodayS(store),
      uploads: (await store.fact("contribution")).uploads,
      predictMs: (await store.fact("bench")).predictMs,
      wasSecure: guard.insists || guard.run !== "",
      secure: guard.run ? { budget: guard.epsilon, spent: spentEpsilon(guard) } : null,
    };
  },

  /** @type {(token: string, name: string, insists: boolean) => Promise<void>} */
  join: (token, name, insists) => join(store, token, name, insists),
  leave: () => leave(store),

  /** Load the encoder now, so that the first prediction does not wait for it. */
  async warmUp() {
    await model.encode((await model.served()).bundle, []);
    if (!(await model.isFitted())) await model.refit();
  },

  predict: (/** @type {string} */ text) => model.predict(tidyText(text)),

  /**
   * Returns what `restore` needs to undo it.
   * @param {string} typed
   * @param {string} label
   */
  async rate(typed, label) {
    const text = tidyText(typed);
    const before = await library.examplesOf(text);
    await model.learn(text, matchLabel(label, (await model.served()).head.labels));
    return { text, before };
  },

  /** @param {{ text: string, before: import("../store/examples.js").Example[] }} rating */
  restore: ({ text, before }) => model.erase(text, before),

  /** The next text that waits to be rated, going round from `text`, or nothing. */
  async waitingAfter(/** @type {string} */ text) {
    const waiting = (await library.examples()).filter(({ label }) => !label).map((example) => example.text);
    return waiting[(waiting.indexOf(text) + 1) % waiting.length] ?? "";
  },

  addPasted: (/** @type {string} */ text) => add((labels) => readPasted(text, labels)),

  /** @param {File} file */
  async addFile(file) {
    checkSize(file.size);
    const bytes = new Uint8Array(await file.arrayBuffer());
    return add((labels) => readExamples(bytes, file.name, labels));
  },

  /** @type {(search: string, most: number) => Promise<{ total: number, found: { text: string, label: string }[] }>} */
  async list(search, most) {
    const wanted = search.trim().toLowerCase();
    const found = (await library.examples()).filter(({ text }) => text.toLowerCase().includes(wanted));
    return { total: found.length, found: found.slice(-most).reverse() };
  },

  exported: async () => asCsv((await library.examples()).filter(({ label }) => label).reverse()),

  erase: (/** @type {string | null} */ text) => model.erase(text),

  limit: (/** @type {Partial<Facts["limits"]>} */ changes) => store.change((change) => change.amend("limits", changes)),

  /** Only a page can read the battery, or tell that the screen or the network is back. */
  noteConditions(/** @type {Partial<typeof battery>} */ now) {
    Object.assign(battery, now);
    agent?.wake();
  },
};

answerCalls(functions);
