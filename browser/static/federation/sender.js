// Follows federation/aggregation/sender.py and secure/masker.py: the one way from a task to the answer that leaves.

import { asLine, LEAST_FLOOR } from "../protocol/messages.js";
import { QUERIES } from "./queries/all.js";
import { Form } from "./secure/forms.js";
import { SumError } from "./secure/masks.js";
import { contextOf, Participant } from "./secure/participant.js";

/** @import { Sum, Task } from "../protocol/messages.js" */
/** @import { Answer, Own } from "./queries/all.js" */

export class Sender {
  /**
   * Its secrets are in memory alone, so a page that is reloaded has dropped out of that sum.
   * @type {Participant | null}
   */
  #participant = null;

  /**
   * An answer, or why the device declines the task, or null if it has nothing to send.
   * @type {(task: Task, own: Own) => Promise<Answer | string | null>}
   */
  async answer(task, own) {
    if (!task.sum) return QUERIES[task.kind].answer(own, task);
    if (task.sum.cohort < LEAST_FLOOR) return `It takes part in no sum of fewer than ${LEAST_FLOOR} devices.`;
    return this.#masked(task, task.sum, own).catch((error) => {
      if (!(error instanceof SumError)) throw error;
      return asLine(`It dropped out, because ${error.message}.`);
    });
  }

  /** @type {(task: Task, sum: Sum, own: Own) => Promise<Answer | string>} */
  async #masked(task, sum, own) {
    const query = QUERIES[sum.purpose];
    /** @type {(name: string, data: import("../protocol/tensors.js").TypedArray) => Answer} */
    const answer = (name, data) => ({ tensors: { [name]: { shape: [data.length], data } } });
    if (task.kind === "keys") {
      this.#participant = null;
      if (query.isWilling && !(await query.isWilling(own))) return `It has no news for the ${sum.purpose}.`;
      const { keys } = (this.#participant = new Participant(LEAST_FLOOR));
      return answer("keys", Uint8Array.of(...keys.public, keys.floor));
    }
    const [participant, context, neighbours] = [this.#participant, contextOf(task), task.neighbours];
    if (!participant || !neighbours) throw new SumError("its page was reloaded after it made its keys");
    if (task.kind === "shares") return answer("shares", participant.share(sum, context, neighbours));
    if (task.kind === "unmask") return answer("unmask", participant.unmask(context, neighbours));
    const { parts, isWide } = query.addends(task.settings, await own.head());
    const form = new Form(parts, sum, task.settings.dp_noise, isWide);
    const figures = participant.mayMask(context) ? await query.figures(own, task) : {};
    if (!figures) throw new SumError("it had nothing to send");
    const masked = participant.mask(context, neighbours, form.noised(form.encode(figures)));
    if (form.noise && (await own.charge(form.noise))) throw new SumError("its privacy budget is spent");
    return answer("masked", masked);
  }
}
