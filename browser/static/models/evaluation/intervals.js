// Follows models/evaluation/intervals.py: scores from cross-validation with their 90% intervals, from 0 to 100.

import { mean, range, sum } from "../matrices.js";
import { isRight, macroF1 } from "../metrics.js";
import { compare } from "../objective.js";

/** @import { Interval, Scores } from "../../trust.js" */
/** @import { Labels } from "../objective.js" */
/** @typedef {{ count: number, predicted: number, hits: number }} Tally */

const [Z, STEADYING, WIDER, LEAST_DOUBT, LEARNING] = [1.645, 4, 1.2, 1, 0.05];

/**
 * The middle version of the logits [versions, examples, labels] counts, and the others add to the doubt.
 * @type {(names: string[], versions: Float64Array[][], labels: Labels[]) => Scores}
 */
export function scoresOf(names, versions, labels) {
  const [logits, scores] = [versions[versions.length >> 1], versions.map((each) => macroF1(each, labels))];
  const [compared, macro] = [labels.map((each, i) => compare(logits[i], each)), scores[versions.length >> 1]];
  const tallies = range(names.length).map((label) => ({
    count: compared.filter(([truth]) => truth[label]).length,
    predicted: compared.filter(([, said]) => said[label]).length,
    hits: compared.filter(([truth, said]) => truth[label] && said[label]).length,
  }));
  const right = labels.filter((each, i) => isRight(logits[i], each)).length;
  return {
    macro_f1: macro,
    interval: macroInterval(tallies.filter(({ count, predicted }) => count + predicted), macro, (Math.max(...scores) - Math.min(...scores)) / (2 * Z)),
    accuracy: (100 * right) / labels.length,
    accuracy_interval: wilson(right, labels.length),
    by_label: Object.fromEntries(names.map((name, label) => [name, labelScores(tallies[label])])),
  };
}

/** @type {(hits: number, trials: number) => Interval} */
function wilson(hits, trials) {
  if (!trials) return [0, 100];
  const half = Z * Math.sqrt(hits * (1 - hits / trials) + Z ** 2 / 4);
  return [-half, half].map((side) => Math.abs((100 * (hits + Z ** 2 / 2 + side)) / (trials + Z ** 2)));
}

/** @param {Tally} tally */
function labelScores({ count, predicted, hits }) {
  const share = (/** @type {number} */ trials) => (trials ? (100 * hits) / trials : null);
  return {
    precision: share(predicted),
    recall: share(count),
    f1: share((count + predicted) / 2),
    count,
    predicted,
    precision_interval: wilson(hits, predicted),
    recall_interval: wilson(hits, count),
    f1_interval: wilson(hits, count + predicted - hits).map((end) => (200 * end) / (100 + end)),
  };
}

/** @type {(tallies: Tally[], macro: number, doubt: number) => Interval} */
function macroInterval(tallies, macro, doubt) {
  if (!tallies.length) return [0, 100];
  const overall = (2 * sum(tallies.map(({ hits }) => hits)) + 1) / (sum(tallies.map(({ count, predicted }) => count + predicted)) + 2);
  const mentions = tallies.map(({ count, predicted }) => count + predicted + STEADYING);
  const steadied = tallies.map(({ hits }, label) => (2 * hits + STEADYING * overall) / mentions[label]);
  const variances = steadied.map((f1, label) => {
    const [ofHits, ofMisses] = [tallies[label].hits + (STEADYING / 2) * f1, 2 * mentions[label] * (1 - f1) + 1];
    return (ofHits * (2 - 2 * f1) ** 2 + ofMisses * f1 ** 2) / mentions[label] ** 2;
  });
  const [error, middles] = [(100 * Math.sqrt(sum(variances))) / tallies.length, [macro, 100 * mean(steadied)]];
  const [half, count] = [Z * Math.hypot(WIDER * error, LEAST_DOUBT, doubt), sum(tallies.map((each) => each.count))];
  const low = Math.min(Math.min(...middles) - half, wilson((macro / 100) * count, count)[0]);
  return [Math.max(low, 0), Math.min(Math.max(...middles) + half + LEARNING * Math.min(macro, 100 - macro), 100)];
}
