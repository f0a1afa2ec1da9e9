// Follows models/personal/unused.py: labels that a person has hardly used, and may shun or may just not have met.

import { argmax, clip, largest } from "../matrices.js";
import { labelCounts } from "../shard.js";

/** Of an even share of the examples. */
const HARDLY = 0.1;
/** When the head gives a label to this much of an even share in vain, the bar is its mean lead on those. */
const OVERRULED = 0.2;
/** A lead that passes the bar by this much, in logits, counts in full. */
const CLEAR = 1;
// Between these cosines to the nearest example, the person's word takes over from the head's.
const UNLIKE = 0.4;
const LIKE = 0.6;

/**
 * The lead over the labels in use that each other label needs. Those in use have infinity.
 * @param {Float64Array[]} logits
 * @param {number[]} labels
 */
export function barsOf(logits, labels) {
  const count = logits[0].length;
  const evenShare = labels.length / count;
  const bars = labelCounts(labels, count).map((uses) => (uses >= HARDLY * evenShare ? Infinity : 0));
  logits.forEach((row, i) => {
    const top = argmax(row);
    if (top !== labels[i] && bars[top] < Infinity) bars[top] += lead(row, bars) / (OVERRULED * evenShare);
  });
  return bars;
}

/**
 * How far a text keeps the head's answer.
 * @param {Float64Array} bars
 * @param {Float64Array} logits
 * @param {Float32Array} cosines
 */
export function keptShare(bars, logits, cosines) {
  const clear = clip((lead(logits, bars) - bars[argmax(logits)]) / CLEAR, 0, 1);
  return clear * clip((LIKE - largest(cosines)) / (LIKE - UNLIKE), 0, 1);
}

/**
 * @param {Float64Array} logits
 * @param {Float64Array} bars
 */
function lead(logits, bars) {
  return largest(logits) - largest(logits.filter((_, label) => bars[label] === Infinity));
}
