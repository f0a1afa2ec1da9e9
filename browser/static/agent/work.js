// Follows device_app/agent/work.py: encoding, training and validating, within the owner's limits.

import { dot } from "../models/matrices.js";
import { revise } from "../store/examples.js";
import { isRepeat, redrawn } from "../federation/secure/repeats.js";
import { leftOf, NEW_ACCOUNT } from "../models/budgets.js";
import { CHECK_SHARE, withoutUnused } from "../models/holding.js";
import { trainedOn } from "../models/shard.js";
import { centreOf, meansFor } from "../models/survey.js";
import { NO_ALLOWANCE, textMu } from "../protocol/messages.js";
import { charge, followed } from "../store/accounts.js";
import { spentTodayS } from "./costs.js";
import { whySpent, whyUnsafe } from "./protection.js";

/** @import { Head } from "../models/head.js" */
/** @import { DeviceState, Task } from "../protocol/messages.js" */
/** @import { Costs } from "./costs.js" */
/** @import { Parts } from "./loop.js" */

const LEAST_AGREEMENT = 0.9;
const LEAST_BATTERY_PERCENT = 30;
const ENCODED_AT_ONCE = 16;
const ENCODING_SLICE_MS = 3000;
const RETRY_MS = 600_000;
/** A personal part is fitted to new heads for at most this share of the time. */
const FITTING_SHARE = 0.2;

export class Work {
  #refusal = { reason: "", until: 0 };
  #nextFitAt = 0;
  #parts;
  #costs;

  /**
   * @param {Parts} parts
   * @param {Costs} costs
   */
  constructor(parts, costs) {
    this.#parts = parts;
    this.#costs = costs;
  }

  /** Why the owner's limits allow no work now, or nothing. It quotes limits and never readings. */
  async brokenLimit() {
    const { store, battery } = this.#parts;
    const { paused, dailyMinutes, mainsOnly } = await store.fact("limits");
    if (paused) return "Its owner has paused it.";
    if ((await spentTodayS(store)) >= dailyMinutes * 60)
      return `It has used its ${dailyMinutes} min of work for today.`;
    if (battery.charging) return "";
    if (mainsOnly) return "It is on battery, and trains only while charging.";
    return battery.percent < LEAST_BATTERY_PERCENT
      ? `It is unplugged, and its battery is below ${LEAST_BATTERY_PERCENT}%.`
      : "";
  }

  /** Why the device will not train now, or nothing. */
  async sitOutReason() {
    const refusal = Date.now() < this.#refusal.until ? this.#refusal.reason : "";
    const guard = await this.#parts.store.fact("guard");
    return (await this.brokenLimit()) || (await this.#whyMiscomputing()) || refusal || whyUnsafe(guard) || whySpent(guard);
  }

  /**
   * Some browsers compute WebAssembly's vector instructions wrongly, as iOS 16.4 does (onnxruntime's issue 15644).
   * So each bundle is tried on a text whose features the coordinator knows, and again after the browser is updated.
   * @param {() => Promise<{ bundle: string, text: string, features: number[] }>} fetchKnown
   */
  async checkEncoder(fetchKnown) {
    const { store, model } = this.#parts, [served, checked] = [await store.fact("served"), await store.fact("checked")];
    if (!served || served.isOfEarlierRun || checked.key === `${served.bundle} ${navigator.userAgent}`) return;
    const { bundle, text, features } = await fetchKnown();
    if (bundle !== served.bundle) return;
    const [ours, theirs] = [(await model.encode(bundle, [text]))[0].features, Float32Array.from(features)];
    const isRight = dot(ours, theirs) >= LEAST_AGREEMENT * Math.max(dot(ours, ours), dot(theirs, theirs));
    await store.change(async (change) => {
      await change.save("checked", { key: `${bundle} ${navigator.userAgent}`, isRight });
      if (checked.isRight) return;
      await change.features.clear(); // they were computed wrongly
      await change.reset("fitted");
      await revise(change, 1);
    });
  }

  async #whyMiscomputing() {
    const { isRight } = await this.#parts.store.fact("checked");
    return isRight ? "" : "Its browser computes the model wrongly, so its predictions are unsound too. Update the browser or the system.";
  }

  /**
   * Sit out for a while, rather than hold up one task after another.
   * @param {string} reason
   */
  refuse(reason) {
    this.#refusal = { reason, until: Date.now() + RETRY_MS };
  }

  /**
   * Encode new texts for a few seconds, and say whether the device can train.
   * @param {(share: number) => void} progress
   * @returns {Promise<{ state: DeviceState, reason: string }>}
   */
  async prepare(progress) {
    const { store, library, model } = this.#parts;
    const [served, limit] = [await store.fact("served"), await this.brokenLimit()];
    if (!served || served.isOfEarlierRun) return { state: "enrolled", reason: "" };
    const fault = limit || (await this.#whyMiscomputing());
    if (fault) return { state: "sitting_out", reason: fault };
    const { rows, unencoded } = await library.snapshot(served.head);
    const [total, until] = [rows.length + unencoded.length, performance.now() + ENCODING_SLICE_MS];
    while (unencoded.length) {
      if (performance.now() > until || (await this.brokenLimit())) {
        return { state: "preparing", reason: "It is encoding its texts." };
      }
      const texts = unencoded.splice(-ENCODED_AT_ONCE);
      await this.#costs.spend("encode", () => model.encodeAndSave(texts));
      if (total > ENCODED_AT_ONCE + rows.length) progress(1 - unencoded.length / total);
    }
    if (!rows.length && !(await library.snapshot(served.head)).rows.length)
      return { state: "no_examples", reason: "It has no examples with this run's labels." };
    const reason = await this.sitOutReason();
    return { state: reason ? "sitting_out" : "ready", reason };
  }

  /** Fit the personal part if it is out of date, but not to every head of a quick run. */
  async keepFitted() {
    const { store, model } = this.#parts;
    if (performance.now() < this.#nextFitAt || !(await store.fact("served"))) return;
    this.#nextFitAt = Infinity;
    const started = performance.now();
    try {
      if (!(await this.brokenLimit()) && (await model.isStale())) await this.#costs.spend("other", () => model.refit());
    } finally {
      this.#nextFitAt = started + (performance.now() - started) / FITTING_SHARE;
    }
  }

  /** The examples, under the labels of the served head. */
  async examples() {
    return this.#parts.library.snapshot((await this.#parts.model.served()).head);
  }

  /**
   * The delta, and the revision of the examples that it is from. Null if there are none.
   * @param {Task} task
   * @param {Head} head
   */
  async train({ settings, round }, head) {
    const [{ key, shard, revision, unencoded }, { means }] = [
      await this.examples(),
      await this.#parts.model.served(),
    ];
    if (!shard.labels.length) return null;
    const fitting = meansFor(head, means), centre = fitting && centreOf(fitting);
    const own = trainedOn(shard, settings);
    const { secret } = await this.#parts.store.fact("guard");
    const drawn = isRepeat(head, round, settings) ? redrawn(own, secret, round) : own;
    const delta = await this.#costs.spend("train", async () => {
      const beta = await this.#parts.learner.call("beta", key, head, shard, settings);
      return this.#parts.learner.call("train", head, drawn, beta, settings, round, centre);
    });
    return { delta, examples: own.labels.length, revision: unencoded.length ? -1 : revision };
  }

  /**
   * A task's figures under `text_privacy`, and what they cost each of the `texts`. Null if there are no examples.
   * @param {Task & { allowance: import("../protocol/messages.js").Allowance }} task
   * @param {Head} head
   * @param {Head | null} rival
   */
  async spend(task, head, rival) {
    const [{ learner }, { settings, allowance, kind }] = [this.#parts, task];
    const { own: all, means, ...about } = await this.#texts(task, head, allowance.share);
    if (!all.texts.length) return null;
    const own = withoutUnused(all, head, (await this.#parts.store.fact("holding")).unused ?? []);
    const spending = await this.#costs.spend(kind === "train" ? "train" : "other", () => {
      if (kind === "count") return learner.call("countTexts", own, head, settings, allowance);
      if (kind === "survey") return learner.call("labelSums", own, head, settings, allowance);
      if (kind === "evaluate") return learner.call("scores", own, head, rival, allowance);
      return learner.call("descend", own, head, means, task);
    });
    return { ...spending, ...about };
  }

  /**
   * Follows device_app/holding.py: compare the labels with the head's if that is due, and count what it costs.
   * @param {Task} task
   * @param {Head} head
   */
  async holdsBack(task, head) {
    const [{ store, learner }, { allowance, check = 0 }] = [this.#parts, task];
    const [known, { examples, erasures }] = [await store.fact("holding"), await store.fact("revision")];
    const isHeld = known.contradicts && !known.overruled;
    if (known.overruled && !head.multiLabel) return false;
    if ([0, known.check].includes(check) && !(isHeld && known.revision !== examples)) return isHeld;
    const { own, means, texts, mu } = await this.#texts(task, head, CHECK_SHARE);
    if (!means) return isHeld;
    const { costs, ...verdict } = await this.#costs.spend("other", () => learner.call("check", own, head, means, task, known.unused ?? []));
    return store.change(async (change) => {
      if ((await change.fact("revision")).erasures !== erasures) return isHeld;
      if (allowance) await charge(change, { ...task, allowance }, { texts, mu, costs });
      await change.amend("holding", { check, revision: examples, ...verdict });
      return verdict.contradicts && !known.overruled;
    });
  }

  /**
   * The examples, of whose budgets this `share` may be spent, and the fleet's label means if they fit the head.
   * @param {Task} task
   * @param {Head} head
   * @param {number} share
   */
  async #texts(task, head, share) {
    const [{ store, model }, { rows, shard, revision, unencoded }] = [this.#parts, await this.examples()];
    const [mu, texts, { means }] = [textMu(task.settings), [...new Set(rows.map(({ text }) => text))], await model.served()];
    const { byText } = followed(await store.fact("accounts"), task, task.allowance ?? NO_ALLOWANCE);
    const [accounts, places] = [texts.map((text) => byText.get(text) ?? NEW_ACCOUNT), new Map(texts.map((text, at) => [text, at]))];
    const room = accounts.map((account) => (mu ? share * leftOf(account, mu) : Infinity));
    const own = { shard, texts: rows.map(({ text }) => places.get(text) ?? 0), room, accounts };
    return { own, texts, mu, means: meansFor(head, means), revision: unencoded.length ? -1 : revision };
  }

  /**
   * @param {Head} head
   * @param {Head | null} rival
   */
  async evaluate(head, rival) {
    const [{ shard }, { means }] = [await this.examples(), await this.#parts.model.served()];
    return this.#costs.spend("other", () => this.#parts.learner.call("validate", head, rival, shard, means));
  }
}
