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

/**
 * A symmetric matrix's eigenvalues, in no order, and its unit eigenvectors as rows.
 * @param {Vector[]} symmetric
 */
export function eigenpairs(symmetric) {
  const rows = symmetric.map((row) => new Float64Array(row));
  const negligible = Number.EPSILON * Math.sqrt(rows.reduce((all, row) => all + dotWithin(row, row, 0, row.length), 0));
  const { diagonal, beside, vectors } = tridiagonal(rows, negligible);
  for (let last = rows.length - 1; last > 0; ) {
    let first = last;
    while (first > 0 && Math.abs(beside[first - 1]) > negligible) first--;
    if (first === last) last--;
    else shiftedStep(diagonal, beside, vectors, first, last);
  }
  return { values: diagonal, vectors };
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
 * Householder's reduction, which overwrites the rows. In the basis `vectors`, the matrix has only its `diagonal`
 * and the entries `beside` that.
 * @param {Float64Array[]} rows
 * @param {number} negligible
 */
function tridiagonal(rows, negligible) {
  const size = rows.length;
  const beside = new Float64Array(size);
  const pushed = new Float64Array(size);
  const reflected = [];
  for (let from = 1; from < size; from++) {
    // The rest of the row becomes the normal of the mirror that clears it, at a squared length of two.
    const normal = rows[from - 1];
    const length = Math.sqrt(dotWithin(normal, normal, from, size));
    if (length <= negligible) continue;
    beside[from - 1] = normal[from] < 0 ? length : -length;
    normal[from] -= beside[from - 1];
    const scale = 1 / Math.sqrt(length * Math.abs(normal[from]));
    for (let i = from; i < size; i++) normal[i] *= scale;
    for (let i = from; i < size; i++) pushed[i] = dotWithin(rows[i], normal, from, size);
    addWithin(pushed, normal, -dotWithin(pushed, normal, from, size) / 2, from, size);
    for (let i = from; i < size; i++) {
      const row = rows[i], along = normal[i], across = pushed[i];
      for (let k = from; k < size; k++) row[k] -= along * pushed[k] + across * normal[k];
    }
    reflected.push(from);
  }
  const vectors = identity(size);
  for (const from of reflected.reverse()) {
    const normal = rows[from - 1];
    for (const row of vectors.slice(from)) addWithin(row, normal, -dotWithin(row, normal, from, size), from, size);
  }
  return { diagonal: Float64Array.from(rows, (row, i) => row[i]), beside, vectors };
}

/**
 * One implicit QR step with Wilkinson's shift, on the block from `first` to `last`.
 * @param {Float64Array} diagonal
 * @param {Float64Array} beside
 * @param {Float64Array[]} vectors
 * @param {number} first
 * @param {number} last
 */
function shiftedStep(diagonal, beside, vectors, first, last) {
  const gap = (diagonal[last - 1] - diagonal[last]) / 2;
  const radius = Math.hypot(gap, beside[last - 1]);
  const shift = diagonal[last] - beside[last - 1] ** 2 / (gap < 0 ? gap - radius : gap + radius);
  let lead = diagonal[first] - shift;
  let bulge = beside[first];
  for (let i = first; i < last; i++) {
    const length = Math.hypot(lead, bulge);
    const cos = length ? lead / length : 1, sin = length ? bulge / length : 0;
    if (i > first) beside[i - 1] = length;
    const difference = diagonal[i + 1] - diagonal[i];
    const passed = sin * (sin * difference + 2 * cos * beside[i]);
    diagonal[i] += passed;
    diagonal[i + 1] -= passed;
    lead = beside[i] = cos * sin * difference + (cos * cos - sin * sin) * beside[i];
    if (i + 1 < last) {
      bulge = sin * beside[i + 1];
      beside[i + 1] *= cos;
    }
    rotate(vectors[i], vectors[i + 1], cos, sin);
  }
}

/**
 * @param {Float64Array} one
 * @param {Float64Array} other
 * @param {number} cos
 * @param {number} sin
 */
function rotate(one, other, cos, sin) {
  for (let k = 0; k < one.length; k++) {
    const x = one[k], y = other[k];
    one[k] = cos * x + sin * y;
    other[k] = cos * y - sin * x;
  }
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
