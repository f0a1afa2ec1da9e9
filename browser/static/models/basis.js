// Follows models/basis.py: a device fits its taste to half of its examples, and steps the basis with the others.

import { generator } from "../protocol/seeds.js";
import { outputsOfMany } from "./head.js";
import { product, transposed } from "./matrices.js";
import { pick } from "./shard.js";
import { casesOf, errorOf, ridgeFit } from "./taste.js";

/** A device with more draws this many afresh each round. */
export const MAX_EXAMPLES = 256;

/**
 * The device's step on the basis, [width, labels, rank].
 * @param {import("./head.js").Head} head
 * @param {import("./shard.js").Shard} shard
 * @param {{ seed: number, taste_learning_rate: number }} settings
 * @param {number} round
 */
export function basisDelta(head, shard, settings, round) {
  const { shape, data: basis } = head.tensors.basis;
  const data = new Float32Array(basis.length);
  const order = generator("halves", settings.seed, round, shard.device).permutation(shard.labels.length);
  if (!order.length) return { shape, data };
  const { features, labels } = pick(shard, order.slice(0, MAX_EXAMPLES));
  const half = Math.floor(labels.length / 2);
  const cases = casesOf(outputsOfMany(head, features), labels, head.rank, half);
  const { vector } = ridgeFit(cases.slice(0, half), head.rank);
  const errors = cases.slice(half).map((each) => errorOf(each, vector));
  const rate = settings.taste_learning_rate / errors.length;
  let filled = 0;
  for (const directions of product(transposed(features.slice(half)), transposed(errors))) {
    for (const direction of directions) for (const part of vector) data[filled++] = rate * direction * part;
  }
  return { shape, data };
}
