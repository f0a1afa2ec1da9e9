// Follows models/personal/correction.py: what a person's labels on similar texts add to a new one's probabilities.

import { dot, mean, plus, range, scaled, sum, sumOfRows, transposed } from "../matrices.js";
import { normalised, residual } from "../metrics.js";
import { at, labelCounts, sidesOf } from "../shard.js";
import { calibrated, calibrationOf } from "./calibration.js";
import { HALF_TRUST, coefficientsOf, fittedAt, regress } from "./kernel.js";
import { shareWithin } from "./reach.js";
import { barsOf, keptShare } from "./unused.js";

/** @typedef {import("../matrices.js").Matrix} Matrix */
/** @typedef {import("../matrices.js").Vector} Vector */
/**
 * `coefficients` are [labels, anchors], and `shares` [labels] say how often the person chose each. The `discount`,
 * from 0 to 1, is how far the head's choice among the labels that the person uses is set aside.
 * @typedef {{
 *   reach: import("./reach.js").Reach, calibration: import("./calibration.js").Calibration, coefficients: Matrix,
 *   shares: Float64Array, discount: number, bars: Float64Array,
 * }} Correction
 */

/** The last is as good as no correction. */
export const RIDGES = [0.03, 0.1, 0.3, 1, 3, 10, 30, 300];

const LEAST_HELD_OUT = 10;
const DISCOUNTS = [0, 0.25, 0.5, 0.75, 1];
/** A discount is fully allowed once a person's texts alone explain this share of their labels' variance. */
const CLEAR_SKILL = 0.1;
/** Up to so many examples, a head may have learned them by heart. Beyond, the risk falls in proportion. */
const FEW = 32;
/** At this product of a head's skill and its doubt, it may be no better than guessing on new texts. */
const BY_HEART = 0.17;
/** A change well under this size scales a small probability, and does not add to it. */
const NOISE = 0.1;
const ROUNDING = 0.2;
const LEAST = 1e-30;
const LEAST_FLOAT32 = 2 ** -126;

/**
 * A text's probabilities. `offsets` take the place of the calibration's, and reach as far as the correction does.
 * @param {Correction} correction
 * @param {Float64Array} logits
 * @param {Float32Array} cosines To the anchors.
 * @param {Float64Array} offsets
 */
export function corrected({ reach, calibration, coefficients, shares, discount, bars }, logits, cosines, offsets) {
  const share = shareWithin(reach, cosines) * (1 - keptShare(bars, scaled(logits, calibration.sharpness), cosines));
  const probabilities = calibrated(calibration, logits, share);
  const change = plus(fittedAt(coefficients, cosines), leaningOf(probabilities, shares), -discount);
  const rest = plus(offsets, calibration.offsets, -1);
  return normalised(probabilities.map((each, i) => gentlyMoved(each, share * change[i]) * Math.exp(share * rest[i])));
}

/**
 * The correction, and the logits that each example would get, with no offsets, if it were left out. Ridges and
 * discounts are blended by their leave-one-out likelihood.
 * @param {import("./fitting.js").Sample} sample
 * @param {Float64Array[]} logits With the taste vector, which was fitted to these very examples.
 * @param {Vector[]} shared Without it, so the head is judged by these.
 * @returns {{ correction: Correction, leftOut: Float64Array[] }}
 */
export function fitCorrection({ shard, kernel, reach }, logits, shared) {
  const { labels } = shard;
  const [size, count] = [labels.length, logits[0].length];
  const calibration = calibrationOf(logits, labels);
  const probabilities = logits.map((row) => calibrated(calibration, row));
  const shares = labelCounts(labels, count).map((uses) => uses / size);
  const leanings = probabilities.map((row) => leaningOf(row, shares));
  // The fit is linear in its targets, so these two halves give the errors under every discount.
  const targets = [probabilities.map((row, i) => residual(row, labels[i])), leanings].flatMap(transposed);
  for (const row of targets) {
    const usual = sum(row) / (size + HALF_TRUST); // how often a label comes is the offsets' business
    for (let i = 0; i < size; i++) row[i] -= usual;
  }
  const { parts, errors } = regress(kernel, targets);

  // Where one label is nearly all there is, the few other examples are all the evidence.
  const variance = Math.max(1 - dot(shares, shares), LEAST);
  const evidence = size * Math.min(2 * variance, 1);
  const optimism = evidence * optimismOf(shared.map((row) => calibrated(calibration, row)), shard, variance);
  const [plain, discounted] = blend(errors.map(lossesOf), optimism, evidence);
  const discount = sum(discounted);

  const further = coefficientsOf(kernel, parts.slice(count), discounted);
  const coefficients = coefficientsOf(kernel, parts.slice(0, count), plain);
  coefficients.forEach((row, label) => row.set(plus(row, further[label])));
  const factors = [1, ...scaled(plain, -1), discount, ...scaled(discounted, -1)];
  const fitted = range(count).map((label) => {
    const rows = [label, count + label].flatMap((column) => [targets, ...errors].map((table) => table[column]));
    return sumOfRows(rows, factors);
  });
  const leftOut = probabilities.map((row, i) =>
    row.map((probability, label) => {
      const odds = gentlyMoved(probability, fitted[label][i] - discount * leanings[i][label]);
      return Math.log(odds + LEAST_FLOAT32) - calibration.offsets[label];
    }),
  );
  const bars = barsOf(logits.map((row) => scaled(row, calibration.sharpness)), labels);
  return { correction: { reach, calibration, coefficients, shares, discount, bars }, leftOut };
}

/**
 * In proportion to `probability + change`, with the corner at zero rounded so that order is kept below it.
 * @param {number} probability
 * @param {number} change
 */
export function moved(probability, change) {
  return probability + change + Math.hypot(probability + change, ROUNDING * change);
}

/**
 * One ridge's squared error under each discount.
 * @param {Matrix} errors [halves x labels, examples]
 */
function lossesOf(errors) {
  const count = errors.length / 2;
  const total = (/** @type {number} */ one, /** @type {number} */ other) =>
    sum(range(count).map((label) => dot(errors[one + label], errors[other + label])));
  const [plain, mixed, leaning] = [total(0, 0), total(0, count), total(count, count)];
  return DISCOUNTS.map((discount) => Math.max(plain + 2 * discount * mixed + discount ** 2 * leaning, LEAST));
}

/**
 * Each fit's share, [halves, ridges].
 * @param {number[][]} losses [ridges, discounts]
 * @param {number} optimism
 * @param {number} evidence
 */
function blend(losses, optimism, evidence) {
  const alone = losses.map((row) => row[DISCOUNTS.length - 1]);
  const allowed = Math.min((1 - Math.min(...alone) / alone[alone.length - 1]) / CLEAR_SKILL, 1);
  const fair = losses.map((row) => row.map((loss, i) => loss + allowed * optimism * (1 - DISCOUNTS[i]) ** 2));
  const least = Math.min(...fair.flat());
  const odds = fair.map((row) => row.map((loss, i) => (least / loss) ** (evidence / 2) * (i ? allowed : 1)));
  odds[odds.length - 1][0] += LEAST;
  const total = sum(odds.flat());
  return [odds.map((row) => sum(row) / total), odds.map((row) => dot(row, DISCOUNTS) / total)];
}

/**
 * How much lower the head's squared error is here than on new texts, for having been trained on these.
 * @param {Float64Array[]} probabilities
 * @param {import("../shard.js").Shard} shard
 * @param {number} variance
 */
function optimismOf(probabilities, shard, variance) {
  const [{ labels }, { held, rest }] = [shard, sidesOf(shard)];
  const errors = probabilities.map((row, i) => residual(row, labels[i])).map((row) => dot(row, row));
  const isShown = Math.min(held.length, rest.length) >= LEAST_HELD_OUT;
  const [error, shown] = [mean(errors), isShown ? Math.max(mean(at(errors, held)) - mean(at(errors, rest)), 0) : 0];
  const doubt = Math.max(1 - mean(probabilities.map((row) => dot(row, row))), 0);
  const skill = Math.max(1 - error / variance, 0);
  return shown + (Math.min(FEW / labels.length, 1) * ((skill ** 1.5 * doubt) / BY_HEART) ** 3) / Math.max(variance, 0.5) ** 2;
}

/**
 * A fit is a little off for every label. Added as it is, that would flatten a head that is right.
 * @param {number} probability
 * @param {number} change
 */
function gentlyMoved(probability, change) {
  const weight = probability + change * change;
  return moved(probability, (change * weight) / (weight + NOISE ** 2));
}

/**
 * How the probabilities of the labels in use differ from the person's own shares of them.
 * @param {Float64Array} probabilities
 * @param {Float64Array} shares
 */
function leaningOf(probabilities, shares) {
  const used = probabilities.map((probability, label) => (shares[label] ? probability : 0));
  return plus(used, shares, -sum(used));
}
