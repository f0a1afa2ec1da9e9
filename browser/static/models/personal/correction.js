// Follows models/personal/correction.py: kernel ridge regression to what is missing from a person's probabilities.

import { inverseFactor } from "../decompositions.js";
import { dot, gram, mean, plus, product, range, scaled, sum, transposed } from "../matrices.js";
import { at } from "../shard.js";
import { anchorsAt, compared, cosinesTo, evenly } from "./anchors.js";

/** @import { Matrix, Vector } from "../matrices.js" */
/** @import { Anchors, Compared, Metric } from "./anchors.js" */
/**
 * @typedef {{ sharpness: number, wordShare: number }} Kernel
 * @typedef {{ sharpness: number, trust: number, words?: number }} Prior With a trust of 1 a close fit is expected, and with 0
 *   a loose one. The words' shares are multiplied by `words`.
 * @typedef {{ anchors: Anchors, kernel: Kernel, coefficients: Matrix, constant: number[] }} Correction
 *   Its coefficients are [labels, anchors].
 * @typedef {{ features: Matrix, texts?: string[], targets: Vector[] }} Problem Its targets are [examples, labels].
 * @typedef {{
 *   places: number[], metric: Metric, anchors: Anchors, kernel: Kernel, ridge: number, constant: number, factor: Matrix,
 * }} Trial How to fit, as chosen on the examples at some places. The factor is of the inverse of their kernel matrix.
 * @typedef {{ coefficients: Matrix, errors: Float64Array[] }} Solution With each example's error if it were left out.
 */

const [WORD_SHARES, RIDGES] = [[0.03, 0.7], [0.03, 0.25, 1.5, 10, 100]];
const [TRIED, CLEARLY] = [256, 0.98];
const [TRUSTING, NOISY] = [1.8, 10];
const [CONSTANT, ALIKE] = [0.5, 0.1];
const JITTER = 1e-3;
const ROUNDING = 0.2;
const LEAST_LOSS = 1e-3;

/**
 * It is 1 between a text and itself, and 0 between unrelated ones, before any `constant` is added.
 * @param {Kernel} kernel
 * @param {Matrix[]} cosines By features and by words.
 */
export function similarities({ sharpness, wordShare }, [byFeatures, byWords], constant = 0) {
  const factor = (1 - wordShare) / Math.expm1(sharpness);
  return byFeatures.map((row, i) =>
    row.map((cosine, k) => factor * Math.expm1(sharpness * cosine) + wordShare * byWords[i][k] + constant),
  );
}

/**
 * What it adds to each text's probabilities.
 * @type {(correction: Correction, texts: Compared) => Float64Array[]}
 */
export const changes = ({ anchors, kernel, coefficients, constant }, texts) =>
  product(similarities(kernel, cosinesTo(anchors, texts)), coefficients).map((row) => plus(row, constant));

/**
 * The error that each of a trial's examples would have if it were left out.
 * @type {(trial: Trial, targets: Vector[]) => Float64Array[]}
 */
export const errorsOf = ({ factor, places }, targets) => solved(factor, at(targets, places)).errors;

/**
 * The trial with the first of the `metrics`, unless another gives clearly smaller errors.
 * @type {(problem: Problem, metrics: Metric[], prior: Prior, mostAnchors: number) => Trial}
 */
export function bestTrial({ features, texts, targets }, metrics, prior, mostAnchors) {
  const places = evenly(targets.length, Math.min(TRIED, mostAnchors));
  const trials = metrics.map((metric) => {
    const seen = compared(metric, at(features, places), texts && at(texts, places));
    const anchors = anchorsAt(seen, range(places.length)), cosines = cosinesTo(anchors, seen);
    const breadth = CONSTANT / (1 + (Math.max(mean(cosines[0].map(mean)), 0) / ALIKE) ** 3);
    const { kernel, ridge } = chosen(cosines, at(targets, places), prior, breadth), constant = breadth * ridge;
    return { places, metric, anchors, kernel, ridge, constant, factor: inverted(similarities(kernel, cosines, constant), ridge) };
  });
  const losses = trials.map((trial, i) => sum(errorsOf(trial, targets).map((row) => dot(row, row))) * (i ? 1 : CLEARLY));
  return trials[losses.indexOf(Math.min(...losses))];
}

/**
 * The correction, and the change that each example would get from all the others.
 * @type {(problem: Problem, trial: Trial, mostAnchors: number) => { correction: Correction, leftOut: Float64Array[] }}
 */
export function fitCorrection({ features, texts, targets }, trial, mostAnchors) {
  const { kernel, ridge } = trial;
  const fitted = (/** @type {Anchors} */ anchors, /** @type {Solution} */ { coefficients, errors }) => ({
    correction: { anchors, kernel, coefficients, constant: coefficients.map((row) => trial.constant * sum(row)) },
    leftOut: targets.map((row, i) => plus(row, errors[i], -1)),
  });
  if (targets.length === trial.places.length) return fitted(trial.anchors, solved(trial.factor, targets));
  const seen = compared(trial.metric, features, texts), places = anchorPlaces(targets, mostAnchors), anchors = anchorsAt(seen, places);
  const table = similarities(kernel, cosinesTo(anchors, seen), trial.constant);
  return fitted(anchors, targets.length === places.length ? solved(inverted(table, ridge), targets) : solvedAround(table, places, ridge, targets));
}

/**
 * Half are the examples with the most to correct, so that a rare name is not lost among many.
 * @param {Vector[]} targets
 * @param {number} most
 */
function anchorPlaces(targets, most) {
  const rising = (/** @type {number} */ one, /** @type {number} */ other) => one - other;
  const sizes = targets.map((row) => dot(row, row)), order = range(targets.length).sort((one, other) => sizes[other] - sizes[one]);
  const [worst, others] = [order.slice(0, most >> 1), order.slice(most >> 1).sort(rising)];
  return [...worst, ...at(others, evenly(others.length, most - worst.length))].sort(rising);
}

/**
 * The words' share and the ridge: means of the candidates, by how likely their left-out errors are.
 * @param {Matrix[]} cosines
 * @param {Vector[]} targets
 * @param {Prior} prior
 * @param {number} breadth
 */
function chosen(cosines, targets, { sharpness, trust, words = 1 }, breadth) {
  const shares = cosines[1].some((row) => row.some(Boolean)) ? WORD_SHARES.map((share) => words * share) : [0];
  const candidates = shares.flatMap((wordShare) => RIDGES.map((ridge) => ({ wordShare, ridge })));
  const losses = candidates.map(({ wordShare, ridge }) => {
    const { errors } = solved(inverted(similarities({ sharpness, wordShare }, cosines, breadth * ridge), ridge), targets);
    return mean(errors.map((row) => dot(row, row))) + LEAST_LOSS;
  });
  const least = Math.min(...losses), power = Math.min((least * targets.length) / NOISY - TRUSTING * trust, 1);
  const odds = candidates.map(({ wordShare, ridge }, i) => (least / losses[i]) ** (targets.length / 2) * ridge ** power * (1 - wordShare));
  const meanOf = (/** @type {number[]} */ values) => dot(odds, values) / sum(odds);
  const kernel = { sharpness, wordShare: meanOf(candidates.map(({ wordShare }) => wordShare)) };
  return { kernel, ridge: Math.exp(meanOf(candidates.map(({ ridge }) => Math.log(ridge)))) };
}

/**
 * The triangular factor of the inverse of a square matrix, with a value added to its diagonal.
 * @type {(square: Matrix, value: number) => Matrix}
 */
const inverted = (square, value) => inverseFactor(square.map((row, i) => Float64Array.from(row, (each, k) => each + (i === k ? value : 0))));

/** @type {(factor: Matrix, targets: Vector[]) => Solution} */
function solved(factor, targets) {
  const columns = transposed(factor);
  const coefficients = product(product(transposed(targets), factor, { triangular: true }), columns);
  return { coefficients, errors: transposed(coefficients).map((row, i) => scaled(row, 1 / dot(columns[i], columns[i]))) };
}

/**
 * From the kernel [examples, anchors], by the Nyström approximation.
 * @type {(table: Matrix, anchors: number[], ridge: number, targets: Vector[]) => Solution}
 */
function solvedAround(table, anchors, ridge, targets) {
  const whiten = inverted(at(table, anchors), JITTER);
  const whitened = product(table, whiten, { triangular: true });
  const factor = inverted(gram(transposed(whitened)), ridge);
  const basis = product(whitened, factor, { triangular: true });
  const parts = product(transposed(targets), transposed(basis)), fitted = product(basis, parts);
  return {
    coefficients: product(product(parts, transposed(factor)), transposed(whiten)),
    errors: targets.map((row, i) => scaled(plus(row, fitted[i], -1), 1 / (1 - dot(basis[i], basis[i])))),
  };
}

/**
 * Odds in proportion to `probabilities + change`, rounded off at zero so that their order is kept.
 * @type {(probabilities: Vector, change: Vector) => Float64Array}
 */
export const moved = (probabilities, change) =>
  plus(probabilities, change).map((total, label) => total + Math.hypot(total, ROUNDING * change[label]) + 1e-30);
