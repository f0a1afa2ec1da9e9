// Follows models/personal/kernel.py: kernel ridge regression over a person's texts, with leave-one-out errors.

import { eigenpairs, inverseFactor } from "../decompositions.js";
import { dot, gram, matrix, plus, product, range, scaled, sum, transposed } from "../matrices.js";
import { at } from "../shard.js";

/** @typedef {import("../matrices.js").Matrix} Matrix */
/**
 * The texts that a new one is compared with. `directions` [anchors, width] are their features, less the `centre`
 * [width], at unit length.
 * @typedef {{ centre: Float32Array, directions: Matrix }} Anchors
 */
/**
 * Fits under several `ridges` at once, from the kernel matrix's eigenpairs, `basis` [examples, parts] and `strengths`
 * [parts]. `toAnchors` [anchors, parts] turns a fit in that basis into coefficients, and `leverages`
 * [ridges, examples] are each example's pull on its own fit.
 * @typedef {{
 *   ridges: number[], basis: Matrix, strengths: Float64Array, toAnchors: Matrix, leverages: Float64Array[],
 * }} Kernel
 */

/** A mean of this many values is shrunk half of the way to zero. */
export const HALF_TRUST = 10;

const SHARPNESS = 2;
const JITTER = 1e-3;
const LEAST = 1e-6;

/**
 * @param {Matrix} features
 * @param {Float32Array} centre
 * @returns {Anchors}
 */
export function anchorsAt(features, centre) {
  const directions = matrix(features.length, centre.length);
  features.forEach((row, i) => {
    const away = plus(row, centre, -1);
    directions[i].set(scaled(away, 1 / (Math.sqrt(dot(away, away)) + LEAST)));
  });
  return { centre, directions };
}

/**
 * [texts, width] to [texts, anchors].
 * @param {Anchors} anchors
 * @param {Matrix} features
 */
export function cosinesTo({ centre, directions }, features) {
  return product(anchorsAt(features, centre).directions, directions);
}

/**
 * What `coefficients` [columns, anchors] give for a text with these cosines.
 * @param {Matrix} coefficients
 * @param {Float32Array} cosines
 */
export function fittedAt(coefficients, cosines) {
  return product([cosines.map(similarity)], coefficients)[0];
}

/**
 * @param {Matrix} cosines [examples, anchors], with the anchors spread `evenly` among the examples. It is overwritten.
 * @param {number[]} ridges
 * @returns {Kernel}
 */
export function kernelOf(cosines, ridges) {
  for (const row of cosines) for (let k = 0; k < row.length; k++) row[k] = similarity(row[k]);
  const { basis, strengths, toAnchors } = cosines.length === cosines[0].length ? exact(cosines) : nystroem(cosines);
  const leverages = ridges.map((ridge) => {
    const kept = strengths.map((strength) => strength / (strength + ridge));
    return Float64Array.from(basis, (row) => {
      let leverage = 0;
      for (let part = 0; part < kept.length; part++) leverage += kept[part] * row[part] * row[part];
      return leverage;
    });
  });
  return { ridges, basis, strengths, toAnchors, leverages };
}

/**
 * Fit `targets` [columns, examples] under every ridge.
 * @param {Kernel} kernel
 * @param {Matrix} targets
 * @returns {{ parts: Matrix, errors: Matrix[] }} The targets in the kernel's basis, [columns, parts], and each one
 *   less the fit to all the others, [ridges, columns, examples].
 */
export function regress({ ridges, basis, strengths, leverages }, targets) {
  const parts = product(targets, transposed(basis));
  const errors = ridges.map((ridge, which) => {
    const table = product(timesEach(parts, strengths.map((strength) => strength / (strength + ridge))), basis);
    const leverage = leverages[which];
    table.forEach((row, column) => {
      const target = targets[column];
      for (let i = 0; i < row.length; i++) row[i] = (target[i] - row[i]) / (1 - leverage[i]);
    });
    return table;
  });
  return { parts, errors };
}

/**
 * [columns, anchors] of a blend of the fits, in which each ridge has its share.
 * @param {Kernel} kernel
 * @param {Matrix} parts From `regress`.
 * @param {number[]} shares
 */
export function coefficientsOf({ ridges, strengths, toAnchors }, parts, shares) {
  const gains = strengths.map((strength) => sum(ridges.map((ridge, which) => shares[which] / (strength + ridge))));
  return product(timesEach(parts, gains), toAnchors);
}

/**
 * At most so many places, ending with the newest. Files are often sorted, so the newest alone mislead.
 * @param {number} size
 * @param {number} most
 */
export function evenly(size, most) {
  const count = Math.min(size, most);
  return range(count).map((i) => Math.floor(((i + 1) * size) / count) - 1);
}

/**
 * The kernel: 1 for an anchor's own text, and towards 0 for an unrelated one.
 * @param {number} cosine
 */
function similarity(cosine) {
  return Math.exp(SHARPNESS * (cosine - 1));
}

/** @param {Matrix} similarities */
function exact(similarities) {
  const { values, vectors } = eigenpairs(similarities);
  const basis = transposed(vectors);
  return { basis, strengths: values.map((value) => Math.max(value, LEAST)), toAnchors: basis };
}

/**
 * Nyström's approximation keeps every example, but bends only around the anchors.
 * @param {Matrix} similarities
 */
function nystroem(similarities) {
  const amongAnchors = at(similarities, evenly(similarities.length, similarities[0].length)).map((row) => row.slice());
  amongAnchors.forEach((row, i) => (row[i] += JITTER));
  const whiten = inverseFactor(amongAnchors);
  const whitened = product(similarities, whiten, { triangular: true });
  const { values, vectors } = eigenpairs(gram(transposed(whitened)));
  const strengths = values.map((value) => Math.max(value, JITTER));
  const turn = vectors.map((vector, part) => new Float32Array(scaled(vector, 1 / Math.sqrt(strengths[part]))));
  const toAnchors = timesEach(product(transposed(whiten), turn), strengths);
  return { basis: product(whitened, turn), strengths, toAnchors };
}

/**
 * The rows, with each column times its factor.
 * @param {Matrix} rows
 * @param {Float64Array} factors
 */
function timesEach(rows, factors) {
  const table = matrix(rows.length, factors.length);
  rows.forEach((row, i) => {
    for (let k = 0; k < factors.length; k++) table[i][k] = row[k] * factors[k];
  });
  return table;
}
