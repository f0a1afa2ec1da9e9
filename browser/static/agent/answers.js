// Follows device_app/agent/answers.py. Whatever the query, and masked or not, an answer leaves by one route.

import { redrawn } from "../federation/secure/repeats.js";
import { answerTo } from "../federation/sender.js";
import { pick, trainedOn } from "../models/shard.js";
import { HEARTBEAT_MS, OWED } from "../protocol/messages.js";
import { pack } from "../protocol/tensors.js";
import { bytesToHex, randomBytes } from "../runtime/@noble/hashes/utils.js";
import { charge as chargeTexts } from "../store/accounts.js";
import { FACTS } from "../store/facts.js";
import { Refused } from "./client.js";
import { changeKeyring, charge, keyringOf } from "./protection.js";

/** @import { Report, Task } from "../protocol/messages.js" */
/** @import { Change, Store } from "../store/database.js" */
/** @import { Client } from "./client.js" */
/** @import { Costs } from "./costs.js" */
/** @import { Heads } from "./heads.js" */
/** @import { Work } from "./work.js" */

/** @typedef {{ store: Store, client: Client, heads: Heads, work: Work, costs: Costs }} Tools */
/** @typedef {NonNullable<import("../store/facts.js").Facts["outbox"]>} Upload */

/** Its methods return any report that is to go with the next check-in. */
export class Answers {
  /** @type {{ upload: Upload, erasures: number } | null} */
  #last = null;
  #owesUntil = 0;
  #tools;

  /** @param {Tools} tools */
  constructor(tools) {
    this.#tools = tools;
  }

  /** Whether its input is in a sum that may yet need it as a member, which as a rule takes under two deadlines. */
  get owesShares() {
    return Date.now() < this.#owesUntil;
  }

  /**
   * Only a delta waits in the outbox. Any other answer that is lost is sent when its task comes again.
   * @type {(task: Task) => Promise<Report | null>}
   */
  async answer(task) {
    const { store } = this.#tools;
    const [{ erasures }, link] = [await store.fact("revision"), await store.fact("link")];
    const holdsExamples = task.kind === (task.sum?.purpose ?? task.kind); // a member's signature and share do not
    if (task.kind === "unmask") this.#owesUntil = 0;
    if (this.#last?.upload.task !== task.id || (holdsExamples && this.#last.erasures !== erasures)) {
      this.#last = null;
      const own = new ThisDevice(this.#tools, task, link.name);
      own.isHeld = holdsExamples && (await this.#tools.work.holdsBack(task, await own.head()));
      if (own.isHeld && !task.allowance) {
        await store.change(async (change) => noteContribution(change, task, (await change.fact("revision")).examples));
        return { task: task.id, declined: "It holds its labels back, because they contradict the fleet's." };
      }
      const answer = await answerTo(task, own);
      if (typeof answer === "string") return { task: task.id, declined: answer };
      if (!answer) return null;
      const upload = { task: task.id, examples: answer.examples ?? null, body: pack(answer.tensors) };
      const isDelta = task.kind === "train" && upload.examples !== null;
      const mayLeave = await store.change(async (change) => {
        const [revision, { token }] = [await change.fact("revision"), await change.fact("link")];
        if ((holdsExamples && revision.erasures !== erasures) || token !== link.token) return false;
        if (!task.sum && (await change.fact("guard")).run) return false; // another tab has heard that the run is secure
        for (const save of own.changes) await save(change);
        if (isDelta) await change.save("outbox", upload);
        return true;
      });
      if (!mayLeave || isDelta) return null;
      this.#last = { upload, erasures };
    }
    const report = await this.#send(this.#last.upload, task.kind);
    if (task.kind === task.sum?.purpose) this.#owesUntil = Date.now() + 2000 * task.settings.deadline_s;
    return report;
  }

  /** Only a task's first upload counts, so one that is sent again after a reload, or by a second tab, does no harm. */
  async sendOutbox() {
    const pending = await this.#tools.store.fact("outbox");
    if (!pending) return null;
    if ((await this.#tools.store.fact("consent")).anyBudget) return this.#send(pending, "train", true);
    return this.#tools.store.change((change) => change.reset("outbox")).then(() => null); // it has no noise
  }

  /** @type {(upload: Upload, kind: string, isOfOutbox?: boolean) => Promise<Report | null>} */
  async #send({ task, examples, body }, kind, isOfOutbox = false) {
    const { store, client, costs } = this.#tools;
    const receipt = await client.upload(task, examples, body).catch((error) => {
      if (error instanceof Refused && error.status === 404) return null; // its task no longer exists
      throw error;
    });
    if (OWED.includes(kind)) return null;
    const finish = async (/** @type {Change} */ change) => {
      if (isOfOutbox && (await change.fact("outbox"))?.task !== task) return;
      if (isOfOutbox) await change.reset("outbox");
      if (receipt) await change.amend("contribution", { uploads: (await change.fact("contribution")).uploads + 1 });
    };
    await store.change(finish, { durable: false });
    return receipt && kind === "train" ? { task, cost: costs.settle() } : null;
  }
}

/**
 * Under `text_privacy`, examples that have changed since they were counted have yet to have their say.
 * @type {(change: Change, task: Task, revision: number) => Promise<unknown>}
 */
async function noteContribution(change, { allowance, kind, period }, revision) {
  const before = await change.fact("contribution");
  const counted = allowance && kind === "train" ? before.counted : revision;
  return change.amend("contribution", { revision, counted, period: counted === revision ? period || before.period : 0 });
}

/** What a query may ask of the device. Its `changes` are made only if the answer leaves. */
class ThisDevice {
  /** @type {((change: Change) => Promise<unknown>)[]} */
  changes = [];
  /** While its labels are held back it adds only its noise, so no sum is kept waiting and no one else is told. */
  isHeld = false;
  #surveyed = FACTS.surveyed;
  #tools;
  #task;

  /**
   * @param {Tools} tools
   * @param {Task} task
   * @param {string} name
   */
  constructor(tools, task, name) {
    this.#tools = tools;
    this.#task = task;
    this.name = name;
  }

  head() {
    return this.#tools.heads.head(this.#task.head, this.#task.bundle);
  }

  /** The unsurveyed ones are as in device_app/label_means.py. */
  async examples(unsurveyed = false) {
    const [{ store, work }, { settings }] = [this.#tools, this.#task];
    const { rows, shard: all } = await work.examples();
    if (!unsurveyed) return { shard: trainedOn(all, settings), isFirst: true };
    const [stored, { run }, served] = await Promise.all([store.fact("surveyed"), store.fact("guard"), store.fact("served")]);
    const known = stored.run === run ? stored : FACTS.surveyed;
    const [means, featureId] = [served?.meansDigest ?? null, served?.head.featureId ?? ""];
    let counted = means === known.means ? known.counted : known.sent;
    if (means === null || known.featureId !== featureId) counted = 0;
    const places = rows.flatMap(({ id }, place) => (id > counted ? [place] : []));
    const shard = trainedOn(pick(all, places), settings);
    this.#surveyed = { run, featureId, counted, sent: Math.max(rows.at(-1)?.id ?? 0, counted), means };
    return { shard: known.sent > counted ? redrawn(shard, bytesToHex(randomBytes(32)), 0) : shard, isFirst: !counted };
  }

  noteSurveyed() {
    this.changes.push((change) => change.save("surveyed", this.#surveyed));
  }

  /**
   * Say meanwhile that the device has not gone. The upload will meet any trouble that a heartbeat does, and report it.
   * @type {<Result>(working: Promise<Result>) => Promise<Result>}
   */
  #withHeartbeats(working) {
    const timer = setInterval(() => this.#tools.client.post("heartbeat", { task: this.#task.id }).catch(() => {}), HEARTBEAT_MS);
    return working.finally(() => clearInterval(timer));
  }

  async spend() {
    const [{ heads, work }, { allowance, rival, bundle, kind }, head] = [this.#tools, this.#task, await this.head()];
    if (!allowance) return null;
    const task = { ...this.#task, allowance: this.isHeld ? { ...allowance, share: 0 } : allowance };
    const spent = await this.#withHeartbeats(work.spend(task, head, rival ? await heads.head(rival, bundle) : null));
    if (!spent) return null;
    this.changes.push((change) => chargeTexts(change, task, spent));
    if (kind !== "evaluate") this.changes.push((change) => noteContribution(change, task, spent.revision));
    return spent.figures;
  }

  async addsAllNoise() {
    return (await this.#tools.store.fact("consent")).ownNoise;
  }

  async train() {
    const trained = await this.#withHeartbeats(this.#tools.work.train(this.#task, await this.head()));
    if (trained) this.changes.push((change) => noteContribution(change, this.#task, trained.revision));
    return trained;
  }

  async validate() {
    const [{ heads, work }, { rival, bundle }] = [this.#tools, this.#task];
    return work.evaluate(await this.head(), rival ? await heads.head(rival, bundle) : null);
  }

  /** @param {number} noise */
  charge(noise) {
    return charge(this.#tools.store, noise);
  }

  keyring() {
    return keyringOf(this.#tools.store);
  }

  /** @param {Parameters<typeof changeKeyring>[1]} changed */
  changeKeyring(changed) {
    return changeKeyring(this.#tools.store, changed);
  }

  /** @type {(digest: string, cap: number) => Promise<Uint8Array>} */
  fetch(digest, cap) {
    return this.#tools.client.download(digest, cap);
  }
}
