// Follows models/taste.py: a person's taste vector, a ridge fit to what the shared head gets wrong about them.

import { solve } from "./decompositions.js";
import { split } from "./head.js";
import { dot, gram, plus, sumOfRows, transposed } from "./matrices.js";
import { clearlyHurts } from "./metrics.js";
import { residual, softmax } from "./objective.js";

/** @typedef {import("./matrices.js").Matrix} Matrix */
/**
 * One example: its `projections` [labels, rank], and the `target` [labels] that a taste vector should explain.
 * @typedef {{ projections: Matrix, target: Float64Array }} Case
 */

const RIDGE = 1;
const LEAST_TO_JUDGE = 8;
const MOST_TO_JUDGE = 500;
/** A vector is dropped when it hurts by this many standard errors. */
const DOUBT = 2;

/**
 * @param {Matrix} outputs The head's, for each example.
 * @param {import("./objective.js").Labels[]} labels
 * @param {number} rank
 */
export function fitTaste(outputs, labels, rank) {
  const cases = casesOf(outputs, labels, rank, labels.length);
  const { vector, system } = ridgeFit(cases, rank);
  if (cases.length < LEAST_TO_JUDGE) return vector;
  // Each example is left out in turn, which ridge allows in closed form.
  const gains = cases.slice(-MOST_TO_JUDGE).map((each) => {
    const error = errorOf(each, vector);
    const own = gram(transposed(each.projections));
    const shift = solve(system.map((row, i) => plus(row, own[i], -1)), sumOfRows(each.projections, error));
    const leftOut = errorOf(each, plus(vector, shift, -1));
    return dot(each.target, each.target) - dot(leftOut, leftOut);
  });
  return clearlyHurts(gains, DOUBT) ? vector.fill(0) : vector;
}

/**
 * How easily a person laughs is the offsets' business, so what the first `known` examples show of it is taken out.
 * @param {Matrix} outputs
 * @param {import("./objective.js").Labels[]} labels
 * @param {number} rank
 * @param {number} known
 * @returns {Case[]}
 */
export function casesOf(outputs, labels, rank, known) {
  const parts = outputs.map((row) => split(row, rank));
  const residuals = parts.map(({ logits }, i) => residual(softmax(logits), labels[i]));
  const usual = sumOfRows(residuals, labels.map((_, i) => Number(i < known) / (known + 1)));
  return parts.map(({ projections }, i) => ({ projections, target: plus(residuals[i], usual, -1) }));
}

/**
 * The best `vector` [rank], and the `system` [rank, rank] that it solves.
 * @param {Case[]} cases
 * @param {number} rank
 */
export function ridgeFit(cases, rank) {
  const system = Array.from({ length: rank }, (_, i) => new Float64Array(rank).fill(RIDGE, i, i + 1));
  let wanted = new Float64Array(rank);
  for (const { projections, target } of cases) {
    const own = gram(transposed(projections));
    for (let i = 0; i < rank; i++) for (let k = 0; k < rank; k++) system[i][k] += own[i][k];
    wanted = plus(wanted, sumOfRows(projections, target));
  }
  return { vector: solve(system, wanted), system };
}

/**
 * @param {Case} example
 * @param {Float64Array} vector
 */
export function errorOf({ projections, target }, vector) {
  return target.map((value, label) => value - dot(projections[label], vector));
}

/**
 * A text's logits for a person with this taste vector, which is empty in a run without taste.
 * @param {Float32Array} outputs
 * @param {Float64Array} vector
 */
export function withTaste(outputs, vector) {
  const { logits, projections } = split(outputs, vector.length);
  const own = new Float64Array(logits);
  // Near even odds, a change in probability is a change in logits divided by the number of labels.
  projections.forEach((row, label) => (own[label] += dot(row, vector) * own.length));
  return own;
}
