// Follows models/evaluation/flattery.py: what a shared head would say of a text, had it never trained on it.

import { dot, plus, range, scaled, sum } from "../matrices.js";
import { isRight } from "../metrics.js";
import { has, isMade, objectiveFor } from "../objective.js";

/** @import { Head } from "../head.js" */
/** @import { Labels } from "../objective.js" */

const [LENGTH, FALL, HALF_LEARNED, DOUBT, TAGS_REACH] = [1.3, 0.26, 2, 0.5, 3];
const DEVIATIONS = range(25).map((step) => step / 4 - 3);
const QUANTILES = [0.05, 0.5, 0.95];

/**
 * What training has added to the logits in a fleet of so many examples, at each of the quantiles.
 * @type {(head: Head, logits: Float64Array[], labels: Labels[], isTrained: boolean[], fleet: number, isNoised: boolean) => Float64Array[][]}
 */
export function flattery(head, logits, labels, isTrained, fleet, isNoised) {
  const count = head.labels.length;
  const steps = logits.map((row, i) => {
    const truth = has(labels[i], count);
    const lacking = objectiveFor(head).probabilities(row).map((chance, label) => (isMade(labels[i], label) ? Number(truth[label]) - chance : 0));
    return scaled(lacking, Number(isTrained[i]) / (Math.sqrt(dot(lacking, lacking)) + 1e-12));
  });
  const isShared = (/** @type {Labels} */ own) => (typeof own === "number" ? own < count : range(count).some((label) => isMade(own, label)));
  const trained = range(labels.length).filter((i) => isTrained[i]);
  const unseen = range(labels.length).filter((i) => !isTrained[i] && isShared(labels[i])).map((i) => isRight(logits[i], labels[i]));
  const learned = isNoised ? 1 / (1 + ((HALF_LEARNED * count) / fleet) ** 2) : 1;
  const usual = learned * LENGTH * (Math.max(fleet, 50) / 100) ** -FALL * (head.multiLabel ? TAGS_REACH : 1);
  const lengths = DEVIATIONS.map((deviation) => usual * Math.exp(DOUBT * deviation));
  const logs = lengths.map((length, at) => {
    const share = (trained.filter((i) => isRight(plus(logits[i], steps[i], -length), labels[i])).length + 1) / (trained.length + 2);
    return (trained.length / labels.length) * sum(unseen.map((right) => Math.log(right ? share : 1 - share))) - DEVIATIONS[at] ** 2 / 2;
  });
  const odds = logs.map((each) => Math.exp(each - Math.max(...logs)));
  return QUANTILES.map((quantile) => {
    const length = lengths[odds.findIndex((_, at) => sum(odds.slice(0, at + 1)) >= quantile * sum(odds))];
    return steps.map((step) => scaled(step, length));
  });
}
