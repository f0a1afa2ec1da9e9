// Follows models/personal/part.py: a fitted personal part, and what it predicts.

import { featureScales, outputsOfMany } from "../head.js";
import { plus, sum } from "../matrices.js";
import { normalised, softmax } from "../metrics.js";
import { withTaste } from "../taste.js";
import { compared } from "./anchors.js";
import { changes, moved } from "./correction.js";

/** @import { Head } from "../head.js" */
/** @import { Correction } from "./correction.js" */
/**
 * `shares` [labels] say how often this person chose each. The head's logits are multiplied by the `boldness` and moved by the
 * `readiness`, and the `discount` is how far to doubt its choice. The
 * `sharpness` and the `offsets` [labels] are the calibration, and `taste` is [rank]. All was fitted to so many
 * `examples`. By text, `leftOut` has the probabilities that the newest would have got without their own labels.
 * `sameness` is near to 1 where texts of different labels are much alike.
 * @typedef {{
 *   metric: import("./anchors.js").Metric, shares: Float64Array, readiness: Float64Array,
 *   offsets: Float64Array, taste: Float64Array,
 *   boldness: number, discount: number, sharpness: number, learned: Correction | null, feedback: Correction | null,
 *   fleetScales: Float32Array, leftOut: Map<string | undefined, Float64Array>, examples: number, sameness: number,
 * }} Personal
 */

/**
 * For a person of whom nothing is known.
 * @param {Head} head
 * @returns {Personal}
 */
export function blankPersonal(head) {
  const [zeros, taste] = [new Float64Array(head.labels.length), new Float64Array(head.rank)];
  const metric = { centre: new Float32Array(head.width), scales: featureScales(head) };
  const nothing = { boldness: 1, discount: 0, sharpness: 1, learned: null, feedback: null, leftOut: new Map(), examples: 0, sameness: 0 };
  return { metric, fleetScales: metric.scales, shares: zeros, readiness: zeros, offsets: zeros, taste, ...nothing };
}

/**
 * This person's probabilities for each text.
 * @param {Personal} personal
 * @param {Head} head
 * @param {Float32Array[]} features
 * @param {string[]} [texts] Without them, no text has any words.
 */
export function probabilities(personal, head, features, texts) {
  const [{ learned, feedback, sharpness, offsets }, seen] = [personal, compared(personal.metric, features, texts)];
  const [first, second] = [learned && changes(learned, seen), feedback && changes(feedback, seen)];
  return outputsOfMany(head, features).map((outputs, i) => {
    const { given, leaning } = headsVerdict(personal, outputs);
    /** @type {Float64Array} */
    let own = plus(given, leaning, -personal.discount);
    if (first) own = normalised(moved(own, first[i]).map((odds, label) => odds ** sharpness * Math.exp(offsets[label])));
    return second ? normalised(moved(own, second[i])) : own;
  });
}

/**
 * The head's probabilities, and how they lean among the labels in use. Only that is discounted, so the others stay within reach.
 * @param {Personal} personal
 * @param {Float32Array} outputs
 */
export function headsVerdict({ taste, shares, boldness, readiness }, outputs) {
  const given = softmax(plus(readiness, withTaste(outputs, taste), boldness)), inUse = given.map((each, label) => (shares[label] ? each : 0));
  return { given, leaning: plus(inUse, shares, -sum(inUse)) };
}
