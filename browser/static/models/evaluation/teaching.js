// Follows models/evaluation/teaching.py: which text a person should label next, and when more have stopped helping.

import { featureScales } from "../head.js";
import { argmax, dot, gram, range, scaled, sum, sumOfRows } from "../matrices.js";
import { compared, evenly } from "../personal/anchors.js";
import { at } from "../shard.js";

const SHORTLISTED = 512;
export const SETTLED_AFTER = 20;
const [FEWEST_COMPARED, HARDLY] = [50, 0.02];

/**
 * The places of all texts, best first. After the first `count` they go by their `doubts` alone.
 * @type {(doubts: number[], features: Float32Array[], labelled: Float32Array[], head: import("../head.js").Head, count: number) => number[]}
 */
export function worthLabelling(doubts, features, labelled, head, count) {
  const order = range(doubts.length).sort((one, other) => doubts[other] - doubts[one]);
  if (!order.length) return order;
  const [shortlist, some] = [order.slice(0, SHORTLISTED), at(features, evenly(order.length, SHORTLISTED))];
  const metric = { centre: scaled(sumOfRows(some), 1 / some.length), scales: featureScales(head) };
  const [{ directions }, known] = [at(features, shortlist), labelled].map((rows) => compared(metric, rows));
  const likeness = gram(directions).map((row) => row.map((cosine) => Math.max(cosine, 0) ** 2));
  let covered = directions.map((one) => known.directions.reduce((most, other) => Math.max(most, dot(one, other)), 0) ** 2);
  /** @type {number[]} */
  const chosen = [];
  while (chosen.length < Math.min(count, shortlist.length)) {
    const gain = (/** @type {number} */ i) => sum(likeness[i].map((each, j) => Math.max(each - covered[j], 0) * (doubts[shortlist[j]] + 1e-6)));
    const best = argmax(shortlist.map((_, i) => (chosen.includes(i) ? -1 : gain(i))));
    covered = covered.map((each, j) => Math.max(each, likeness[best][j]));
    chosen.push(best);
  }
  return [...at(order, chosen), ...order.filter((_, place) => !chosen.includes(place))];
}

/**
 * From texts' predicted labels `SETTLED_AFTER` ratings ago and now. One label for all shows nothing.
 * @type {(earlier: Map<string, string>, now: Map<string, string>) => boolean}
 */
export function hasSettled(earlier, now) {
  const both = [...now.keys()].filter((text) => earlier.has(text));
  const changed = both.filter((text) => earlier.get(text) !== now.get(text));
  return new Set(now.values()).size > 1 && both.length >= FEWEST_COMPARED && changed.length <= HARDLY * both.length;
}
