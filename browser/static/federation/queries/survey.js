// The device's half of federation/queries/survey.py: its label means.

import { blocksOf } from "../../models/head.js";
import { groupCount } from "../../models/objective.js";
import { centreOf, meansOf, readMeans, tensorsOf } from "../../models/survey.js";
import { lengthOf, one } from "../secure/forms.js";

const MOST_POWER = 20; // of standardised features, as in federation/tuning/pooling.py

/** @type {import("./all.js").Query} */
export const survey = {
  async answer(own) {
    const [head, { shard }] = [await own.head(), await own.examples()];
    const examples = shard.labels.length;
    return examples ? { tensors: tensorsOf(meansOf(shard, head), head), examples } : null;
  },

  /** Each example is in one sum only, or two sums would differ by exactly a newcomer's examples. */
  async figures(own, { settings }) {
    const [head, { shard, isFirst }] = [await own.head(), await own.examples(true)];
    if (!shard.labels.length) return null;
    const means = readMeans(tensorsOf(meansOf(shard, head), head), head);
    const count = Math.min(shard.labels.length, settings.max_examples);
    own.noteSurveyed();
    return {
      features: Float64Array.from(means.means, (mean, at) => count * means.shares[Math.floor(at / head.width)] * mean),
      examples: Float64Array.from(means.shares, (share) => count * share),
      power: Float64Array.from(means.power, (each) => count * each),
      centre_power: (count * lengthOf(Float64Array.from(centreOf(means))) ** 2) / head.width,
      newcomers: Number(isFirst),
    };
  },

  addends({ max_examples: most }, head) {
    const [{ width }, groups, blocks] = [head, groupCount(head), blocksOf(head)];
    const parts = {
      features: { size: groups * width, bound: most * Math.sqrt(width * MOST_POWER) },
      examples: { size: groups, bound: most },
      power: { size: blocks, bound: blocks * most * MOST_POWER },
      centre_power: one(most * MOST_POWER),
      newcomers: one(1),
    };
    return { parts, isWide: true };
  },
};
