// Follows models/objectives/adaptation.py: what a device minimises, cross-entropy and FedHumor's diversity adaptation.

import { sum } from "./matrices.js";
import { residual, softmax } from "./objective.js";

const [BOUNDED_BETA, LEAST_RATIO] = [1, 0.05];

/**
 * `emphasis` is the label prior to the power -beta. The plain loss and the adapted one each have their factor.
 * @typedef {{ emphasis: Float64Array, plainFactor: number, adaptedFactor: number }} Adaptation
 */

/**
 * The adapted loss is scaled so that a blank head gets as large a gradient as from the plain loss. It is bounded,
 * so alone it gives up on a label that is rare across the fleet.
 * @param {Float64Array} prior
 * @param {number} beta
 * @param {number} plainShare
 * @returns {Adaptation}
 */
export function adaptationFor(prior, beta, plainShare) {
  const scale = prior.length / sum(prior.map((share) => share ** (1 - beta)));
  const emphasis = prior.map((share) => share ** -beta);
  return { emphasis, plainFactor: plainShare, adaptedFactor: scale * (1 - plainShare) };
}

/**
 * The way down for one example's logits: the gradient of its adapted loss, negated.
 * @param {import("./matrices.js").Vector} logits
 * @param {import("./objective.js").Labels} label
 * @param {Adaptation} adaptation
 */
export function adaptedDescent(logits, label, adaptation) {
  const plain = softmax(logits);
  const lacking = residual(plain, label);
  const { emphasis, plainFactor, adaptedFactor } = adaptation;
  const adapted = plain.map((probability, each) => probability * emphasis[each]);
  const pull = residual(softmax(adapted), label).map((lack, each) => lack * adapted[each]);
  const total = sum(pull);
  return lacking.map((lack, each) => plainFactor * lack + adaptedFactor * (pull[each] - plain[each] * total));
}

/**
 * Diversity adaptation under a budget: what a device adds to the logits while it trains, from how often its owner has
 * `chosen` each label and the head has `given` it. A gap that the `noise` and chance explain is left alone.
 * @type {(chosen: Float64Array, given: Float64Array, noise: number, beta: number) => Float64Array}
 */
export const adaptingOffsets = (chosen, given, noise, beta) =>
  given.map((found, label) => {
    const expected = Math.max(found, 0) + noise, gap = chosen[label] + noise - expected;
    const doubt = (1 + Math.sqrt(Math.log(given.length))) * Math.sqrt(2 * noise ** 2 + expected / 2);
    const ratio = 1 + (Math.sign(gap) * Math.max(Math.abs(gap) - doubt, 0)) / expected;
    return (beta >= 0 ? beta : BOUNDED_BETA) * Math.log(Math.max(ratio, LEAST_RATIO));
  });
