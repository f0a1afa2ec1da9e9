// Follows models/personal/training_on.py: training on from the shared head without noise, in a fleet of one.

import { dot, plus, range, scaled, sumOfRows } from "../matrices.js";
import { crossEntropy, residual, softmax } from "../metrics.js";
import { MIN_VALIDATION, at, sidesOf } from "../shard.js";

/** @typedef {import("../matrices.js").Vector} Vector */

const [STEPS, MOMENTUM, LONGEST_STEP, STEADY] = [7, 0.8, 0.3, 15];

/**
 * The change [labels, width] to the logits for a text's direction. The held-out examples judge the first half of the
 * steps, and if those help, they join in the second.
 * @type {(logits: Vector[], directions: Vector[], shard: import("../shard.js").Shard) => Float64Array[] | null}
 */
export function trainedOn(logits, directions, shard) {
  const [{ held, rest }, count] = [sidesOf(shard), logits[0].length];
  if (held.length < MIN_VALIDATION) return null;
  const step = Math.min(LONGEST_STEP, (STEADY * count) / logits.length), labels = at(shard.labels, held);
  let change = range(count).map(() => new Float64Array(directions[0].length));
  let velocity = change;
  const now = (/** @type {number} */ place) => changed(logits[place], change, directions[place]);
  for (const places of [rest, range(logits.length)]) {
    for (let done = 0; done < STEPS; done++) {
      const [seen, errors] = [at(directions, places), places.map((place) => residual(softmax(now(place)), shard.labels[place]))];
      velocity = velocity.map((row, label) => plus(scaled(row, MOMENTUM), sumOfRows(seen, Float64Array.from(errors, (each) => each[label]))));
      change = change.map((row, label) => plus(row, velocity[label], step));
    }
    if (!(crossEntropy(held.map(now), labels) < crossEntropy(at(logits, held), labels))) return null;
  }
  return change;
}

/** @type {(logits: Vector, change: Vector[], direction: Vector) => Float64Array<ArrayBuffer>} */
export const changed = (logits, change, direction) => Float64Array.from(change, (row, label) => logits[label] + dot(row, direction));
