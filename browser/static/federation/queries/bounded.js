// The device's half of federation/queries/bounded: the queries of a run with `text_privacy`.

import { blocksOf } from "../../models/head.js";
import { groupCount } from "../../models/objective.js";
import { generator } from "../../protocol/seeds.js";
import { encoded } from "../../protocol/tensors.js";
import { GRID } from "../secure/forms.js";
import { normal } from "../secure/noise.js";

/** @import { Head } from "../../models/head.js" */
/** @import { Query } from "./all.js" */

/**
 * Its figures are in units of the noise. In a masked sum devices share that, and else each adds it all.
 * @type {(sizes: (head: Head) => Record<string, number>) => Query}
 */
const bounded = (sizes) => ({
  figures: (own) => own.spend(),

  async answer(own, { settings, round }) {
    const figures = await own.spend();
    if (!figures) return null;
    const noised = Object.entries(figures).map(([name, values]) => {
      const noise = normal(values.length);
      const data = Float32Array.from(values, (value, at) => Math.round(GRID * (value + noise[at])) / GRID);
      return [name, { shape: [data.length], data }];
    });
    return { tensors: encoded(Object.fromEntries(noised), settings.codec, generator("rounding", settings.seed, round, own.name)) };
  },

  addends(_, head) {
    const parts = Object.entries(sizes(head)).map(([name, size]) => [name, { size, bound: Infinity }]);
    return { parts: Object.fromEntries(parts), isWide: false };
  },
});

/** @type {Record<string, Query>} */
export const BOUNDED = {
  count: bounded((head) => ({ texts: 1, budgets: 1, errors: 1, by_label: groupCount(head) })),
  survey: bounded((head) => {
    const sizes = { features: groupCount(head) * head.width, counts: groupCount(head), examples: 1, power: 1 };
    return blocksOf(head) > 1 ? { ...sizes, by_block: blocksOf(head) } : sizes;
  }),
  evaluate: bounded(({ labels }) => ({ examples: 1, loss: 1, right: 1, gain: 1, hits: labels.length, missed: labels.length, mistaken: labels.length })),
  train: bounded((head) => ({
    descent: (head.width + 1) * head.labels.length,
    present: groupCount(head),
    ...(head.rank ? { basis: head.width * head.labels.length * head.rank } : {}),
  })),
};
