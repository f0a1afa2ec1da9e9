// Follows models/personal/fitting.py: fitting the personal part to a device's examples, within a budget.

import { outputsOfMany, split } from "../head.js";
import { gram, plus, range, scaled, sumOfRows } from "../matrices.js";
import { macroF1, softmax } from "../metrics.js";
import { MIN_VALIDATION, at, pick, sidesOf } from "../shard.js";
import { fitTaste, withTaste } from "../taste.js";
import { RIDGES, fitCorrection } from "./correction.js";
import { LEAST_TO_JUDGE, fitFeedback } from "./feedback.js";
import { HALF_TRUST, anchorsAt, cosinesTo, evenly, kernelOf } from "./kernel.js";
import { fitOffsets } from "./offsets.js";
import { blankPersonal, probabilities } from "./part.js";
import { reachOf } from "./reach.js";
import { changed, trainedOn } from "./training_on.js";

/** @typedef {import("../head.js").Head} Head */
/** @typedef {import("../shard.js").Shard} Shard */
/** @typedef {import("./part.js").Personal} Personal */
/**
 * The examples that a fit uses, and all that follows from them whatever the head.
 * @typedef {{
 *   shard: Shard, anchors: import("./kernel.js").Anchors, kernel: import("./kernel.js").Kernel,
 *   reach: import("./reach.js").Reach,
 * }} Sample
 */

/** So many of the newest labels given by feedback get a correction of their own. */
export const LATEST_FEEDBACK = 128;

const FULL = { examples: 4096, anchors: 512 };
/** Of examples x labels, which bounds the memory that a fit takes. */
const MOST_CELLS = 2 ** 19;
const F1_MARGIN = 3;

/**
 * Null for no examples.
 * @param {Shard} shard
 * @param {number} labelCount
 */
export function sampleOf(shard, labelCount) {
  const examples = Math.min(FULL.examples, Math.floor(MOST_CELLS / labelCount));
  return shard.labels.length ? sampleWithin(shard, { ...FULL, examples }) : null;
}

/**
 * @param {Shard} all At least one example.
 * @param {{ examples: number, anchors: number }} budget
 * @returns {Sample}
 */
export function sampleWithin(all, budget) {
  const shard = pick(all, evenly(all.labels.length, budget.examples));
  const places = evenly(shard.labels.length, budget.anchors);
  const features = at(shard.features, places);
  const anchors = anchorsAt(features, new Float32Array(scaled(sumOfRows(features), 1 / (places.length + HALF_TRUST))));
  const cosines = places.length < shard.labels.length ? cosinesTo(anchors, shard.features) : gram(anchors.directions);
  const reach = reachOf(at(cosines, places));
  return { shard, anchors, reach, kernel: kernelOf(cosines, RIDGES) };
}

/**
 * It is blank where the held-out examples show the shared answer to be better.
 * @param {Head} head
 * @param {Sample | null} sample
 * @returns {Personal}
 */
export function fitPersonal(head, sample) {
  if (!sample) return blankPersonal(head);
  const { features, labels } = sample.shard;
  const blank = { ...blankPersonal(head), examples: labels.length };
  const directions = head.isLone && !head.rank ? anchorsAt(features, sample.anchors.centre).directions : null;
  const given = outputsOfMany(head, features);
  const change = directions && trainedOn(given, directions, sample.shard);
  const outputs = change && directions ? given.map((row, i) => Float32Array.from(changed(row, change, directions[i]))) : given;
  const shared = outputs.map((row) => row.subarray(0, head.labels.length));
  const taste = head.rank ? fitTaste(outputs, labels, head.rank) : blank.taste;
  // The offsets come last, and are fitted as if to new texts. Otherwise the correction would undo them.
  const { correction, leftOut } = fitCorrection(sample, outputs.map((row) => withTaste(row, taste)), shared);
  const start = correction.calibration.offsets;
  const { held, rest } = sidesOf(sample.shard);
  if (held.length >= MIN_VALIDATION) {
    const offsets = fitOffsets(at(leftOut, rest), at(labels, rest), start);
    const ours = held.map((place) => plus(leftOut[place], offsets));
    if (macroF1(ours, at(labels, held)) < macroF1(at(shared, held), at(labels, held)) - F1_MARGIN) return blank;
  }
  const learned = { anchors: sample.anchors, correction, change };
  return { ...blank, offsets: fitOffsets(leftOut, labels, start), taste, learned };
}

/**
 * Refit the correction for the `latest` feedback, oldest first, and leave the rest as it is.
 * @param {Personal} personal
 * @param {Head} head
 * @param {Shard} latest
 * @returns {Personal}
 */
export function withFeedback(personal, head, latest) {
  const rest = { ...personal, feedback: null };
  const { features, labels } = latest;
  if (!labels.length) return rest;
  const anchors = anchorsAt(features, rest.learned?.anchors.centre ?? new Float32Array(head.width));
  const shared = outputsOfMany(head, features).map((row) => softmax(split(row, head.rank).logits));
  const feedback = fitFeedback(anchors, shared, features.map((row) => probabilities(rest, head, row)), labels);
  if (feedback) return { ...rest, feedback };
  // The very newest still count, or a noisy past would silence a new correction.
  return withFeedback(rest, head, pick(latest, range(labels.length).slice(1 - LEAST_TO_JUDGE)));
}
