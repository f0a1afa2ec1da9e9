// Follows models/personal/anchors.py: the texts of a person's own that a new one is compared with.

import { dot, matrix, product, range } from "../matrices.js";
import { indexOf, wordCosines, wordsOf } from "./words.js";

/** @import { Matrix, Vector } from "../matrices.js" */
/**
 * @typedef {{ centre: Vector, scales: Vector }} Metric Features count less the centre, and times the scales.
 * @typedef {{ directions: Matrix, words: import("./words.js").Words[] }} Compared Some texts, as they are compared.
 * @typedef {{ directions: Matrix, byWord: import("./words.js").WordIndex }} Anchors
 */

const LEAST = 1e-6;

/**
 * @param {Metric} metric
 * @param {Matrix} features
 * @param {string[]} [texts] Without them, no text has any words.
 * @returns {Compared}
 */
export function compared({ centre, scales }, features, texts) {
  const directions = matrix(features.length, centre.length);
  directions.forEach((row, i) => {
    for (let k = 0; k < row.length; k++) row[k] = (features[i][k] - centre[k]) * scales[k];
    const length = Math.sqrt(dot(row, row)) + LEAST;
    for (let k = 0; k < row.length; k++) row[k] /= length;
  });
  return { directions, words: features.map((_, i) => wordsOf(texts?.[i] ?? "")) };
}

/**
 * They have rows of their own, so that storing them does not store all the others.
 * @type {(texts: Compared, places: number[]) => Anchors}
 */
export const anchorsAt = ({ directions, words }, places) => ({
  directions: places.map((place) => directions[place].slice()),
  byWord: indexOf(places.map((place) => words[place])),
});

/**
 * By features and by words, each [texts, anchors].
 * @type {(anchors: Anchors, texts: Compared) => Matrix[]}
 */
export const cosinesTo = (anchors, { directions, words }) => [
  product(directions, anchors.directions),
  words.map((each) => wordCosines(anchors.byWord, anchors.directions.length, each)),
];

/**
 * At most so many places, ending with the newest. Files are often sorted, so the newest alone mislead.
 * @param {number} size
 * @param {number} most
 */
export function evenly(size, most) {
  const count = Math.min(size, most);
  return range(count).map((i) => Math.floor(((i + 1) * size) / count) - 1);
}
