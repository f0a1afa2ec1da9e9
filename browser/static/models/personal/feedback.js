// Follows models/personal/feedback.py: a correction that takes the owner at their word on nearby texts.

import { dot, gram, plus, transposed } from "../matrices.js";
import { clearlyHurts, normalised, residual } from "../metrics.js";
import { moved } from "./correction.js";
import { coefficientsOf, fittedAt, kernelOf, regress } from "./kernel.js";
import { shareWithin } from "./reach.js";

/** @typedef {import("./kernel.js").Anchors} Anchors */
/**
 * `coefficients` are [labels, anchors].
 * @typedef {{ anchors: Anchors, coefficients: import("../matrices.js").Matrix }} Feedback
 */

export const LEAST_TO_JUDGE = 8;

const REACH = { neighbours: 1, level: 0.55, least: 0 };
const RIDGES = [0.1, 1];
/** A ridge is passed over when it hurts by this many standard errors. */
const DOUBT = 1;

/**
 * New probabilities for a text with these cosines to the anchors.
 * @param {Feedback} feedback
 * @param {Float64Array} probabilities
 * @param {Float32Array} cosines
 */
export function afterFeedback({ coefficients }, probabilities, cosines) {
  const share = shareWithin(REACH, cosines);
  if (!share) return probabilities;
  const change = fittedAt(coefficients, cosines);
  return normalised(probabilities.map((probability, label) => moved(probability, share * change[label])));
}

/**
 * It weakens, and then goes, if leaving each label out shows that the others mislead about it.
 * @param {Anchors} anchors
 * @param {Float64Array[]} shared [anchors, labels] The head's probabilities.
 * @param {Float64Array[]} probabilities The person's so far.
 * @param {number[]} labels
 * @returns {Feedback | null}
 */
export function fitFeedback(anchors, shared, probabilities, labels) {
  const cosines = gram(anchors.directions);
  const reached = cosines.map((row, i) => shareWithin(REACH, row.map((cosine, k) => cosine - Number(k === i))));
  const kernel = kernelOf(cosines, RIDGES);
  const residuals = probabilities.map((row, i) => residual(row, labels[i]));
  // Similar texts get only part of a correction, so it aims further, by as much as the head's error.
  const targets = residuals.map((row, i) => plus(row, residual(shared[i], labels[i])));
  const { parts, errors } = regress(kernel, transposed(targets));
  const closest = errors.findIndex((table) => {
    const gains = transposed(table).map((error, i) => {
      const left = plus(residuals[i], plus(targets[i], error, -1), -reached[i]);
      return dot(residuals[i], residuals[i]) - dot(left, left);
    });
    return labels.length < LEAST_TO_JUDGE || !clearlyHurts(gains, DOUBT);
  });
  if (closest < 0) return null;
  return { anchors, coefficients: coefficientsOf(kernel, parts, RIDGES.map((_, which) => Number(which === closest))) };
}
