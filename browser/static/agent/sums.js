// Follows device_app/agent/sums.py. An answer is made once, and repeated if its task comes again.

import { formFor, surveyInput, trainingInput, validationInput } from "../federation/secure/inputs.js";
import { SumError } from "../federation/secure/masks.js";
import { contextOf, Participant } from "../federation/secure/participant.js";
import { redrawn } from "../federation/secure/repeats.js";
import { pick, trainedOn } from "../models/shard.js";
import { meansOf, packMeans, parseMeans } from "../models/survey.js";
import { asLine, LEAST_FLOOR } from "../protocol/messages.js";
import { bytesToHex, randomBytes } from "../runtime/@noble/hashes/utils.js";
import { FACTS } from "../store/facts.js";
import { countUpload, train, validate } from "./answers.js";
import { charge } from "./protection.js";

/** @import { Head } from "../models/head.js" */
/** @import { Report, Sum, Task } from "../protocol/messages.js" */
/** @import { Tools } from "./answers.js" */

export class Sums {
  /**
   * Its secrets are in memory alone, so a page that is reloaded has dropped out of that sum.
   * @type {Participant | null}
   */
  #participant = null;
  /** @type {{ task: string, erasures: number, answer: Report | Uint8Array } | null} */
  #last = null;
  #owesUntil = 0;
  #tools;

  /** @param {Tools} tools */
  constructor(tools) {
    this.#tools = tools;
  }

  /** Whether its input is in a sum that may yet ask for its shares, which takes up to two deadlines. */
  get owesShares() {
    return Date.now() < this.#owesUntil;
  }

  /**
   * Send a masked input. Anything else is returned, to go with the next check-in.
   * @type {(task: Task, sum: Sum) => Promise<Report | null>}
   */
  async answer(task, sum) {
    const { store, client, costs } = this.#tools;
    this.#owesUntil = 0;
    if (this.#last?.task !== task.id) {
      const { erasures } = await store.fact("revision");
      const answer = await this.#make(task, sum).catch((error) => {
        if (!(error instanceof SumError)) throw error;
        return { task: task.id, declined: asLine(`It dropped out, because ${error.message}.`) };
      });
      this.#last = { task: task.id, erasures, answer };
    }
    const { erasures, answer } = this.#last;
    if (!(answer instanceof Uint8Array)) return answer;
    if ((await store.fact("revision")).erasures !== erasures) {
      return { task: task.id, declined: "It dropped out, because its examples have changed." };
    }
    await client.upload(task.id, null, answer);
    this.#owesUntil = Date.now() + 2000 * task.settings.deadline_s;
    if (task.kind !== "train") return null;
    await store.change(countUpload, { durable: false });
    return { task: task.id, cost: costs.settle() };
  }

  /** @type {(task: Task, sum: Sum) => Promise<Report | Uint8Array>} */
  async #make(task, sum) {
    if (task.kind === "keys") return this.#begin(task, sum);
    const { store, heads } = this.#tools;
    const [participant, context, brief] = [this.#participant, contextOf(task), task.brief];
    if (!participant || !brief) throw new SumError("its page was reloaded after it made its keys");
    if (task.kind === "shares") return { task: task.id, sealed: participant.share(sum, context, brief) };
    if (task.kind === "unmask") return { task: task.id, shares: participant.unmask(context, brief) };
    const head = await heads.head(task.head, task.bundle);
    const form = formFor(sum, task.settings, head);
    participant.checkContext(context); // before any work, and any use of its figures
    const masked = participant.mask(context, brief, form.noised(form.encode(await this.#input(task, sum, head))));
    if (form.noise && (await charge(store, form.noise))) throw new SumError("its privacy budget is spent");
    return form.pack(masked);
  }

  /** @type {(task: Task, sum: Sum) => Promise<Report>} */
  async #begin(task, sum) {
    this.#participant = null;
    if (sum.purpose === "survey" && !(await this.#unsurveyed(task)).shard.labels.length) {
      return { task: task.id, declined: "It has no news for a survey." };
    }
    this.#participant = new Participant(LEAST_FLOOR);
    return { task: task.id, keys: this.#participant.keys };
  }

  /**
   * @param {Task} task
   * @param {Sum} sum
   * @param {Head} head
   */
  async #input(task, sum, head) {
    const { store } = this.#tools;
    if (sum.purpose === "evaluate") return validationInput(await validate(this.#tools, task));
    if (sum.purpose === "train") {
      const trained = await train(this.#tools, task);
      if (!trained) throw new SumError("it could not train");
      await store.change((change) => change.amend("contribution", { revision: trained.revision }));
      return trainingInput(trained.examples, trained.delta, task.settings);
    }
    const { shard, surveyed } = await this.#unsurveyed(task);
    if (!shard.labels.length) throw new SumError("its examples have changed");
    const means = parseMeans(packMeans(meansOf(shard, head), head), head);
    await store.change((change) => change.save("surveyed", surveyed));
    return surveyInput(shard.labels.length, means, !surveyed.counted, task.settings);
  }

  /**
   * The examples for a secure survey, and the fact to save before they go into it, as in device_app/label_means.py.
   * Each is in one survey only. Else two surveys would differ by exactly the examples of a newcomer.
   * @param {Task} task
   */
  async #unsurveyed({ settings }) {
    const { store, work } = this.#tools;
    const [stored, { run }, served] = [
      await store.fact("surveyed"),
      await store.fact("guard"),
      await store.fact("served"),
    ];
    const known = stored.run === run ? stored : FACTS.surveyed;
    const [means, featureId] = [served?.meansDigest ?? null, served?.head.featureId ?? ""];
    let counted = means === known.means ? known.counted : known.sent;
    if (means === null || known.featureId !== featureId) counted = 0;
    const { rows, shard: all } = await work.examples();
    let shard = trainedOn(
      pick(
        all,
        rows.flatMap(({ id }, place) => (id > counted ? [place] : [])),
      ),
      settings,
    );
    if (known.sent > counted) shard = redrawn(shard, bytesToHex(randomBytes(32)), 0);
    return { shard, surveyed: { run, featureId, counted, sent: Math.max(rows.at(-1)?.id ?? 0, counted), means } };
  }
}
