// Follows models/personal/validation.py: a head's results on held-out examples, alone and with a personal part.

import { outputsOfMany, split } from "../head.js";
import { crossEntropy, macroF1 } from "../metrics.js";
import { pick, sidesOf } from "../shard.js";
import { fitPersonal } from "./fitting.js";
import { probabilities } from "./part.js";

/** @import { Head } from "../head.js" */

/** Every device validates in every round, so this personal part has a smaller budget than the one that predicts. */
const QUICK = { examples: 512, anchors: 64 };

/**
 * The wire's Metrics, or null if nothing is held out.
 * @param {Head} head
 * @param {Head | null} rival
 * @param {import("../shard.js").Shard} shard
 * @param {import("../survey.js").LabelMeans | null} fleet
 */
export function validate(head, rival, shard, fleet) {
  const { held, rest } = sidesOf(shard), { features, labels } = pick(shard, held);
  if (!held.length) return null;
  const logitsOf = (/** @type {Head} */ one) => outputsOfMany(one, features).map((row) => split(row, one.rank).logits);
  const personal = fitPersonal(head, pick({ ...shard, texts: undefined }, rest), fleet, QUICK);
  const [shared, own] = [logitsOf(head), probabilities(personal, head, features).map((row) => row.map(Math.log))];
  return {
    examples: labels.length,
    loss: crossEntropy(shared, labels),
    f1: macroF1(shared, labels),
    personal_loss: crossEntropy(own, labels),
    personal_f1: macroF1(own, labels),
    rival_loss: rival ? crossEntropy(logitsOf(rival), labels) : null,
  };
}
