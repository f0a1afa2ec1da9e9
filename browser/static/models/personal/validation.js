// Follows models/personal/validation.py: a head's results on held-out examples, alone and with a personal part.

import { outputsOfMany, split } from "../head.js";
import { crossEntropy, macroF1 } from "../metrics.js";
import { pick, sidesOf } from "../shard.js";
import { fitPersonal, sampleWithin } from "./fitting.js";
import { probabilities } from "./part.js";

/** @typedef {import("../head.js").Head} Head */
/** @typedef {import("../shard.js").Shard} Shard */
/**
 * All that does not depend on the head: the `held` examples, and a `sample` of the rest.
 * @typedef {{ held: Shard, sample: import("./fitting.js").Sample }} Validation
 */

/** Every device validates in every round, so this personal part has a smaller budget than the one that predicts. */
const QUICK = { examples: 512, anchors: 128 };

/**
 * Null if nothing is held out.
 * @param {Shard} shard
 * @returns {Validation | null}
 */
export function validationOf(shard) {
  const { held, rest } = sidesOf(shard);
  return held.length ? { held: pick(shard, held), sample: sampleWithin(pick(shard, rest), QUICK) } : null;
}

/**
 * The wire's Metrics.
 * @param {Validation} validation
 * @param {Head} head
 * @param {Head | null} rival
 */
export function metricsOf({ held: { features, labels }, sample }, head, rival) {
  const logitsOf = (/** @type {Head} */ one) => outputsOfMany(one, features).map((row) => split(row, one.rank).logits);
  const personal = fitPersonal(head, sample);
  const [shared, own] = [logitsOf(head), features.map((row) => probabilities(personal, head, row).map(Math.log))];
  return {
    examples: labels.length,
    loss: crossEntropy(shared, labels),
    f1: macroF1(shared, labels),
    personal_loss: crossEntropy(own, labels),
    personal_f1: macroF1(own, labels),
    rival_loss: rival ? crossEntropy(logitsOf(rival), labels) : null,
  };
}
