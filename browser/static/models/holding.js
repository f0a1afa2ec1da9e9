// Follows models/privacy/holding.py: whether a device's labels contradict the fleet's wholesale.

import { NO_ALLOWANCE } from "../protocol/messages.js";
import { logitsOf, tamed, unlearned } from "./bounded.js";
import { Purse } from "./budgets.js";
import { argmax, scaled, sum } from "./matrices.js";
import { softmax } from "./metrics.js";
import { at } from "./shard.js";

/** @import { Noise, Texts } from "./bounded.js" */
/** @import { Head } from "./head.js" */
/** @import { LabelMeans } from "./survey.js" */

/** The most that a check takes, of what a text may still spend. */
export const CHECK_SHARE = 0.03;
const [SIZE, SURE, TAUGHT, AGAINST_EACH_FOR, LEAST_AGAINST] = [0.45, 0.5, 0.2, 2, 0.2];

/** @type {(own: Texts, head: Head, means: LabelMeans, task: any, noise: Noise) => { verdict: boolean, costs: Float64Array }} */
export function contradicts(own, head, means, { settings, allowance }, noise) {
  const [{ shard, texts, room }, count] = [own, head.labels.length];
  const [purse, places] = [new Purse(texts, room), unlearned(own, settings, allowance ?? NO_ALLOWANCE, false)];
  const [logits, tallies] = [logitsOf(head, at(shard.features, places).map(tamed)), scaled(noise(count + 2), 1 / SIZE)];
  purse.release(places, places.map(() => SIZE), 1).forEach((share, each) => {
    const [label, chances] = [shard.labels[places[each]], softmax(logits[each])];
    const isUnsure = Math.max(...chances) < SURE + 0.2 / count || means.shares[label] < TAUGHT / count;
    tallies[isUnsure ? count + 1 : argmax(chances) === label ? count : label] += share;
  });
  const against = tallies.slice(0, count);
  const wholesale = sum(against) - Math.max(...against);
  const doubt = (3 * Math.sqrt(count + AGAINST_EACH_FOR ** 2)) / SIZE;
  const isCommon = sum(against) > LEAST_AGAINST * sum(tallies);
  return { verdict: isCommon && wholesale > AGAINST_EACH_FOR * Math.max(tallies[count], 0) + doubt, costs: purse.costs };
}
