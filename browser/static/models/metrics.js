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
 * For each label: how often it is rightly given, is missed, and is given by mistake.
 * @param {Vector[]} logits [examples, labels]
 * @param {Labels[]} labels
 */
export function outcomes(logits, labels) {
  const counts = Array.from(logits[0], () => [0, 0, 0]);
  labels.forEach((each, i) => {
    const [truth, said] = compare(logits[i], each);
    truth.forEach((isTrue, label) => {
      if (isTrue || said[label]) counts[label][isTrue ? Number(!said[label]) : 2] += 1;
    });
  });
  return counts;
}

/**
 * From 0 to 100, over the labels that occur or are predicted.
 * @param {Vector[]} logits [examples, labels]
 * @param {Labels[]} labels
 */
export function macroF1(logits, labels) {
  const met = outcomes(logits, labels).filter((counts) => counts.some(Boolean));
  return met.length ? mean(met.map(([hits, missed, mistaken]) => (200 * hits) / (2 * hits + missed + mistaken))) : 0;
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
