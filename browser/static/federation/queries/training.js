// The device's half of federation/queries/training.py: the delta of its local steps.

import { generator } from "../../protocol/seeds.js";
import { encoded, flatten, MAX_MAGNITUDE } from "../../protocol/tensors.js";
import { lengthOf, one, rough } from "../secure/forms.js";

/** The tops of the bins that a sum counts deltas' lengths in. The last has no top. */
const LENGTHS = Array.from({ length: 20 }, (_, bin) => (bin < 19 ? 2 ** (bin - 6) : Infinity));

/** @type {import("./all.js").Query} */
export const training = {
  async answer(own, { settings, round }) {
    const [update, rounding] = [await own.train(), generator("rounding", settings.seed, round, own.name)];
    return update && { tensors: encoded(update.delta, settings.codec, rounding), examples: update.examples };
  },

  /** A delta that has blown up is left out, and so counts in no bin of lengths. */
  async figures(own, { settings }) {
    const update = await own.train();
    if (!update) return null;
    const vector = Float64Array.from(flatten(update.delta));
    if (!vector.every((value) => Math.abs(value) <= MAX_MAGNITUDE)) return {};
    const [length, count] = [lengthOf(vector), Math.min(rough(update.examples), settings.max_examples)];
    const clipping = settings.clip_norm / Math.max(length, settings.clip_norm);
    const [weight, bin] = [settings.weighting === "examples" ? count : 1, LENGTHS.findIndex((top) => length <= top)];
    return {
      delta: vector.map((value) => value * clipping * weight),
      lengths: LENGTHS.map((_, each) => Number(each === bin)),
      examples: count,
    };
  },

  addends(settings, head) {
    const [isWide, most] = [settings.weighting === "examples", settings.max_examples];
    const delta = { size: flatten(head.tensors).length, bound: settings.clip_norm * (isWide ? most : 1) };
    const exact = { lengths: { size: LENGTHS.length, bound: 1 }, examples: one(most) };
    return { parts: { delta, ...(settings.dp_noise ? {} : exact) }, isWide };
  },
};
