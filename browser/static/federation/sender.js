// Follows federation/aggregation/sender.py: the one way from a task to the answer that leaves.

import { asLine } from "../protocol/messages.js";
import { queryFor } from "./queries/all.js";
import { answerInSum } from "./secure/masker.js";
import { SumError } from "./secure/seals.js";

/** @import { Task } from "../protocol/messages.js" */
/** @import { Answer, Own } from "./queries/all.js" */

/**
 * An answer, or why the device declines the task, or null if it has nothing to send.
 * @type {(task: Task, own: Own) => Promise<Answer | string | null>}
 */
export async function answerTo(task, own) {
  if (!task.sum) return queryFor(task.kind, task.settings).answer(own, task);
  return answerInSum(task, task.sum, own).catch((error) => {
    if (!(error instanceof SumError)) throw error;
    return asLine(`It stayed out of a sum, because ${error.message}.`);
  });
}
