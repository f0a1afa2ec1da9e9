// What models/ takes from numpy.linalg, in float64. The methods are in Golub and Van Loan's Matrix Computations.

import { matrix, range } from "./matrices.js";

/** @typedef {import("./matrices.js").Vector} Vector */

/**
 * The x for which `system @ x` is `wanted`, where the system is positive definite.
 * @param {Vector[]} system
 * @param {Vector} wanted
 */
export function solve(system, wanted) {
  const lower = cholesky(system);
  const x = Float64Array.from(wanted);
  lower.forEach((row, i) => (x[i] = (x[i] - dotWithin(row, x, 0, i)) / row[i]));
  for (let i = x.length - 1; i >= 0; i--) {
    x[i] /= lower[i][i];
    addWithin(x, lower[i], -x[i], 0, i);
  }
  return x;
}

/**
 * The inverse of a positive definite matrix's Cholesky factor. It is lower triangular too.
 * @param {Vector[]} system
 */
export function inverseFactor(system) {
  const size = system.length;
  const inverse = identity(size);
  const rounded = matrix(size, size);
  cholesky(system).forEach((row, i) => {
    for (let k = 0; k < i; k++) addWithin(inverse[i], inverse[k], -row[k], 0, k + 1);
    for (let k = 0; k <= i; k++) inverse[i][k] /= row[i];
    rounded[i].set(inverse[i]);
  });
  return rounded;
}

/** @param {Vector[]} system */
function cholesky(system) {
  const lower = system.map((row) => new Float64Array(row));
  lower.forEach((row, i) => {
    for (let j = 0; j < i; j++) row[j] = (row[j] - dotWithin(row, lower[j], 0, j)) / lower[j][j];
    const pivot = row[i] - dotWithin(row, row, 0, i);
    if (!(pivot > 0)) throw new RangeError("The matrix is not positive definite.");
    row[i] = Math.sqrt(pivot);
  });
  return lower;
}

/**
 * @param {Float64Array} one
 * @param {Float64Array} other
 * @param {number} from
 * @param {number} to
 */
function dotWithin(one, other, from, to) {
  let total = 0;
  for (let k = from; k < to; k++) total += one[k] * other[k];
  return total;
}

/**
 * @param {Float64Array} total
 * @param {Float64Array} values
 * @param {number} factor
 * @param {number} from
 * @param {number} to
 */
function addWithin(total, values, factor, from, to) {
  for (let k = from; k < to; k++) total[k] += factor * values[k];
}

/** @param {number} size */
function identity(size) {
  return range(size).map((i) => new Float64Array(size).fill(1, i, i + 1));
}
