// Follows models/shard.py: one device's examples, as the mathematics sees them.

import { stableHash } from "../protocol/seeds.js";
import { range } from "./matrices.js";

/**
 * Examples, oldest first. Each has its features, a label's index and a side, and perhaps its text.
 * @typedef {{ device: string, features: Float32Array[], labels: number[], validation: boolean[], texts?: string[] }} Shard
 */

const VALIDATION_PERCENT = 10n;

/** With fewer held-out examples, any choice made on them would be noise. */
export const MIN_VALIDATION = 50;

/**
 * A text's side follows from the text alone, so it never changes and is the same on every device.
 * @param {string} text
 */
export function isValidation(text) {
  return stableHash("side", text) % 100n < VALIDATION_PERCENT;
}

/**
 * @param {Shard} shard
 * @param {number[]} places
 * @returns {Shard}
 */
export function pick({ device, features, labels, validation, texts }, places) {
  const picked = { features: at(features, places), labels: at(labels, places), validation: at(validation, places) };
  return { device, ...picked, texts: texts && at(texts, places) };
}

/**
 * @template Item
 * @param {Item[]} items
 * @param {number[]} places
 */
export function at(items, places) {
  return places.map((place) => items[place]);
}

/**
 * The places that are `held` out, and the `rest`. A device that would have nothing to train on holds none out.
 * @param {Shard} shard
 */
export function sidesOf({ validation }) {
  const places = range(validation.length);
  const rest = places.filter((place) => !validation[place]);
  return rest.length ? { held: places.filter((place) => validation[place]), rest } : { held: [], rest: places };
}

/**
 * @param {Shard} shard
 * @param {{ hold_out: boolean }} settings
 */
export function trainedOn(shard, settings) {
  return settings.hold_out ? pick(shard, sidesOf(shard).rest) : shard;
}

/**
 * How often each of so many labels occurs.
 * @param {number[]} labels
 * @param {number} count
 */
export function labelCounts(labels, count) {
  const counts = new Float64Array(count);
  for (const label of labels) counts[label]++;
  return counts;
}
