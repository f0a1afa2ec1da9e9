// Follows models/personal/validation.py: a head's results on held-out examples, alone and with a personal part.

import { outputsOfMany, split } from "../head.js";
import { crossEntropy, macroF1, outcomes } from "../metrics.js";
import { objectiveFor } from "../objective.js";
import { asUsed, pick, sidesOf } from "../shard.js";
import { fitPersonal } from "./fitting.js";
import { ofOptions } from "./part.js";

/** @import { Head } from "../head.js" */

/** Every device validates in every round, so this personal part has a smaller budget than the one that predicts. */
const QUICK = { examples: 512, anchors: 64 };

/**
 * The wire's Metrics, or null if nothing is held out.
 * @param {Head} head
 * @param {Head | null} rival
 * @param {import("../shard.js").Shard} examples
 * @param {import("../survey.js").LabelMeans | null} fleet
 */
export function validate(head, rival, examples, fleet) {
  const shard = asUsed(examples, head.labels.length), { byLabel, eachChoice } = objectiveFor(head);
  const { held, rest } = sidesOf(shard), { features, labels } = pick(shard, held);
  if (!held.length) return null;
  const logitsOf = (/** @type {Head} */ one) => outputsOfMany(one, features).map((row) => split(row, one.rank).logits);
  const personal = fitPersonal(head, pick({ ...shard, texts: undefined }, rest), fleet, QUICK);
  const logOdds = (/** @type {Float64Array} */ options) => options.map((each) => Math.log(each + 1e-300) - Math.log(options[0] + 1e-300));
  const [shared, own] = [logitsOf(head), ofOptions(personal, head, features).map((row) => byLabel(eachChoice(row, logOdds)))];
  return {
    examples: labels.length,
    loss: crossEntropy(shared, labels),
    f1: macroF1(shared, labels),
    personal_loss: crossEntropy(own, labels),
    personal_f1: macroF1(own, labels),
    rival_loss: rival ? crossEntropy(logitsOf(rival), labels) : null,
    by_label: outcomes(shared, labels).flat(),
  };
}
