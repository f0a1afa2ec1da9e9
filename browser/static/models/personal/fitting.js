// Follows models/personal/fitting.py: fitting the personal part to a device's examples, within a budget.

import { blocksOf, labelsOf, outputsOfMany } from "../head.js";
import { dot, gram, plus, scaled, sum, sumOfRows } from "../matrices.js";
import { byChoice, joined, objectiveFor, residual, softmax, UNSAID } from "../objective.js";
import { at, pick } from "../shard.js";
import { centreOf } from "../survey.js";
import { fitTaste } from "../taste.js";
import { compared, evenly } from "./anchors.js";
import { fitOffsets, fitReadiness, fitSharpness, sharesInUse } from "./calibration.js";
import { bestTrial, errorsOf, fitCorrection, moved, similarities } from "./correction.js";
import { blankPersonal, byOption, headsVerdict, ofOptions } from "./part.js";

/** @import { Head } from "../head.js" */
/** @import { Shard } from "../shard.js" */
/** @import { LabelMeans } from "../survey.js" */
/** @import { Metric } from "./anchors.js" */
/** @import { Personal } from "./part.js" */

/** So many of the newest labels given by feedback get a correction of their own. */
export const LATEST_FEEDBACK = 128;

const FULL = { examples: 4096, anchors: 512 };
/** Of examples x labels, which bounds the memory that a fit takes. */
const MOST_CELLS = 2 ** 19;
const [OWN_WORTH, LARGE_FLEET] = [25, 1500];
export const USUAL_FLEET = 2000;
const [BROAD, NEAR, FURTHER] = [1.3, 2, 1.2];
const [DISCOUNT, FEWER_EACH, MOST_DISCOUNT] = [1.15, 0.12, 0.95];

/**
 * @param {Head} head
 * @param {Shard} all
 * @param {LabelMeans | null} fleet
 * @returns {Personal}
 */
export function fitPersonal(head, all, fleet, size = FULL) {
  const [count, personal] = [labelsOf(head).length, blankPersonal(head)];
  const { features, labels, texts } = pick(all, evenly(all.labels.length, Math.min(size.examples, Math.floor(MOST_CELLS / count))));
  if (fleet) personal.metric.centre = centreOf(fleet);
  if (!labels.length) return personal;
  const outputs = outputsOfMany(head, features);
  const choices = byChoice(outputs.map((row) => byOption(head, row.subarray(0, head.labels.length))), labels);
  const sharesOfEach = choices.map(({ chosen }) => sharesInUse(chosen, personal.shares.length / choices.length)), shares = joined(sharesOfEach);
  Object.assign(personal, centred(personal.metric, shares, at(features, evenly(labels.length, 128)), Boolean(fleet)));
  if (head.rank) personal.taste = fitTaste(outputs, labels, head.rank);
  const others = head.isUntrained ? 0 : fleet?.examples || USUAL_FLEET;
  const say = all.labels.length / (all.labels.length + (others * (1 + others / LARGE_FLEET)) / OWN_WORTH);
  const boldness = Math.max(sharpnessOf(choices), 1) ** (1 - say);
  const readiness = joined(choices.map(({ rows }, choice) => fitReadiness(rows.map((row) => scaled(row, boldness)), sharesOfEach[choice])));
  Object.assign(personal, { shares, boldness, readiness, examples: labels.length });

  const verdicts = outputs.map((row) => headsVerdict(personal, head, row));
  const discountFor = (/** @type {number} */ misled) => Math.min(Math.max(say * (DISCOUNT - FEWER_EACH * Math.log(count) + misled), 0), MOST_DISCOUNT);
  const less = (/** @type {number} */ discount) => verdicts.map(({ given, leaning }) => plus(given, leaning, -discount));
  const missing = (/** @type {number} */ discount) => verdicts.map(({ given, leaning }, i) => plus(residual(given, labels[i]), leaning, discount));
  const metrics = size === FULL ? [personal.metric, ...byTopic(personal.metric, head)] : [personal.metric];
  const trial = bestTrial({ features, texts, targets: missing(discountFor(0)) }, metrics, { sharpness: BROAD, trust: say }, size.anchors);
  const discount = discountFor(misleading(trial, missing(0), verdicts.map(({ leaning }) => leaning)));
  const fit = fitCorrection({ features, texts, targets: missing(discount) }, trial, size.anchors);
  const leftOut = less(discount).map((row, i) => moved(row, fit.leftOut[i]).map(Math.log));
  return calibrated({ ...personal, metric: trial.metric, discount, learned: fit.correction }, head, leftOut, labels, texts);
}

/** @type {(choices: ReturnType<typeof byChoice>) => number} */
const sharpnessOf = (choices) => fitSharpness(choices.flatMap(({ rows }) => rows), choices.flatMap(({ chosen }) => chosen));

/**
 * What texts of different labels share, such as a notice, says nothing and must not make them alike. The mean of one
 * label's texts is what marks them out, so less is taken away the more that one leads.
 * @type {(metric: Metric, shares: Float64Array, features: Float32Array[], hasCentre: boolean) => Partial<Personal>}
 */
function centred(metric, shares, features, hasCentre) {
  const meanOf = (/** @type {import("../matrices.js").Matrix} */ rows) => scaled(sumOfRows(rows), 1 / rows.length);
  const variety = Math.min(2 * (sum(shares) - dot(shares, shares)), 1), middle = meanOf(compared(metric, features).directions);
  const sameness = variety * dot(middle, middle) ** 4, away = plus(meanOf(features), metric.centre, -1);
  return { metric: { ...metric, centre: plus(metric.centre, away, hasCentre ? sameness : variety) }, sameness };
}

/**
 * The fleet's scales suit what people share. One person may go by topic, which is the last block.
 * @type {(metric: Metric, head: Head) => Metric[]}
 */
const byTopic = ({ centre }, head) =>
  blocksOf(head) > 1 ? [{ centre, scales: new Float32Array(head.width).fill(1, -head.width / blocksOf(head)) }] : [];

/**
 * The discount with the smallest left-out errors. It is too low for a head that has seen the examples.
 * @type {(trial: import("./correction.js").Trial, targets: Float64Array[], leanings: Float64Array[]) => number}
 */
function misleading(trial, targets, leanings) {
  const [errors, added] = [errorsOf(trial, targets), errorsOf(trial, leanings)];
  return -sum(added.map((row, i) => dot(row, errors[i]))) / (sum(added.map((row) => dot(row, row))) + 1e-6);
}

/**
 * It is fitted to the `leftOut` logits, as if to new texts. Otherwise it would find nothing to mend.
 * @type {(personal: Personal, head: Head, leftOut: Float64Array[], labels: Shard["labels"], texts?: string[]) => Personal}
 */
function calibrated(personal, head, leftOut, labels, texts) {
  const choices = byChoice(leftOut, labels), sharpness = sharpnessOf(choices), size = leftOut[0].length / choices.length;
  // People choose which texts to correct, so a choice that was made for few of them says little of the rest.
  const fairness = (/** @type {number} */ count) => count / (count + UNSAID * (labels.length - count));
  const offsets = joined(choices.map(({ rows, chosen }) => scaled(fitOffsets(rows.map((row) => scaled(row, sharpness)), chosen, size), fairness(chosen.length))));
  const newest = leftOut.slice(-LATEST_FEEDBACK).map((row) => objectiveFor(head).eachChoice(plus(offsets, row, sharpness), softmax));
  const byText = new Map(texts?.slice(-LATEST_FEEDBACK).map((text, i) => [text, newest[i]]));
  return { ...personal, sharpness, offsets, leftOut: byText };
}

/**
 * Refit the correction for the `latest` feedback, oldest first, and leave the rest as it is.
 * @param {Personal} personal
 * @param {Head} head
 * @param {Shard} latest
 * @returns {Personal}
 */
export function withFeedback(personal, head, { features, labels, texts }) {
  const rest = { ...personal, feedback: null };
  if (!labels.length) return rest;
  const cosines = gram(compared(rest.metric, features).directions);
  const prior = { sharpness: NEAR, trust: 1, words: 1 - rest.sameness };
  const company = similarities({ sharpness: NEAR, wordShare: 0 }, [cosines, cosines]).map((row) => sum(row.filter((each) => each > 0)));
  // The first correction may have learned these very texts and no more, where other examples held it back.
  const heldBack = Math.max(1 - labels.length / Math.max(rest.examples, 1), 0) ** 2;
  const targets = ofOptions(rest, head, features, texts).map((given, i) => {
    const soFar = plus(given, plus(rest.leftOut.get(texts?.[i]) ?? given, given, -1), heldBack);
    // Similar texts get only part of a lone correction, so it aims further.
    return scaled(residual(soFar, labels[i]), 1 + FURTHER / Math.max(company[i], 1) ** 2);
  });
  const problem = { features, texts, targets }, trial = bestTrial(problem, [rest.metric], prior, LATEST_FEEDBACK);
  const { correction } = fitCorrection(problem, trial, LATEST_FEEDBACK);
  // How often a label comes is the calibration's business.
  return { ...rest, feedback: { ...correction, constant: correction.constant.map(() => 0) } };
}
