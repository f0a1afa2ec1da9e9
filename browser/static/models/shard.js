// Follows models/shard.py: one device's examples, as the mathematics sees them.

import { stableHash } from "../protocol/seeds.js";
import { range } from "./matrices.js";
import { groupsOf, UNKNOWN } from "./objective.js";

/**
 * Examples, oldest first. Each has its features, its labels and a side, and perhaps its text.
 * @typedef {{ device: string, features: Float32Array[], labels: import("./objective.js").Labels[], validation: boolean[], texts?: string[] }} Shard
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
 * How many of the examples each of so many groups has.
 * @param {Shard["labels"]} labels
 * @param {number} count
 */
export function labelCounts(labels, count) {
  const counts = new Float64Array(count);
  for (const [group, share] of labels.flatMap(groupsOf)) counts[group] += share;
  return counts;
}

/**
 * With no verdict against the tags that are `unused`.
 * @type {(shard: Shard, unused: boolean[]) => Shard}
 */
export const withoutNoes = (shard, unused) => ({
  ...shard,
  labels: shard.labels.map((each) =>
    typeof each === "number" ? each : Int8Array.from(each, (option, tag) => (unused[tag] && option === 0 ? UNKNOWN : option))),
});

/**
 * With no verdict against any of so many labels that its owner never gives.
 * @type {(shard: Shard, count: number) => Shard}
 */
export const asUsed = (shard, count) => withoutNoes(shard, Array.from(labelCounts(shard.labels, count + 1), (each) => !each));
