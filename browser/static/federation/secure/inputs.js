// Follows federation/secure/inputs.py: what a device puts into each kind of sum.

import { centreOf } from "../../models/survey.js";
import { MAX_MAGNITUDE, flatten } from "../../protocol/tensors.js";
import { Form, lengthOf } from "./forms.js";

/**
 * @typedef {import("./forms.js").Figures} Figures
 * @typedef {Record<string, any>} Settings
 * @typedef {object} Metrics
 * @property {number} examples
 * @property {number} loss
 * @property {number} f1
 * @property {number} personal_loss
 * @property {number} personal_f1
 * @property {number | null} [rival_loss]
 */

/** The tops of the bins that deltas' lengths are counted in. The last has no top. */
const LENGTHS = Array.from({ length: 20 }, (_, bin) => (bin < 19 ? 2 ** (bin - 6) : Infinity));

const MOST_POWER = 20; // of standardised features, as in federation/tuning/pooling.py
const SMALL_LOSS = 0.1; // as in federation/tuning/progress.py
const MOST_LOSS = 20;
const FAR_WORSE_TIMES = 1.5, FAR_WORSE_BY = 0.25;

/** @param {number} bound */
const one = (bound) => ({ size: 1, bound });

/**
 * @param {import("./participant.js").Sum} sum
 * @param {Settings} settings
 * @param {Pick<import("../../models/head.js").Head, "labels" | "width" | "tensors">} head
 */
export function formFor(sum, settings, head) {
  const noise = settings.dp_noise, most = settings.max_examples, labels = head.labels.length;
  if (sum.purpose === "survey") {
    const parts = {
      features: { size: labels * head.width, bound: most * Math.sqrt(head.width * MOST_POWER) },
      examples: { size: labels, bound: most },
      power: one(most * MOST_POWER),
      centre_power: one(most * MOST_POWER),
      newcomers: one(1),
    };
    return new Form(parts, sum, noise, true);
  }
  if (sum.purpose === "evaluate") {
    const loss = one(noise ? Math.min(2 * Math.log(labels), MOST_LOSS) : MOST_LOSS);
    const parts = { loss, personal_loss: loss, f1: one(100), personal_f1: one(100), judges: one(1), far_worse: one(1) };
    const exact = { worse: one(1), gain: one(1), examples: one(2 * most) };
    return new Form(noise ? parts : { ...parts, ...exact }, sum, noise, true);
  }
  const isWeighted = settings.weighting === "examples";
  const delta = { size: flatten(head.tensors).length, bound: settings.clip_norm * (isWeighted ? most : 1) };
  const lengths = { size: LENGTHS.length, bound: 1 };
  return new Form(noise ? { delta } : { delta, lengths, examples: one(most) }, sum, noise, isWeighted);
}

/**
 * For examples that have been in no survey before.
 * @param {number} examples
 * @param {import("../../models/survey.js").LabelMeans} means
 * @param {boolean} isNewcomer
 * @param {Settings} settings
 * @returns {Figures}
 */
export function surveyInput(examples, means, isNewcomer, settings) {
  const count = Math.min(examples, settings.max_examples), centre = centreOf(means), width = centre.length;
  return {
    features: Float64Array.from(means.means, (mean, at) => count * means.shares[Math.floor(at / width)] * mean),
    examples: Float64Array.from(means.shares, (share) => count * share),
    power: count * means.power,
    centre_power: (count * lengthOf(Float64Array.from(centre)) ** 2) / width,
    newcomers: Number(isNewcomer),
  };
}

/**
 * A delta that has blown up is left out, and so counts in no bin of lengths.
 * @param {number} examples
 * @param {import("../../protocol/tensors.js").Tensors} delta
 * @param {Settings} settings
 * @returns {Figures}
 */
export function trainingInput(examples, delta, settings) {
  const vector = Float64Array.from(flatten(delta));
  if (!vector.every((value) => Math.abs(value) <= MAX_MAGNITUDE)) return {};
  const length = lengthOf(vector), count = Math.min(rough(examples), settings.max_examples);
  const clipping = settings.clip_norm / Math.max(length, settings.clip_norm);
  const weight = settings.weighting === "examples" ? count : 1, own = LENGTHS.findIndex((top) => length <= top);
  return {
    delta: vector.map((value) => value * clipping * weight),
    lengths: LENGTHS.map((_, bin) => Number(bin === own)),
    examples: count,
  };
}

/**
 * @param {Metrics | null} metrics
 * @returns {Figures}
 */
export function validationInput(metrics) {
  if (!metrics) return {};
  const { loss, personal_loss, f1, personal_f1 } = metrics, rival = metrics.rival_loss ?? loss;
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
  };
}

/**
 * The nearest power of the square root of two.
 * @param {number} count
 */
function rough(count) {
  return Math.round(2 ** (Math.round(2 * Math.log2(count)) / 2));
}
