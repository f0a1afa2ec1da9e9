// Follows device_app/model.py: the frozen encoder, the shared head and the personal part.

import { parseManifest } from "../models/bundle.js";
import { labelsOf } from "../models/head.js";
import { objectiveFor } from "../models/objective.js";
import { LATEST_FEEDBACK, withFeedback } from "../models/personal/fitting.js";
import { blankPersonal, ofOptions } from "../models/personal/part.js";
import { isPresumed, isUnsure, pinned } from "../models/personal/verdict.js";
import { pick } from "../models/shard.js";
import { EdgewitError } from "../protocol/errors.js";
import { inheritAccount, renewAccounts } from "../store/accounts.js";
import { erase } from "../store/examples.js";
import { renamedSince } from "../store/labels.js";
import { ownLabels } from "../store/own-labels.js";
import { examplesFor } from "../store/shards.js";
import { Remote } from "../workers/calls.js";

/** @import { Store } from "../store/database.js" */
/** @import { Example } from "../store/examples.js" */
/** @import { Fitted, KnownLabels } from "../store/facts.js" */
/** @import { Library, Snapshot } from "../store/library.js" */

/** @typedef {{ text: string, label: string, labels: string[], scores: [string, number][], unsure: boolean, own: string[] }} Prediction */

const CODE = import.meta.url;
const ALWAYS_REFITTED = 64;
const ENCODER_IDLE_MS = 300_000;
const FITTER_IDLE_MS = 30_000;

export class Model {
  /** @type {Remote<typeof import("../workers/encoder.js").functions>} */
  #encoder = new Remote("encoder.js", ENCODER_IDLE_MS);
  /** @type {Remote<typeof import("../workers/learner.js").functions>} */
  #fitter = new Remote("learner.js", FITTER_IDLE_MS);
  /** @type {Remote<typeof import("../workers/learner.js").functions>} */
  #scorer = new Remote("learner.js", FITTER_IDLE_MS);
  /** @type {Promise<unknown>} */
  #fitting = Promise.resolve();
  /** The last state in which nothing was left to fit, so that an idle device does not go through its examples. */
  #freshState = "";
  #store;
  #library;

  /**
   * @param {Store} store
   * @param {Library} library
   */
  constructor(store, library) {
    this.#store = store;
    this.#library = library;
  }

  async served() {
    const served = await this.#store.fact("served");
    if (!served) throw new EdgewitError("The model has not arrived yet. Wait for its download.");
    return served;
  }

  /** What is served, with the owner's labels on its head. */
  async #servedForOwner() {
    const [served, own] = [await this.served(), await ownLabels(this.#store)];
    return { ...served, head: { ...served.head, ownLabels: own.map(({ name }) => name) } };
  }

  /**
   * @param {string} bundle
   * @param {string[]} texts
   */
  async encode(bundle, texts) {
    try {
      const encoded = await this.#encoder.call("encode", bundle, texts);
      if (encoded) return encoded;
      const manifest = parseManifest(await this.#store.blob(bundle));
      const files = Object.entries(manifest.files).map(async ([name, { sha256 }]) => [name, await this.#store.blob(sha256)]);
      return (await this.#encoder.call("encode", bundle, texts, { manifest, files: Object.fromEntries(await Promise.all(files)) })) ?? [];
    } catch (error) {
      this.#encoder.close(); // onnxruntime never recovers from a failed start
      throw error;
    }
  }

  /** @param {string[]} texts Stored ones. */
  async encodeAndSave(texts) {
    const { bundle, head } = await this.served();
    const encoded = await this.encode(bundle, texts);
    await this.#library.saveFeatures(
      head.featureId,
      texts.map((text, place) => [text, encoded[place].features]),
    );
  }

  /** @type {(text: string) => Promise<Prediction>} */
  async predict(text) {
    const [{ bundle, means }, { head, personal }] = await Promise.all([this.served(), this.current()]);
    const [[{ features, isLegible }], examples] = await Promise.all([
      this.encode(bundle, [text]),
      this.#library.examplesOf(text),
    ]);
    const [names, { byLabel }] = [labelsOf(head), objectiveFor(head)];
    const known = examplesFor(examples, head, (await this.#store.fact("offered")).since);
    let [options] = ofOptions(personal, head, [features], [text]);
    for (const { row, labels } of known) if (row.given) options = pinned(options, labels);
    /** @type {[string, number][]} */
    const scores = Array.from(byLabel(options), (score, place) => [names[place], score]);
    scores.sort((one, other) => other[1] - one[1]);
    const isDoubtful = isPresumed(options, features, personal, head) || isUnsure(options, features, personal, means, head.multiLabel ? names.length : 1);
    const unsure = !known.length && (!isLegible || isDoubtful);
    const labels = scores.filter(([, score], place) => (head.multiLabel ? score > 0.5 : !place)).map(([label]) => label);
    return { text, label: scores[0][0], labels, scores, unsure, own: examples.map(({ label }) => label).filter((each) => names.includes(each)) };
  }

  /** Scores on the owner's examples. It has a worker of its own, so that it holds up no rating. */
  async evaluate() {
    const { head, means } = await this.#servedForOwner();
    for (const text of (await this.#library.snapshot(head)).unencoded) await this.encodeAndSave([text]);
    const [{ shard, rows }, { byText }] = [await this.#library.snapshot(head), await this.#store.fact("accounts")];
    const [{ uploads }, { textPrivacy }] = [await this.#store.fact("contribution"), await this.#store.fact("consent")];
    if (!rows.length) throw new EdgewitError("There is nothing to score yet. Rate some texts, or add a file of examples.");
    const shared = new Set((await this.#library.snapshot((await this.served()).head)).shard.texts);
    const latest = new Set(rows.filter(({ given }) => given).slice(-LATEST_FEEDBACK));
    const hasTrained = (/** @type {Example} */ { text, validation }) =>
      uploads > 0 && !head.isUntrained && !validation && shared.has(text) && (!textPrivacy || Boolean(byText.get(text)?.surveyed));
    const marks = { isFeedback: rows.map((row) => latest.has(row)), isTrained: rows.map(hasTrained), isNoised: Boolean(textPrivacy) };
    return this.#scorer.call("evaluate", head, { ...shard, texts: rows.map(({ text }) => text) }, means, marks);
  }

  /** Have the workers running, so that the first prediction does not wait, and no later one needs the network. */
  async warmUp() {
    await this.encode((await this.served()).bundle, []);
    await this.#fitter.call("forget");
    if ((await this.#store.fact("fitted"))?.code !== CODE) await this.refit();
  }

  /**
   * Bring the owner's latest changes into the personal part: feedback at once, and then a whole fit if that is due.
   * @param {number} most Of the newest texts, to encode. The rest are left to the agent, within its limits.
   */
  async catchUp(most) {
    const { unencoded } = await this.#library.snapshot((await this.served()).head);
    for (const text of unencoded.slice(-most).reverse()) await this.encodeAndSave([text]);
    await this.#save(await this.current(), await this.#library.snapshot((await this.#servedForOwner()).head));
    await this.refit();
  }

  /**
   * @param {string | null} text With null, all of them.
   * @param {{ examples: Example[], labels: KnownLabels }} [restored] What the text, or a wording that it replaced, once had.
   */
  async erase(text, restored) {
    await this.#store.change(async (change) => {
      await erase(change, text);
      const examples = restored ? await renamedSince(change, restored.labels, restored.examples) : [];
      for (const example of examples) await change.examples.put(example);
      const earlier = examples.find((each) => each.text !== text)?.text, isKept = examples.some((each) => each.text === text);
      if (text && earlier) await inheritAccount(change, text, earlier, isKept);
      await renewAccounts(change, text === null ? null : [text], isKept ? "labelled" : "erased");
    });
    if (restored?.examples.length) await this.encodeAndSave([...new Set(restored.examples.map((each) => each.text))]);
    await this.#fitter.call("forget");
    if (await this.#store.fact("served")) await this.refit();
  }

  /** Whether the head has changed since the last whole fit, or the examples have by more than a little feedback. */
  async isStale() {
    const [served, fitted] = [await this.#servedForOwner(), await this.current()];
    if (fitted.digest !== served.digest) return true;
    const state = `${fitted.digest} ${fitted.newest} ${fitted.examples} ${(await this.#store.fact("revision")).examples}`;
    if (state === this.#freshState) return false;
    const { rows, unencoded } = await this.#library.snapshot(served.head);
    const unfitted = rows.filter(({ id }) => id > fitted.newest);
    const mostUnfitted = rows.length <= ALWAYS_REFITTED ? 0 : Math.min(rows.length / 8, LATEST_FEEDBACK / 2);
    const isMostlyFitted = unfitted.every(({ given }) => given) && unfitted.length <= mostUnfitted;
    const isStale = !isMostlyFitted || rows.length - unfitted.length > fitted.examples;
    if (!isStale && !unencoded.length) this.#freshState = state;
    return isStale;
  }

  /** Once any fit under way is over, fit the personal part to the head and the examples, unless it still is. */
  async refit() {
    const fit = async () => {
      if ((await this.#store.fact("fitted"))?.code === CODE && !(await this.isStale())) return;
      const { digest, head, means } = await this.#servedForOwner();
      const { shard, rows, erasures } = await this.#library.snapshot(head);
      const personal = await this.#fitter.call("fitPersonal", head, shard, means);
      const fitted = {
        code: CODE,
        digest,
        head,
        personal,
        examples: rows.length,
        newest: rows.at(-1)?.id ?? 0,
        erasures,
      };
      await this.#save(fitted, await this.#library.snapshot(head));
    };
    this.#fitting = this.#fitting.then(fit, fit);
    await this.#fitting;
  }

  /**
   * The last head stays in use until a personal part has been fitted to the next.
   * @returns {Promise<Fitted>}
   */
  async current() {
    const [{ digest, head }, fitted] = [await this.#servedForOwner(), await this.#store.fact("fitted")];
    if (fitted?.code === CODE) return fitted;
    const { erasures } = await this.#store.fact("revision");
    return { code: CODE, digest, head, personal: blankPersonal(head), examples: 0, newest: 0, erasures };
  }

  /**
   * With a correction for the latest feedback, and only if what it was made from is all still there.
   * @param {Fitted} fitted
   * @param {Snapshot} snapshot
   */
  async #save(fitted, { key, rows, shard }) {
    const latest = rows.flatMap(({ given }, place) => (given ? [place] : [])).slice(-LATEST_FEEDBACK);
    const personal = withFeedback(fitted.personal, fitted.head, pick(shard, latest));
    const kindOf = (/** @type {Fitted["head"] | undefined} */ head) => JSON.stringify([head?.featureId, head?.multiLabel, head && labelsOf(head)]);
    await this.#store.change(
      async (change) => {
        const [served, { erasures }] = [await change.fact("served"), await change.fact("revision")];
        const now = served ? { ...served.head, ownLabels: (await ownLabels(change)).map(({ name }) => name) } : undefined;
        if (erasures === fitted.erasures && kindOf(now) === kindOf(fitted.head)) {
          await change.save("fitted", { ...fitted, personal, feedbackKey: key });
        }
      },
      { durable: false },
    );
  }
}
