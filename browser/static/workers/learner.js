// The worker that trains, validates and fits, so that none of those holds up a prediction.

import { normal } from "../federation/secure/noise.js";
import { countTexts, descend, labelSums, scores } from "../models/bounded.js";
import { evaluate } from "../models/evaluation/evaluating.js";
import { check } from "../models/holding.js";
import { fitPersonal } from "../models/personal/fitting.js";
import { validate } from "../models/personal/validation.js";
import { chooseBeta, train } from "../models/trainer.js";
import { answerCalls } from "./calls.js";

/** @import { Head } from "../models/head.js" */
/** @import { Shard } from "../models/shard.js" */

/** @type {Map<string, { key: string, value: any }>} */
const remembered = new Map();

/**
 * What depends on the examples and not on the head is made again only when its `key` changes.
 * @template T
 * @param {string} name
 * @param {string} key
 * @param {() => T} make
 * @returns {T}
 */
function remember(name, key, make) {
  if (remembered.get(name)?.key !== key) remembered.set(name, { key, value: make() });
  return remembered.get(name)?.value;
}

export const functions = {
  train,
  countTexts,
  labelSums,
  scores,
  fitPersonal,
  validate,
  evaluate,

  /** @type {(...given: [Parameters<typeof descend>[0], Head, Parameters<typeof descend>[2], any]) => ReturnType<typeof descend>} */
  descend: (...given) => descend(...given, normal),

  /** @type {(...given: [Parameters<typeof descend>[0], Head, Parameters<typeof check>[2], any, string[]]) => ReturnType<typeof check>} */
  check: (...given) => check(...given, normal),

  /** Drop all that was made from examples. */
  forget: () => remembered.clear(),

  /** @type {(key: string, head: Head, shard: Shard, settings: any) => number} */
  beta: (key, head, shard, settings) =>
    remember("beta", `${key} ${head.labels.length} ${JSON.stringify(settings)}`, () =>
      chooseBeta(head, shard, settings),
    ),
};

answerCalls(functions);
