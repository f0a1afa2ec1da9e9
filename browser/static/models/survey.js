// Follows models/survey.py: what a device says of its examples in a survey, and what all devices get back.

import { EdgewitError } from "../protocol/errors.js";
import { checked, unpack } from "../protocol/tensors.js";
import { dot, rowsOf, sum, sumOfRows } from "./matrices.js";
import { labelCounts } from "./shard.js";

/** @typedef {import("./head.js").Head} Head */
/**
 * `means` [labels x width] has each label's mean features, and `shares` [labels] its share of the examples.
 * `power` is the mean square of a feature.
 * @typedef {{ means: Float32Array | Float64Array, shares: Float32Array | Float64Array, power: number }} LabelMeans
 */

// A text is familiar when its cosine to some label's mean reaches this share of the usual one, less the slack.
const FAMILIAR_SHARE = 0.7;
const FAMILIAR_SLACK = 0.1;

/**
 * @param {import("./shard.js").Shard} shard With at least one example.
 * @param {Head} head
 * @returns {LabelMeans}
 */
export function meansOf({ features, labels }, head) {
  const counts = labelCounts(labels, head.labels.length);
  const means = new Float64Array(counts.length * head.width);
  counts.forEach((count, label) => {
    const own = features.filter((_, place) => labels[place] === label);
    if (count) means.set(sumOfRows(own).map((total) => total / count), label * head.width);
  });
  const power = sum(features.map((row) => dot(row, row))) / (labels.length * head.width);
  return { means, shares: counts.map((count) => count / labels.length), power };
}

/**
 * @param {LabelMeans} means
 * @param {Head} head
 */
export function tensorsOf({ means, shares, power }, head) {
  const shapes = shapesFor(head);
  return {
    means: { shape: shapes.means, data: new Float32Array(means) },
    shares: { shape: shapes.shares, data: new Float32Array(shares) },
    power: { shape: shapes.power, data: Float32Array.of(power) },
  };
}

/**
 * Read what the other side sent, and refuse it unless it is sane and fits the head.
 * @param {import("../protocol/tensors.js").Tensors<import("../protocol/tensors.js").TypedArray>} tensors
 * @param {Head} head
 * @returns {LabelMeans}
 */
export function readMeans(tensors, head) {
  const found = checked(tensors, shapesFor(head));
  const [shares, power] = [found.shares.data, found.power.data[0]];
  if (shares.some((share) => share < 0) || Math.abs(sum(shares) - 1) > 1e-3 || power < 0) {
    throw new EdgewitError("its shares must add up to one, and neither they nor its power be negative");
  }
  return { means: found.means.data, shares, power };
}

/** @type {(bytes: Uint8Array, head: Head) => LabelMeans} */
export const parseMeans = (bytes, head) => readMeans(unpack(bytes), head);

/**
 * The mean of all the examples' features.
 * @param {LabelMeans} means
 */
export function centreOf({ means, shares }) {
  return new Float32Array(sumOfRows(rowsOf(means, shares.length), shares));
}

/**
 * Whether a text is like the examples of some label.
 * @param {LabelMeans} means
 * @param {Float32Array} features
 */
export function isFamiliar({ means, shares, power }, features) {
  const usualLength = Math.sqrt(Math.max(power, 1e-9) * features.length);
  const ownLength = Math.sqrt(dot(features, features));
  return rowsOf(means, shares.length).some((mean, label) => {
    if (!shares[label]) return false;
    const length = Math.max(Math.sqrt(dot(mean, mean)), 1e-9);
    // The mean of a handful of examples lies close to them all, and would promise too much of the next.
    const usual = Math.min(length / usualLength, 0.8);
    return dot(features, mean) / length >= (FAMILIAR_SHARE * usual - FAMILIAR_SLACK) * ownLength;
  });
}

/** @param {Head} head */
function shapesFor({ labels, width }) {
  return { means: [labels.length, width], shares: [labels.length], power: [1] };
}
