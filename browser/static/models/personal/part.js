// Follows models/personal/part.py: a fitted personal part, and what it predicts.

import { outputs } from "../head.js";
import { plus } from "../matrices.js";
import { softmax } from "../metrics.js";
import { withTaste } from "../taste.js";
import { corrected } from "./correction.js";
import { afterFeedback } from "./feedback.js";
import { anchorsAt, cosinesTo } from "./kernel.js";
import { changed } from "./training_on.js";

/** @typedef {import("../head.js").Head} Head */
/**
 * `offsets` [labels] move this person's threshold, and the rest change their order of texts. `taste` is [rank].
 * It was fitted to so many `examples`.
 * @typedef {{
 *   offsets: Float64Array,
 *   taste: Float64Array,
 *   learned: {
 *     anchors: import("./kernel.js").Anchors, correction: import("./correction.js").Correction,
 *     change?: Float64Array[] | null,
 *   } | null,
 *   feedback: import("./feedback.js").Feedback | null,
 *   examples: number,
 * }} Personal
 */

/**
 * For a person of whom nothing is known.
 * @param {Head} head
 * @returns {Personal}
 */
export function blankPersonal({ labels, rank }) {
  const [offsets, taste] = [new Float64Array(labels.length), new Float64Array(rank)];
  return { offsets, taste, learned: null, feedback: null, examples: 0 };
}

/**
 * This person's probabilities for one text.
 * @param {Personal} personal
 * @param {Head} head
 * @param {Float32Array} features
 * @returns {Float64Array}
 */
export function probabilities({ offsets, taste, learned, feedback }, head, features) {
  let logits = withTaste(outputs(head, features), taste);
  if (learned?.change) logits = changed(logits, learned.change, anchorsAt([features], learned.anchors.centre).directions[0]);
  const own = learned
    ? corrected(learned.correction, logits, cosinesTo(learned.anchors, [features])[0], offsets)
    : softmax(plus(logits, offsets));
  return feedback ? afterFeedback(feedback, own, cosinesTo(feedback.anchors, [features])[0]) : own;
}
