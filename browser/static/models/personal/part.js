// Follows models/personal/part.py: a fitted personal part, and what it predicts.

import { featureScales, labelsOf, outputsOfMany } from "../head.js";
import { plus, scaled, sum } from "../matrices.js";
import { normalised, objectiveFor, softmax } from "../objective.js";
import { withTaste } from "../taste.js";
import { compared } from "./anchors.js";
import { changes, moved } from "./correction.js";

/** @import { Head } from "../head.js" */
/** @import { Correction } from "./correction.js" */
/**
 * `shares` say how often this person chose each option. The head's logits are multiplied by the `boldness` and moved by the
 * `readiness`, and the `discount` is how far to doubt its choice. The
 * `sharpness` and the `offsets` are the calibration, and `taste` is [rank]. All was fitted to so many
 * `examples`. By text, `leftOut` has the probabilities that the newest would have got without their own labels.
 * `sameness` is near to 1 where texts of different labels are much alike.
 * @typedef {{
 *   metric: import("./anchors.js").Metric, shares: Float64Array, readiness: Float64Array,
 *   offsets: Float64Array, taste: Float64Array,
 *   boldness: number, discount: number, sharpness: number, learned: Correction | null, feedback: Correction | null,
 *   fleetScales: Float32Array, leftOut: Map<string | undefined, Float64Array>, examples: number, sameness: number,
 * }} Personal
 */

const [NEW_LABELS_LAG, ENOUGH_OF_A_TAG] = [2, 8];

/**
 * For a person of whom nothing is known.
 * @param {Head} head
 * @returns {Personal}
 */
export function blankPersonal(head) {
  const [zeros, taste] = [objectiveFor(head).byOption(new Float64Array(labelsOf(head).length)), new Float64Array(head.rank)];
  const metric = { centre: new Float32Array(head.width), scales: featureScales(head) };
  const nothing = { boldness: 1, discount: 0, sharpness: 1, learned: null, feedback: null, leftOut: new Map(), examples: 0, sameness: 0 };
  return { metric, fleetScales: metric.scales, shares: zeros, readiness: zeros, offsets: zeros, taste, ...nothing };
}

/**
 * This person's probabilities for each text, by label.
 * @type {typeof ofOptions}
 */
export const probabilities = (personal, head, features, texts) => ofOptions(personal, head, features, texts).map(objectiveFor(head).byLabel);

/**
 * The same, for the options of each choice.
 * @param {Personal} personal
 * @param {Head} head
 * @param {Float32Array[]} features
 * @param {string[]} [texts] Without them, no text has any words.
 * @param {Float32Array[]} [allOutputs]
 */
export function ofOptions(personal, head, features, texts, allOutputs = outputsOfMany(head, features)) {
  const [{ learned, feedback, sharpness, offsets }, seen] = [personal, compared(personal.metric, features, texts)];
  const [first, second] = [learned && changes(learned, seen), feedback && changes(feedback, seen)];
  const asShares = (/** @type {Float64Array} */ odds) => objectiveFor(head).eachChoice(odds, normalised);
  return allOutputs.map((outputs, i) => {
    const { given, leaning } = headsVerdict(personal, head, outputs);
    /** @type {Float64Array} */
    let own = plus(given, leaning, -personal.discount);
    if (first) own = asShares(moved(own, first[i]).map((odds, label) => odds ** sharpness * Math.exp(offsets[label])));
    return second ? asShares(moved(own, second[i])) : own;
  });
}

/**
 * The head's probabilities, and how they lean among the labels in use. Only that is discounted, so the others stay within reach.
 * @param {Personal} personal
 * @param {Head} head
 * @param {Float32Array} outputs
 */
export function headsVerdict({ taste, shares, boldness, readiness, examples }, head, outputs) {
  const { eachChoice } = objectiveFor(head);
  const given = eachChoice(plus(readiness, byOption(head, scaled(withTaste(outputs, taste), boldness))), softmax);
  const leaning = eachChoice(given, (options, choice) => {
    const own = shares.subarray(choice * options.length, (choice + 1) * options.length), rarer = examples * Math.min(...own);
    const inUse = options.map((each, option) => (own[option] ? each : 0));
    return scaled(plus(inUse, own, -sum(inUse)), head.multiLabel ? rarer / (rarer + ENOUGH_OF_A_TAG) : 1);
  });
  return { given, leaning };
}

/**
 * From the head's logits. An own label starts low, as one that an operator adds does.
 * @type {(head: Head, logits: import("../matrices.js").Vector) => Float64Array}
 */
export function byOption(head, logits) {
  const objective = objectiveFor(head), lagging = objective.level(logits) - NEW_LABELS_LAG;
  return objective.byOption([...logits, ...(head.ownLabels ?? []).map(() => lagging)]);
}
