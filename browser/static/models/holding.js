// Follows models/privacy/holding.py: which of a device's verdicts the fleet is not to learn from.

import { NO_ALLOWANCE } from "../protocol/messages.js";
import { addByGroup, logitsOf, tamed, trainedOn, unlearned } from "./bounded.js";
import { Purse } from "./budgets.js";
import { argmax, scaled, sum } from "./matrices.js";
import { groupCount, groupsOf, isMade, objectiveFor } from "./objective.js";
import { at, withoutNoes } from "./shard.js";

/** @import { Noise, Texts } from "./bounded.js" */
/** @import { Head } from "./head.js" */
/** @import { LabelMeans } from "./survey.js" */

/** The most that a check takes, of what a text may still spend. */
export const CHECK_SHARE = 0.03;
const [SIZE, SURE, TAUGHT, AGAINST_EACH_FOR, LEAST_AGAINST] = [0.45, 0.5, 0.2, 2, 0.2];
const [USE_SIZE, USE_PART, CLEARLY_USED] = [0.72, 0.7, 2.5];

/** @type {(own: Texts, head: Head, unused: string[]) => Texts} */
export const withoutUnused = (own, { labels }, unused) => ({ ...own, shard: withoutNoes(own.shard, labels.map((each) => unused.includes(each))) });

/**
 * The tags that were unused `before` stay so, until they are clearly in use.
 * @type {(own: Texts, head: Head, means: LabelMeans, task: any, before: string[], noise: Noise) =>
 *   { contradicts: boolean, unused: string[], costs: Float64Array }}
 */
export function check(own, head, means, task, before, noise) {
  const purse = new Purse(own.texts, own.room), unused = head.multiLabel ? unusedTags(own, purse, head, means, task, before, noise) : [];
  return { contradicts: contradicts(withoutUnused(own, head, unused), purse, head, means, task, noise), unused, costs: purse.costs };
}

/** @type {(own: Texts, purse: Purse, head: Head, means: LabelMeans, task: any, before: string[], noise: Noise) => string[]} */
function unusedTags({ shard }, purse, head, means, { settings }, before, noise) {
  const [places, spread] = [trainedOn(shard, settings), 1 / USE_SIZE], counts = scaled(noise(groupCount(head)), spread);
  purse.release(places, places.map(() => USE_SIZE), USE_PART).forEach((weight, each) => {
    for (const [group, share] of groupsOf(shard.labels[places[each]])) counts[group] += weight * Math.sqrt(share);
  });
  purse.settle();
  return head.labels.filter((label, tag) => {
    const expected = Math.max(means.shares[tag] * sum(counts), 1e-9), isLacking = counts[tag] < expected / 2 - spread ** 2 / expected;
    return (isLacking || before.includes(label)) && counts[tag] <= CLEARLY_USED * spread;
  });
}

/** @type {(own: Texts, purse: Purse, head: Head, means: LabelMeans, task: any, noise: Noise) => boolean} */
function contradicts(own, purse, head, means, { settings, allowance }, noise) {
  const [{ shard }, count, places] = [own, groupCount(head), unlearned(own, settings, allowance ?? NO_ALLOWANCE, false)];
  const [logits, tallies] = [logitsOf(head, at(shard.features, places).map(tamed)), scaled(noise(count + 2), 1 / SIZE)];
  purse.release(places, places.map(() => SIZE), 1).forEach((share, each) => {
    const [labels, chances] = [shard.labels[places[each]], objectiveFor(head).probabilities(logits[each])];
    const [groups, first] = [groupsOf(labels).map(([group]) => group), argmax(chances)];
    const isTaught = groups.some((group) => means.shares[group] >= TAUGHT / count);
    if (chances[first] < SURE + 0.2 / count || !isTaught || !isMade(labels, first)) tallies[count + 1] += share;
    else if (groups.includes(first)) tallies[count] += share;
    else addByGroup(tallies, labels, share);
  });
  const against = tallies.slice(0, count);
  const wholesale = sum(against) - Math.max(...against);
  const doubt = (3 * Math.sqrt(count + AGAINST_EACH_FOR ** 2)) / SIZE;
  const isCommon = sum(against) > LEAST_AGAINST * sum(tallies);
  return isCommon && wholesale > AGAINST_EACH_FOR * Math.max(tallies[count], 0) + doubt;
}
