// The device's half of federation/queries/validation.py: a new head's scores on the examples that it holds out.

import { one, rough } from "../secure/forms.js";

const SMALL_LOSS = 0.1; // as in federation/tuning/progress.py
const MOST_LOSS = 20;
const [FAR_WORSE_TIMES, FAR_WORSE_BY] = [1.5, 0.25];

/** @type {import("./all.js").Query} */
export const validation = {
  async answer(own) {
    const named = Object.entries((await own.validate()) ?? {}).flatMap(([name, value]) =>
      value === null ? [] : [[name, { shape: [[value].flat().length], data: Float64Array.from([value].flat()) }]],
    );
    return { tensors: Object.fromEntries(named) };
  },

  async figures(own) {
    const metrics = await own.validate();
    if (!metrics) return {};
    const { loss, personal_loss, f1, personal_f1 } = metrics;
    const rival = metrics.rival_loss ?? loss;
    return {
      loss,
      personal_loss,
      f1,
      personal_f1,
      judges: 1,
      far_worse: Number(loss > FAR_WORSE_TIMES * rival + FAR_WORSE_BY),
      worse: Number(loss > rival),
      gain: (rival - loss) / Math.max(rival, loss, SMALL_LOSS),
      examples: rough(metrics.examples),
      by_label: Float64Array.from(metrics.by_label, (count) => count && rough(count)),
    };
  },

  addends({ dp_noise: noise, max_examples: most }, { labels }) {
    const loss = one(noise ? Math.min(2 * Math.log(labels.length), MOST_LOSS) : MOST_LOSS);
    const parts = { loss, personal_loss: loss, f1: one(100), personal_f1: one(100), judges: one(1), far_worse: one(1) };
    const by_label = { size: 3 * labels.length, bound: 2 * most * Math.sqrt(labels.length) };
    const exact = { worse: one(1), gain: one(1), examples: one(2 * most), by_label };
    return { parts: { ...parts, ...(noise ? {} : exact) }, isWide: true };
  },
};
