// Follows models/personal/calibration.py: the head's errors that a few numbers mend.

import { argmax, largest, mean, plus, scaled } from "../matrices.js";
import { softmax } from "../metrics.js";
import { gentleOffsets } from "./offsets.js";

/** @typedef {import("../matrices.js").Vector} Vector */
/**
 * Logits are multiplied by `sharpness`, and then `offsets` [labels] are added.
 * @typedef {{ sharpness: number, offsets: Float64Array }} Calibration
 */

/** Training on a text explains a head that is right this much more often than it expects, and no more. */
const FLATTERY = 0.15;
const STEP = 1.25;
const SHARPEST = 30;

/**
 * A head under heavy decay is right but timid, and a small correction would overturn it.
 * @param {Vector[]} logits
 * @param {number[]} labels
 * @returns {Calibration}
 */
export function calibrationOf(logits, labels) {
  const right = mean(labels.map((label, i) => Number(argmax(logits[i]) === label)));
  const goal = right - FLATTERY - Math.sqrt((right * (1 - right)) / labels.length);
  let sharpness = 1;
  const sureness = () => mean(logits.map((row) => largest(softmax(scaled(row, sharpness)))));
  while (sharpness < SHARPEST && sureness() < goal) sharpness *= STEP;
  return { sharpness, offsets: gentleOffsets(logits.map((row) => scaled(row, sharpness)), labels) };
}

/**
 * A text's probabilities, with this `share` of the offsets.
 * @param {Calibration} calibration
 * @param {Vector} logits
 */
export function calibrated({ sharpness, offsets }, logits, share = 1) {
  return softmax(plus(scaled(logits, sharpness), offsets, share));
}
