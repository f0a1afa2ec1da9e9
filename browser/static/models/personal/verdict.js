// Follows models/personal/verdict.py: from a person's probabilities to what they are shown.

import { dot } from "../matrices.js";
import { isFamiliar } from "../survey.js";
import { compared } from "./anchors.js";

const PINNED = 0.99;
/** Labels are close when the first is less than this many times as likely as the second. */
const CLOSE = 1.5;
/** At this cosine to one of the owner's examples, a text is familiar whatever the fleet has seen. */
const LIKE_OWN = 0.6;

/**
 * The probabilities of a text to which the owner gave this label by feedback.
 * @param {Float64Array} probabilities
 * @param {number} label
 * @returns {Float64Array}
 */
export function pinned(probabilities, label) {
  return probabilities.map((probability, each) => (1 - PINNED) * probability + PINNED * Number(each === label));
}

/**
 * For a text that the owner has not labelled.
 * @param {Float64Array} probabilities
 * @param {Float32Array} features
 * @param {import("./part.js").Personal} personal
 * @param {import("../survey.js").LabelMeans | null} fleet
 */
export function isUnsure(probabilities, features, { metric, fleetScales, learned, feedback }, fleet) {
  const [second, first] = probabilities.slice().sort().subarray(-2);
  if (first < CLOSE * second) return true;
  if (!fleet || isFamiliar(fleet, fleetScales, features)) return false;
  const [direction] = compared(metric, [features]).directions;
  return ![learned, feedback].some((own) => own?.anchors.directions.some((each) => dot(each, direction) >= LIKE_OWN));
}
