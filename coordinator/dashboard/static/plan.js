// Adding rounds, with the plan that would come of it.

import { post } from "./api.js";
import * as format from "./format.js";
import { ask } from "./parts.js";
import { html, useState } from "./vendor/htm-preact.js";

const USUAL = 10;

/** @typedef {{ phase: string, round: number, last_round: number, privacy: object | null, plan: { adds_from: number, can_add: number } }} Status */

/** @param {{ status: Status }} props */
function MoreRounds({ status: { phase, round, last_round, privacy, plan } }) {
  const usual = Math.min(USUAL, plan.can_add);
  const [count, setCount] = useState(usual);
  const sound = Number.isInteger(count) && count >= 1 && count <= plan.can_add;
  /** @param {{ target: HTMLInputElement }} event */
  const follow = ({ target }) => setCount(target.valueAsNumber);
  return html`
    <label>Further rounds
      <input name="count" type="number" min="1" max=${plan.can_add} defaultValue=${usual} onInput=${follow} required />
    </label>
    <p role="status">
      ${sound ? `The run will ${last_round ? "end" : "rest"} after round ${format.count(plan.adds_from + count)}.` : `Give from 1 to ${format.count(plan.can_add)}.`}
      ${privacy && ` Its privacy budget allows up to ${format.count(plan.can_add)} more.`}
    </p>
    ${phase === "stopped" && round < last_round && html`
      <p class="notice warn">
        It is stopped at round ${format.count(round)} of ${format.count(last_round)}, and these rounds take the place of that plan.
        To keep it, choose Resume instead.
      </p>`}`;
}

/** @param {Status} status */
export const askForRounds = (status) =>
  ask({
    title: "Add rounds",
    body: html`<${MoreRounds} status=${status} />`,
    verb: "Add",
    submit: (/** @type {{ count: string }} */ { count }) => post("add-rounds", { count: Number(count) }),
  });
