// Follows models/survey.py: what a device says of its examples in a survey, and what all devices get back.

import { EdgewitError } from "../protocol/errors.js";
import { checked, unpack } from "../protocol/tensors.js";
import { blocksOf } from "./head.js";
import { clip, dot, mean, rowsOf, scaled, sum, sumOfRows } from "./matrices.js";
import { groupCount, groupsOf } from "./objective.js";
import { labelCounts } from "./shard.js";

/** @typedef {import("./head.js").Head} Head */
/** @typedef {import("./matrices.js").Vector} Vector */
/**
 * `means` [labels x width] has each label's mean features, and `shares` [labels] its share of the examples.
 * `power` [blocks] has the mean square of a feature in each block. A fleet's say of about how many `examples` they are.
 * @typedef {{ means: Float32Array | Float64Array, shares: Float32Array | Float64Array,
 *   power: Vector, examples?: number }} LabelMeans
 */

// The mean of a handful of examples lies close to them all, and would promise too much of the next.
const [TIGHTEST, SLACK] = [0.77, 0.02];
const LEAST_VARIANCE = 0.02;

/**
 * @param {import("./shard.js").Shard} shard With at least one example.
 * @param {Head} head
 * @returns {LabelMeans}
 */
export function meansOf({ features, labels }, head) {
  const counts = labelCounts(labels, groupCount(head));
  const means = new Float64Array(counts.length * head.width);
  features.forEach((row, place) => {
    for (const [group, share] of groupsOf(labels[place])) {
      row.forEach((value, column) => (means[group * head.width + column] += (share * value) / counts[group]));
    }
  });
  const squares = features.map((row) => rowsOf(row, blocksOf(head)).map((block) => dot(block, block) / block.length));
  const power = scaled(sumOfRows(squares), 1 / labels.length);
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
    power: { shape: shapes.power, data: new Float32Array(power) },
  };
}

/**
 * Read what the other side sent, and refuse it unless it is sane and fits the head.
 * @param {import("../protocol/tensors.js").Tensors<import("../protocol/tensors.js").TypedArray>} tensors
 * @param {Head} head
 * @returns {LabelMeans}
 */
export function readMeans(tensors, head) {
  const { examples, ...others } = tensors, found = checked(others, shapesFor(head));
  const [shares, power] = [found.shares.data, found.power.data];
  if (shares.some((share) => share < 0) || Math.abs(sum(shares) - 1) > 1e-3 || power.some((each) => each < 0)) {
    throw new EdgewitError("its shares must add up to one, and neither they nor its power be negative");
  }
  return { means: found.means.data, shares, power, examples: clip(Number(examples?.data[0]) || 0, 0, 1e12) };
}

/** @type {(bytes: Uint8Array, head: Head) => LabelMeans} */
export const parseMeans = (bytes, head) => readMeans(unpack(bytes), head);

/**
 * The means, if they are of the head's shape. Others would spoil a sum, and so show whether any text takes part.
 * @type {(head: Head, means: LabelMeans | null) => LabelMeans | null}
 */
export const meansFor = (head, means) =>
  means?.shares.length === groupCount(head) && means.means.length === groupCount(head) * head.width ? means : null;

/**
 * The mean of all the examples' features.
 * @param {LabelMeans} means
 */
export function centreOf({ means, shares }) {
  return new Float32Array(sumOfRows(rowsOf(means, shares.length), shares));
}

/**
 * The mean square of a feature, once each is multiplied by its scale.
 * @type {(means: LabelMeans, scales: Vector) => number}
 */
export function scaledPower({ power }, scales) {
  const powers = Array.from(typeof power === "number" ? [power] : power); // an earlier release stored a number
  return mean(powers.map((each, block) => each * scales[(block * scales.length) / powers.length] ** 2));
}

/**
 * Such a feature's variance about the centre.
 * @type {(means: LabelMeans, scales: Vector) => number}
 */
export function varianceOf(means, scales) {
  const [power, centre] = [scaledPower(means, scales), centreOf(means).map((value, at) => value * scales[at])];
  return Math.max(power - dot(centre, centre) / centre.length, LEAST_VARIANCE * power, 1e-9);
}

/**
 * Whether a text is as near to some label's mean as two texts of that label are to each other.
 * @param {LabelMeans} fleet
 * @param {Vector} scales [width]
 * @param {Float32Array} features
 */
export function isFamiliar(fleet, scales, features) {
  const usualLength = Math.sqrt(Math.max(scaledPower(fleet, scales), 1e-9) * features.length);
  const text = features.map((value, at) => value * scales[at]), ownLength = Math.sqrt(dot(text, text));
  return rowsOf(fleet.means, fleet.shares.length).some((row, label) => {
    if (!fleet.shares[label]) return false;
    const own = row.map((value, at) => value * scales[at]), length = Math.max(Math.sqrt(dot(own, own)), 1e-9);
    return dot(text, own) / length >= (Math.min(length / usualLength, TIGHTEST) ** 2 - SLACK) * ownLength;
  });
}

/** @param {Head} head */
function shapesFor(head) {
  return { means: [groupCount(head), head.width], shares: [groupCount(head)], power: [blocksOf(head)] };
}
