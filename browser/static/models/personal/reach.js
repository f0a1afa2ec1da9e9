// Follows models/personal/reach.py: how far a person's labels reach.

import { clip, largest, mean } from "../matrices.js";

/**
 * A text is wholly within reach when its mean cosine to so many nearest anchors is at least `level`. One that is far
 * short of that still gets the `least` share.
 * @typedef {{ neighbours: number, level: number, least: number }} Reach
 */

const SAME_TEXT = 0.98;
const FADE = 0.2;
const SLACK = 0.05;
// Until there are more than a few examples, they reach about as far as one topic does. Alike ones count for less.
const FIRST_LEVEL = 0.7;
const FEW = 3;
const ALIKE = 8;
/** Enough to break the ties of a head that knows nothing. */
const LEAST = 0.01;

/**
 * One that takes in nearly every text which is as like the anchors as they are like each other.
 * @param {Float32Array[]} amongAnchors Their cosines.
 * @returns {Reach}
 */
export function reachOf(amongAnchors) {
  const count = amongAnchors.length;
  const tenth = Math.floor(count / 10);
  const others = amongAnchors.map((row) => row.map((cosine) => (cosine < SAME_TEXT ? cosine : 0)));
  const near = Float64Array.from(others, (row) => nearness(row, 1 + tenth)).sort();
  const level = count > 1 ? near[tenth] - SLACK : FIRST_LEVEL;
  const few = FEW * (1 + ALIKE * Math.max(mean(near), 0) ** 2);
  return { neighbours: 1 + tenth, level: level + (FIRST_LEVEL - level) / (1 + (count / few) ** 6), least: LEAST };
}

/**
 * How much of a correction a text gets, from its cosines to the anchors.
 * @param {Reach} reach
 * @param {Float32Array} cosines
 */
export function shareWithin({ neighbours, level, least }, cosines) {
  return clip(1 - (level - nearness(cosines, neighbours)) / FADE, least, 1);
}

/**
 * @param {Float32Array} cosines
 * @param {number} neighbours
 */
function nearness(cosines, neighbours) {
  return neighbours === 1 ? largest(cosines) : mean(cosines.slice().sort().subarray(-neighbours));
}
