// Follows models/metrics.py: scores of predictions.

import { mean } from "./matrices.js";
import { compare, likelihood } from "./objective.js";

/** @import { Vector } from "./matrices.js" */
/** @import { Labels } from "./objective.js" */

const LEAST_PROBABILITY = 1e-7;

/**
 * @param {Vector[]} logits [examples, labels]
 * @param {Labels[]} labels
 */
export function crossEntropy(logits, labels) {
  return Math.abs(mean(labels.map((each, i) => Math.log(Math.max(likelihood(logits[i], each), LEAST_PROBABILITY)))));
}

/**
 * Whether an example is given all of its labels, and no other.
 * @type {(logits: Vector, labels: Labels) => boolean}
 */
export function isRight(logits, labels) {
  const [truth, said] = compare(logits, labels);
  return truth.every((isTrue, label) => isTrue === said[label]);
}

/**
 * From 0 to 100, over the labels that occur or are predicted.
 * @param {Vector[]} logits [examples, labels]
 * @param {Labels[]} labels
 */
export function macroF1(logits, labels) {
  const [mentions, hits] = [new Float64Array(logits[0].length), new Float64Array(logits[0].length)];
  labels.forEach((each, i) => {
    const [truth, said] = compare(logits[i], each);
    truth.forEach((isTrue, label) => {
      mentions[label] += Number(isTrue) + Number(said[label]);
      hits[label] += Number(isTrue && said[label]);
    });
  });
  const scores = hits.map((count, label) => (200 * count) / mentions[label]).filter((_, label) => mentions[label]);
  return scores.length ? mean(scores) : 0;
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
