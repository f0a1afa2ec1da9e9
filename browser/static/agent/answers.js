// Answering the tasks of a run without secure aggregation, and what both kinds of run have in common.

import { trainedOn } from "../models/shard.js";
import { meansOf, packMeans } from "../models/survey.js";
import { HEARTBEAT_MS } from "../protocol/messages.js";
import { generator } from "../protocol/seeds.js";
import { encodeDelta } from "../protocol/tensors.js";
import { Refused } from "./client.js";

/** @import { Report, Task } from "../protocol/messages.js" */
/** @import { Store } from "../store/database.js" */
/** @import { Client } from "./client.js" */
/** @import { Costs } from "./costs.js" */
/** @import { Heads } from "./heads.js" */
/** @import { Work } from "./work.js" */

/** @typedef {{ store: Store, client: Client, heads: Heads, work: Work, costs: Costs }} Tools */

/**
 * A delta is left in the outbox. A report goes with the next check-in.
 * @type {(tools: Tools, task: Task) => Promise<Report | null>}
 */
export async function answerUnmasked(tools, task) {
  const { store, client, heads, work } = tools;
  if (task.kind === "evaluate") return { task: task.id, metrics: await validate(tools, task) };
  if (task.kind === "survey") {
    // It needs no outbox: if it is lost, the task comes again, and the answer is quick to make.
    const [head, shard] = [
      await heads.head(task.head, task.bundle),
      trainedOn((await work.examples()).shard, task.settings),
    ];
    const examples = shard.labels.length;
    if (examples) await client.upload(task.id, examples, packMeans(meansOf(shard, head), head));
    return null;
  }
  const [link, trained] = [await store.fact("link"), await train(tools, task)];
  if (!trained) return null;
  const body = encodeDelta(
    trained.delta,
    task.settings.codec,
    generator("rounding", task.settings.seed, task.round, link.name),
  );
  await store.change(async (change) => {
    const [{ erasures }, { token }] = [await change.fact("revision"), await change.fact("link")];
    if (erasures !== trained.erasures || token !== link.token || (await change.fact("guard")).run) return;
    await change.amend("contribution", { revision: trained.revision });
    await change.save("outbox", { task: task.id, examples: trained.examples, body });
  });
  return null;
}

/**
 * Only a task's first upload counts, so one that is sent again after a reload, or by a second tab, does no harm.
 * @type {(tools: Tools) => Promise<Report | null>}
 */
export async function sendOutbox({ store, client, costs }) {
  const pending = await store.fact("outbox");
  if (!pending) return null;
  const receipt = await client.upload(pending.task, pending.examples, pending.body).catch((error) => {
    if (error instanceof Refused && error.status === 404) return null; // its task no longer exists
    throw error;
  });
  await store.change(
    async (change) => {
      if ((await change.fact("outbox"))?.task !== pending.task) return;
      await change.reset("outbox");
      if (receipt) await countUpload(change);
    },
    { durable: false },
  );
  return receipt && { task: pending.task, cost: costs.settle() };
}

/** @param {import("../store/database.js").Change} change */
export async function countUpload(change) {
  await change.amend("contribution", { uploads: (await change.fact("contribution")).uploads + 1 });
}

/**
 * @param {Tools} tools
 * @param {Task} task
 */
export async function validate({ heads, work }, task) {
  const head = await heads.head(task.head, task.bundle);
  const rival = task.rival ? await heads.head(task.rival, task.bundle) : null;
  return work.evaluate(head, rival);
}

/**
 * Train, and say meanwhile that the device has not gone.
 * @param {Tools} tools
 * @param {Task} task
 */
export async function train({ client, heads, work }, task) {
  const head = await heads.head(task.head, task.bundle);
  // The upload will meet any trouble that a heartbeat does, and report it.
  const timer = setInterval(() => client.post("heartbeat", { task: task.id }).catch(() => {}), HEARTBEAT_MS);
  try {
    return await work.train(task, head);
  } finally {
    clearInterval(timer);
  }
}
