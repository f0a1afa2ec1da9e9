// Follows models/metrics.py: scores of predictions.

import { argmax, largest, mean, range, sum } from "./matrices.js";
import { labelCounts } from "./shard.js";

/** @typedef {import("./matrices.js").Vector} Vector */

const LEAST_PROBABILITY = 1e-7;

/** @param {Vector} logits */
export function softmax(logits) {
  const top = largest(logits);
  const odds = new Float64Array(logits.length);
  for (let label = 0; label < odds.length; label++) odds[label] = Math.exp(logits[label] - top);
  return normalised(odds);
}

/**
 * Turns odds into probabilities, where they lie.
 * @param {Float64Array} odds
 */
export function normalised(odds) {
  const total = sum(odds);
  for (let label = 0; label < odds.length; label++) odds[label] /= total;
  return odds;
}

/**
 * What probabilities lack of being sure of this label.
 * @param {Vector} probabilities
 * @param {number} label
 */
export function residual(probabilities, label) {
  const lacking = new Float64Array(probabilities.length);
  for (let each = 0; each < lacking.length; each++) lacking[each] = Number(each === label) - probabilities[each];
  return lacking;
}

/**
 * @param {Vector[]} logits [examples, labels]
 * @param {number[]} labels
 */
export function crossEntropy(logits, labels) {
  return Math.abs(mean(labels.map((label, i) => Math.log(Math.max(softmax(logits[i])[label], LEAST_PROBABILITY)))));
}

/**
 * From 0 to 100, over the labels that occur or are predicted.
 * @param {Vector[]} logits [examples, labels]
 * @param {number[]} labels
 */
export function macroF1(logits, labels) {
  const count = logits[0].length;
  const predicted = logits.map(argmax);
  const mentions = labelCounts([...labels, ...predicted], count);
  const hits = labelCounts(labels.filter((label, i) => label === predicted[i]), count);
  return mean(range(count).filter((label) => mentions[label]).map((label) => (200 * hits[label]) / mentions[label]));
}

/**
 * Whether gains fall short of zero by more than so many standard errors.
 * @param {number[]} gains
 * @param {number} doubt
 */
export function clearlyHurts(gains, doubt) {
  const usual = mean(gains);
  return usual < -doubt * Math.sqrt(mean(gains.map((gain) => (gain - usual) ** 2)) / gains.length);
}
