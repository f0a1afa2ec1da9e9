// Follows models/personal/verdict.py: from a person's probabilities to what they are shown.

import { outputsOfMany } from "../head.js";
import { argmax, dot, plus, rowsOf } from "../matrices.js";
import { residual } from "../objective.js";
import { isFamiliar } from "../survey.js";
import { compared } from "./anchors.js";

const PINNED = 0.99;
/** Options are close when the first is less than this many times as likely as the second. */
const CLOSE = 1.5;
/** At this cosine to one of the owner's examples, a text is familiar whatever the fleet has seen. */
const LIKE_OWN = 0.6;
const [ONE_SIDED, FEWEST, FEW_OTHERS] = [0.75, 4, 2.5];

/**
 * The label of nearly all of a person's examples, if they have too few others to show where it ends.
 * @type {(personal: import("./part.js").Personal, head: import("../head.js").Head) => number | null}
 */
export function leadingOption({ shares, examples }, { multiLabel }) {
  const most = Math.max(...shares);
  return !multiLabel && examples >= FEWEST && most >= ONE_SIDED && examples * (1 - most) < FEW_OTHERS ? argmax(shares) : null;
}

/**
 * Whether a text gets the leading option although no trained head says so too.
 * @type {(probabilities: Float64Array, features: Float32Array, personal: import("./part.js").Personal, head: import("../head.js").Head) => boolean}
 */
export function isPresumed(probabilities, features, personal, head) {
  const leading = leadingOption(personal, head);
  if (leading !== argmax(probabilities)) return false;
  return head.isUntrained || leading !== argmax(outputsOfMany(head, [features])[0].subarray(0, head.labels.length));
}

/**
 * The options' probabilities for a text to which the owner gave these labels by feedback.
 * @type {(probabilities: Float64Array, labels: import("../objective.js").Labels) => Float64Array}
 */
export const pinned = (probabilities, labels) => plus(probabilities, residual(probabilities, labels), PINNED);

/**
 * For a text that the owner has not labelled.
 * @param {Float64Array} probabilities Those of the options.
 * @param {Float32Array} features
 * @param {import("./part.js").Personal} personal
 * @param {import("../survey.js").LabelMeans | null} fleet
 * @param {number} [choices]
 */
export function isUnsure(probabilities, features, { metric, fleetScales, learned, feedback }, fleet, choices = 1) {
  const leaders = rowsOf(probabilities, choices).map((options) => options.slice().sort().subarray(-2));
  if (leaders.some(([second, first]) => first < CLOSE * second)) return true;
  if (!fleet || isFamiliar(fleet, fleetScales, features)) return false;
  const [direction] = compared(metric, [features]).directions;
  return ![learned, feedback].some((own) => own?.anchors.directions.some((each) => dot(each, direction) >= LIKE_OWN));
}
