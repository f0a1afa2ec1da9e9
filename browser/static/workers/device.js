// The worker that is the device: the page calls these functions, and is told whenever the store changes.
// In WebKit it runs in the page itself, as page/device.js explains.

import { spentTodayS } from "../agent/costs.js";
import { decline, join, leave, tellDeparture } from "../agent/enrolment.js";
import { Leader } from "../agent/leader.js";
import { Agent } from "../agent/loop.js";
import { spentEpsilon } from "../agent/protection.js";
import { Model } from "../device/model.js";
import { Teaching } from "../device/teaching.js";
import { leadingOption } from "../models/personal/verdict.js";
import { inheritAccount } from "../store/accounts.js";
import { Store } from "../store/database.js";
import { addExamples, erase, revise, setLabels, shown } from "../store/examples.js";
import { exported, restore } from "../store/exporting.js";
import { allLabels, renamedSince } from "../store/labels.js";
import { Library } from "../store/library.js";
import { answer, keptApart, makeLabel, ownLabels, removeLabel } from "../store/own-labels.js";
import { checkSize, readExamples, readPasted } from "../texts/reading.js";
import { matchLabel, NO_TAGS, tidyText } from "../texts/text.js";
import { asCsv } from "../texts/writing.js";
import { answerCalls, Remote } from "./calls.js";

/** @import { Facts } from "../store/facts.js" */

const DEPARTURE_RETRY_MS = 60_000;
const LEARNER_IDLE_MS = 60_000;
const ENCODED_UNASKED = 256;
/** Of a label, where no fleet makes up for a lack. */
const ENOUGH = 5;

const IS_WORKER = !("document" in self);

export const store = new Store();
const library = new Library(store);
const model = new Model(store, library);
const teaching = new Teaching(library, model);
/** @type {import("../agent/loop.js").Parts["learner"]} */
const learner = new Remote("learner.js", LEARNER_IDLE_MS);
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
    agent = wanted ? new Agent({ store, library, model, learner, battery }, wanted) : null;
    agent?.run();
  }
  if (leader.leads) await tellDeparture(store);
}

store.watch((names) => {
  if (names.includes("link")) directAgent();
  if (names.includes("revision") || names.includes("limits")) agent?.wake();
  if (IS_WORKER) postMessage({});
});
setInterval(directAgent, DEPARTURE_RETRY_MS);

/**
 * The change is already stored, so the owner need not wait for this. If it fails, the agent or the next change tries again.
 * @param {number} most
 */
function teach(most) {
  model.catchUp(most).catch(() => {});
}

/** @param {(labels: string[], multiLabel?: boolean) => Promise<ReturnType<typeof readPasted>>} read */
async function add(read) {
  const [{ head }, labels] = [await model.served(), await allLabels(store)];
  const { examples, warnings, exported: rows } = await read(labels.names, head.multiLabel);
  const counts = await store.change(async (change) => {
    if (rows) return restore(change, rows, head.multiLabel);
    const named = await keptApart(change, await renamedSince(change, labels, examples));
    return { ...(await addExamples(change, named, (await allLabels(change)).names, head.multiLabel)), warnings: [] };
  });
  const [{ token }, { paused }, { state }] = [
    await store.fact("link"),
    await store.fact("limits"),
    await store.fact("activity"),
  ];
  if (!token || paused || state === "sitting_out") teach(token ? ENCODED_UNASKED : Infinity); // as no agent will
  return { ...counts, warnings: [...warnings, ...counts.warnings] };
}

/** @param {(change: import("../store/database.js").Change) => Promise<void>} work */
async function changeLabels(work) {
  await model.served();
  await store.change(work);
  teach(ENCODED_UNASKED);
}

export const functions = {
  async status() {
    const [link, served, guard] = await Promise.all([store.fact("link"), store.fact("served"), store.fact("guard")]);
    const [labels, examples, fitted] = [
      (await allLabels(store)).names,
      shown(await library.examples()),
      await store.fact("fitted"),
    ];
    const [holding, ownNames] = [await store.fact("holding"), (await ownLabels(store)).map(({ name }) => name)];
    const isUnaided = served?.head.isUntrained || (fitted?.personal.shares && leadingOption(fitted.personal, fitted.head) !== null);
    const isScarce = (/** @type {string} */ name) => examples.filter(({ label }) => label === name).length < ENOUGH;
    return {
      name: link.name,
      isEnrolled: link.token !== "",
      refusal: link.refusal,
      labels,
      multiLabel: Boolean(served?.head.multiLabel),
      ownLabels: await ownLabels(store),
      bundle: served?.bundle ?? "",
      model: `${fitted?.digest ?? served?.digest} ${fitted?.examples}`,
      head: served?.digest,
      needs: (isUnaided ? labels : ownNames).filter(isScarce),
      hasSettled: teaching.hasSettled,
      taught: fitted?.feedbackKey,
      revision: (await store.fact("revision")).examples,
      examples: examples.filter(({ label }) => label).length,
      ofOtherRuns: examples.filter(({ label }) => label && label !== NO_TAGS && !labels.includes(label)).length,
      toRate: examples.filter(({ label }) => !label).length,
      activity: await store.fact("activity"),
      limits: await store.fact("limits"),
      spentS: await spentTodayS(store),
      uploads: (await store.fact("contribution")).uploads,
      isHeldBack: holding.contradicts && !holding.overruled,
      predictMs: (await store.fact("bench")).predictMs,
      wasSecure: guard.insists || guard.run !== "",
      secure: guard.run ? { budget: guard.epsilon, spent: spentEpsilon(guard) } : null,
      consent: await store.fact("consent"),
      mostSpent: Math.sqrt([...(await store.fact("accounts")).byText.values()].reduce((most, { spent }) => Math.max(most, spent), 0)),
    };
  },

  /** @type {(token: string, name: string, insists: boolean, agreed?: string) => ReturnType<typeof join>} */
  join: (token, name, insists, agreed) => join(store, token, name, insists, agreed),
  /** For the run that is about to be joined. */
  consent: (/** @type {Partial<Facts["consent"]>} */ given) => store.change((change) => change.amend("consent", given)),
  decline: (/** @type {string} */ token) => decline(store, token),
  leave: () => leave(store),
  /** Let the labels take part although they contradict the fleet's, and have the run hear of them. */
  share: () =>
    store.change(async (change) => {
      await change.amend("holding", { overruled: true });
      await revise(change);
    }),

  warmUp: () => model.warmUp().then(() => learner.call("forget")),

  /** A service worker now holds all of the code. */
  noteKept: () => void (Remote.canReload = true),

  predict: (/** @type {string} */ text) => model.predict(tidyText(text)),

  /**
   * Returns what `restore` needs to undo it.
   * @param {string} typed
   * @param {string | string[]} label With `multiLabel`, all of the text's tags.
   * @param {string} [wording] A stored text that was edited into this one, and which it replaces.
   */
  async rate(typed, label, wording) {
    const text = tidyText(typed);
    await model.served();
    const earlier = wording && wording !== text ? wording : null;
    const before = await store.change(async (change) => {
      const [labels, examples] = [await allLabels(change), await change.examples.index("text").getAll(text)];
      const matched = [label].flat().map((each) => matchLabel(each, labels.names));
      await setLabels(change, text, typeof label === "string" ? matched : [NO_TAGS, ...new Set(matched)]);
      if (!earlier) return { examples, labels };
      const replaced = await change.examples.index("text").getAll(earlier);
      await inheritAccount(change, earlier, text);
      await erase(change, earlier);
      return { examples: [...examples, ...replaced], labels };
    });
    teach(1);
    return { text, before, earlier };
  },

  /** @param {{ text: string, before: Parameters<Model["erase"]>[1] }} rating */
  restore: ({ text, before }) => model.erase(text, before),

  waitingAfter: (/** @type {string} */ text) => teaching.after(text),

  evaluate: () => model.evaluate(),

  addPasted: (/** @type {string} */ text) => add(async (...labels) => readPasted(text, ...labels)),

  /** @param {File} file */
  async addFile(file) {
    checkSize(file.size);
    const bytes = new Uint8Array(await file.arrayBuffer());
    return add((...labels) => readExamples(bytes, file.name, ...labels));
  },

  /** @type {(search: string, most: number) => Promise<{ total: number, found: { text: string, label: string }[] }>} */
  async list(search, most) {
    const wanted = search.trim().toLowerCase();
    const found = shown(await library.examples()).filter(({ text }) => text.toLowerCase().includes(wanted));
    return { total: found.length, found: found.slice(-most).reverse() };
  },

  async exported() {
    const { head } = await model.served();
    return asCsv(await store.change((change) => exported(change, head.multiLabel), { durable: false }));
  },

  makeLabel: (/** @type {string} */ name) => changeLabels((change) => makeLabel(change, name)),
  removeLabel: (/** @type {string} */ name) => changeLabels((change) => removeLabel(change, name)),
  shareLabel: (/** @type {string} */ name, /** @type {boolean} */ shares) => changeLabels((change) => answer(change, name, shares)),

  erase: (/** @type {string | null} */ text) => model.erase(text).then(() => teaching.forget()).then(() => learner.call("forget")),

  limit: (/** @type {Partial<Facts["limits"]>} */ changes) => store.change((change) => change.amend("limits", changes)),

  /** Only a page can read the battery, or tell that the screen or the network is back. */
  noteConditions(/** @type {Partial<typeof battery>} */ now) {
    Object.assign(battery, now);
    agent?.wake();
  },
};

if (IS_WORKER) answerCalls(functions);
