// Follows models/personal/calibration.py: how sure to be, and how readily a person chooses each label.

import { argmax, clip, mean, plus, range, scaled, sum, sumOfRows, transposed } from "../matrices.js";
import { macroF1 } from "../metrics.js";
import { softmax } from "../objective.js";
import { at, labelCounts, sidesOf } from "../shard.js";

/** @typedef {import("../matrices.js").Vector} Vector */

const SHARPNESSES = range(11).map((step) => 1.25 ** (step - 3));
const SLIPS = 1e-3;
/** With this many examples for each free offset, they move half of the way to the cut that those suggest. */
const HALF_TRUST = 10;
/** Below this, the cut is not worth the time that it takes for many labels. */
const LEAST_TRUST = 0.15;
/** A label with under this much of an even share is not in use. */
const HARDLY = 0.02;
const [STEADYING, READINESS_STEPS] = [10, 3];

/**
 * How often a person chooses each of so many labels, with none for those that they hardly do.
 * @param {number[]} labels
 * @param {number} count
 */
export function sharesInUse(labels, count) {
  const counts = labelCounts(labels, count).map((each) => (each > (HARDLY * labels.length) / count ? each : 0));
  return scaled(counts, 1 / Math.max(sum(counts), 1e-30));
}

/**
 * The factor on the logits that makes the labels likeliest. With few examples it stays near to 1.
 * @param {Vector[]} logits [examples, labels]
 * @param {number[]} labels
 */
export function fitSharpness(logits, labels) {
  const merits = SHARPNESSES.map((factor) => {
    const logs = logits.map((row, i) => Math.log(softmax(scaled(row, factor))[labels[i]] + SLIPS));
    return sum(logs) - 2 * Math.log(factor) ** 2;
  });
  return SHARPNESSES[argmax(merits)];
}

/**
 * Offsets under which each label in use is predicted about as often as this person chooses it.
 * @param {Vector[]} logits [examples, labels]
 * @param {number[]} labels
 */
export function fitOffsets(logits, labels, count = logits[0].length) {
  const [size, offsets] = [labels.length, new Float64Array(count)];
  const [counts, shares] = [labelCounts(labels, offsets.length), sharesInUse(labels, offsets.length)];
  const used = range(counts.length).filter((label) => shares[label]);
  const trust = size / (size + HALF_TRUST * (used.length - 1.5));
  if (used.length < 2 || trust <= LEAST_TRUST || !hasOrder(logits)) return offsets;
  const ofUsed = logits.map((row) => used.map((label) => row[label]));
  const found = cut(ofUsed, new Float64Array(used.length), used.map((label) => tolerated(counts[label], size)), 2);
  centred(found).forEach((offset, place) => (offsets[used[place]] = trust * offset));
  return offsets;
}

/**
 * One cautious step towards probabilities that add up to how often each label is chosen.
 * @param {Vector[]} logits
 * @param {number[]} labels
 */
function gentleOffsets(logits, labels) {
  const expected = sumOfRows(logits.map(softmax));
  return labelCounts(labels, expected.length).map((chosen, label) => Math.log((chosen + 2) / (expected[label] + 2)));
}

/**
 * The held-out macro F1 with offsets fitted to the rest. Beta is chosen by it.
 * @param {Vector[]} logits
 * @param {import("../shard.js").Shard} shard
 */
export function f1WithOffsets(logits, shard) {
  const { held, rest } = sidesOf(shard);
  const [known, labels] = [at(logits, rest), at(shard.labels, rest).map(Number)];
  let offsets = gentleOffsets(known, labels);
  if (hasOrder(known)) {
    const wanted = Array.from(labelCounts(labels, offsets.length), (wins) => [wins, wins]);
    offsets = towards(offsets, cut(known, offsets, wanted, 4), rest.length / (rest.length + HALF_TRUST));
  }
  return macroF1(held.map((place) => plus(logits[place], offsets)), at(shard.labels, held));
}

/**
 * A blank head gives every text the same logits, so there is nothing to cut.
 * @param {Vector[]} logits
 */
function hasOrder(logits) {
  return logits.length === 1 || logits.some((row) => row.some((logit, label) => logit !== logits[0][label]));
}

/**
 * A rare label may win half a standard deviation too often, or one false alarm would cost it recall.
 * @param {number} wins
 * @param {number} size
 */
function tolerated(wins, size) {
  const half = Math.sqrt((wins * (size - wins)) / size) / 2;
  const slack = half % 2 === 0.5 ? half - 0.5 : Math.round(half); // Python rounds a tie to the even number
  return 2 * wins < size ? [wins, wins + slack] : [wins - slack, wins];
}

/**
 * Move each offset in turn to the nearest value under which its label wins as often as `wanted`.
 * @param {Vector[]} logits
 * @param {Float64Array} start
 * @param {number[][]} wanted For each label, the fewest and the most wins.
 * @param {number} sweeps
 */
function cut(logits, start, wanted, sweeps) {
  const offsets = start.slice();
  const byLabel = transposed(logits);
  const nobody = new Float64Array(logits.length).fill(-Infinity);
  for (let sweep = 0; sweep < (offsets.length === 2 ? 1 : sweeps); sweep++) {
    // A label's strongest rival is the best of those before it, which have moved, or of those after it.
    const after = byLabel.map(() => nobody);
    for (let label = offsets.length - 1; label > 0; label--) {
      after[label - 1] = raised(after[label], byLabel[label], offsets[label]);
    }
    let before = nobody;
    wanted.forEach(([fewest, most], label) => {
      const own = byLabel[label];
      const needed = after[label].map((rival, i) => Math.max(before[i], rival) - own[i]).sort();
      offsets[label] = clip(offsets[label], needed[fewest - 1] ?? -Infinity, needed[most] ?? Infinity);
      before = raised(before, own, offsets[label]);
    });
  }
  return offsets;
}

/**
 * Each example's best score, once one more label competes.
 * @param {Float64Array} best
 * @param {Float32Array} logits
 * @param {number} offset
 */
function raised(best, logits, offset) {
  const higher = new Float64Array(best.length);
  for (let i = 0; i < best.length; i++) higher[i] = Math.max(best[i], logits[i] + offset);
  return higher;
}

/**
 * @param {Float64Array} from
 * @param {Float64Array} to
 * @param {number} share
 */
function towards(from, to, share) {
  return plus(from, plus(to, from, -1), share);
}

/** @param {Float64Array} offsets */
function centred(offsets) {
  const usual = mean(offsets);
  return offsets.map((offset) => offset - usual);
}

/**
 * Offsets under which the labels in use get about the probabilities that the person's `shares` say. Without them, a
 * correction would spend itself on cancelling the head for someone who seldom gives a label.
 * @type {(logits: Float64Array[], shares: Float64Array) => Float64Array}
 */
export function fitReadiness(logits, shares) {
  const offsets = new Float64Array(shares.length);
  for (let step = 0; step < READINESS_STEPS && logits.length; step++) {
    const given = sumOfRows(logits.map((row) => softmax(row.map((each, label) => (shares[label] ? each + offsets[label] : -1e9)))));
    shares.forEach((share, label) => {
      if (share) offsets[label] += Math.log((share * logits.length + STEADYING) / (given[label] + STEADYING));
    });
  }
  return offsets;
}
