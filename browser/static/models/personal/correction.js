// Follows models/personal/correction.py: kernel ridge regression to what is missing from a person's probabilities.

import { inverseFactor } from "../decompositions.js";
import { dot, gram, mean, plus, product, range, scaled, sum, transposed } from "../matrices.js";
import { at } from "../shard.js";
import { anchorsAt, cosinesTo, evenly } from "./anchors.js";

/** @import { Matrix, Vector } from "../matrices.js" */
/** @import { Anchors, Compared } from "./anchors.js" */
/**
 * @typedef {{ sharpness: number, wordShare: number }} Kernel
 * @typedef {{ sharpness: number, trust: number }} Prior With a trust of 1 a close fit is expected, and with 0 a loose one.
 * @typedef {{ anchors: Anchors, kernel: Kernel, coefficients: Matrix, constant: number[] }} Correction
 *   Its coefficients are [labels, anchors].
 * @typedef {{ coefficients: Matrix, errors: Float64Array[] }} Solution With each example's error if it were left out.
 */

const [WORD_SHARES, RIDGES] = [[0.1, 0.7], [0.05, 0.25, 1.5, 10, 100]];
const TRIED = 256;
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
 * The correction, and the change that each example would get from all the others.
 * @param {Compared} texts
 * @param {Vector[]} targets [examples, labels]
 * @param {Prior} prior
 * @param {number} mostAnchors
 * @returns {{ correction: Correction, leftOut: Float64Array[] }}
 */
export function fitCorrection(texts, targets, prior, mostAnchors) {
  const [size, tried] = [targets.length, evenly(targets.length, Math.min(TRIED, mostAnchors))];
  const cosines = cosinesTo(anchorsAt(texts, tried), { directions: at(texts.directions, tried), words: at(texts.words, tried) });
  const breadth = CONSTANT / (1 + (Math.max(mean(cosines[0].map(mean)), 0) / ALIKE) ** 3);
  const { kernel, ridge } = chosen(cosines, at(targets, tried), prior, breadth);
  const places = anchorPlaces(targets, mostAnchors), anchors = anchorsAt(texts, places);
  const table = similarities(kernel, size > tried.length ? cosinesTo(anchors, texts) : cosines, breadth * ridge);
  const { coefficients, errors } = size === places.length ? solved(table, ridge, targets) : solvedAround(table, places, ridge, targets);
  const constant = coefficients.map((row) => breadth * ridge * sum(row));
  return { correction: { anchors, kernel, coefficients, constant }, leftOut: targets.map((row, i) => plus(row, errors[i], -1)) };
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
function chosen(cosines, targets, { sharpness, trust }, breadth) {
  const shares = cosines[1].some((row) => row.some(Boolean)) ? WORD_SHARES : [0];
  const candidates = shares.flatMap((wordShare) => RIDGES.map((ridge) => ({ wordShare, ridge })));
  const losses = candidates.map(({ wordShare, ridge }) => {
    const { errors } = solved(similarities({ sharpness, wordShare }, cosines, breadth * ridge), ridge, targets);
    return mean(errors.map((row) => dot(row, row))) + LEAST_LOSS;
  });
  const least = Math.min(...losses), power = Math.min((least * targets.length) / NOISY - TRUSTING * trust, 1);
  const odds = candidates.map(({ wordShare, ridge }, i) => (least / losses[i]) ** (targets.length / 2) * ridge ** power * (1 - wordShare));
  const meanOf = (/** @type {number[]} */ values) => dot(odds, values) / sum(odds);
  const kernel = { sharpness, wordShare: meanOf(candidates.map(({ wordShare }) => wordShare)) };
  return { kernel, ridge: Math.exp(meanOf(candidates.map(({ ridge }) => Math.log(ridge)))) };
}

/** @type {(square: Matrix, value: number) => Float64Array[]} */
const withDiagonal = (square, value) => square.map((row, i) => Float64Array.from(row, (each, k) => each + (i === k ? value : 0)));

/** @type {(among: Matrix, ridge: number, targets: Vector[]) => Solution} */
function solved(among, ridge, targets) {
  const factor = inverseFactor(withDiagonal(among, ridge)), columns = transposed(factor);
  const coefficients = product(product(transposed(targets), factor, { triangular: true }), columns);
  return { coefficients, errors: transposed(coefficients).map((row, i) => scaled(row, 1 / dot(columns[i], columns[i]))) };
}

/**
 * From the kernel [examples, anchors], by the Nyström approximation.
 * @type {(table: Matrix, anchors: number[], ridge: number, targets: Vector[]) => Solution}
 */
function solvedAround(table, anchors, ridge, targets) {
  const whiten = inverseFactor(withDiagonal(at(table, anchors), JITTER));
  const whitened = product(table, whiten, { triangular: true });
  const factor = inverseFactor(withDiagonal(gram(transposed(whitened)), ridge));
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
