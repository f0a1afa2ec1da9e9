// Follows models/trainer.py, for one device: local training of the head.

import { generator } from "../protocol/seeds.js";
import { basisDelta } from "./basis.js";
import { columnsOf, featureScales, outputsOfMany } from "./head.js";
import { argmax, dot, plus, product, range, scaled, sum, sumOfRows } from "./matrices.js";
import { adaptationFor, adaptedDescent } from "./adaptation.js";
import { objectiveFor } from "./objective.js";
import { f1WithOffsets } from "./personal/calibration.js";
import { MIN_VALIDATION, asUsed, at, labelCounts, sidesOf, trainedOn } from "./shard.js";

/** @typedef {import("../protocol/seeds.js").Generator} Generator */
/** @typedef {import("../protocol/tensors.js").Tensors} Tensors */
/** @typedef {import("./head.js").Head} Head */
/** @typedef {import("./shard.js").Shard} Shard */
/**
 * The settings that training obeys.
 * @typedef {{
 *   seed: number, hold_out: boolean, strategy: string, mu: number, local_epochs: number, batch_size: number,
 *   even_batches: boolean, learning_rate: number, weight_decay: number, centring: boolean, balancing: string,
 *   adaptation: string, plain_share: number, beta: number, taste_learning_rate: number,
 * }} Settings
 */

const BETA_GRID = [0.1, 0.5, 1];
const DEFAULT_BETA = 0.1;
const MAX_LABEL_WEIGHT = 50;
const BIAS_SHARE = 0.09;

/**
 * The device's delta after its local epochs.
 * @param {Head} head
 * @param {Shard} shard
 * @param {number} beta
 * @param {Settings} settings
 * @param {number} round
 * @param {Float32Array | null} [centre] With `settings.centring`, steps are taken as if it were the features' origin.
 * @returns {Tensors}
 */
export function train(head, shard, beta, settings, round, centre) {
  const examples = trainedOn(asUsed(shard, head.labels.length), settings);
  const delta = descend(head, examples, beta, settings, round, (settings.centring && centre) || null);
  return head.rank ? { ...delta, basis: basisDelta(head, examples, settings, round) } : delta;
}

/**
 * The beta that validates best on this device. The trials start from a blank head, so the choice depends on the
 * examples and never on which round happened to come first.
 * @param {Head} head
 * @param {Shard} shard
 * @param {Settings} settings
 */
export function chooseBeta(head, shard, settings) {
  if (settings.beta >= 0) return settings.beta;
  if (settings.adaptation === "none" || sidesOf(shard).held.length < MIN_VALIDATION) return DEFAULT_BETA;
  const zeros = (/** @type {Tensors[string]} */ { shape, data }) => ({ shape, data: new Float32Array(data.length) });
  const tensors = { weight: zeros(head.tensors.weight), bias: zeros(head.tensors.bias) };
  const blank = { ...head, prior: null, rank: 0, tensors };
  const trial = { ...settings, local_epochs: Math.max(settings.local_epochs, 2) };
  const results = BETA_GRID.map((beta) => {
    const trained = { ...blank, tensors: train(blank, shard, beta, trial, 0) };
    return f1WithOffsets(outputsOfMany(trained, shard.features), shard);
  });
  return BETA_GRID[argmax(results)];
}

/**
 * @param {Head} head
 * @param {Shard} shard
 * @param {number} beta
 * @param {Settings} settings
 * @param {number} round
 * @param {Float32Array | null} origin
 */
function descend(head, shard, beta, settings, round, origin) {
  const { width } = head;
  const [count, size] = [head.labels.length, shard.labels.length];
  const counts = labelCounts(shard.labels, count);
  const prior = counts.map((each) => (each + 1) / (size + count));
  const adaptation = settings.adaptation === "fedhumor" ? adaptationFor(prior, beta, settings.plain_share) : null;
  const importance = settings.balancing === "weights" ? labelWeights(head.prior ?? scaled(counts, 1 / size)) : null;

  const rate = settings.learning_rate || usualRate(size);
  // The mean moved all scores together, and quickly. With an origin, the bias has to do that.
  const biasRate = origin ? Math.max(rate, Math.min(rate * width * BIAS_SHARE, 1)) : rate;
  const kept = 1 - rate * settings.weight_decay;
  const pull = settings.strategy === "fedprox" ? rate * settings.mu : 0;

  const features = origin ? shard.features.map((row) => new Float32Array(plus(row, origin, -1))) : shard.features;
  const atOrigin = (/** @type {import("./matrices.js").Vector} */ row) => (origin ? dot(row, origin) : 0);
  const sharedWeight = columnsOf(head).slice(0, count);
  const sharedBias = plus(head.tensors.bias.data, sharedWeight.map(atOrigin));
  const weight = sharedWeight.map((row) => row.slice());
  // With an origin, steps are also taken as if the features had the head's scales.
  const squares = featureScales(head).map((scale) => (origin ? scale ** 2 : 1));
  const bias = sharedBias.slice();
  for (const places of batches(shard, settings, round)) {
    const [x, labels] = [at(features, places), at(shard.labels, places)];
    const ways = product(x, weight).map((scores, i) =>
      adaptation ? adaptedDescent(plus(scores, bias), labels[i], adaptation) : objectiveFor(head).descent(plus(scores, bias), labels[i]));
    const shares = Float64Array.from(labels, (label) => (importance?.[Number(label)] ?? 1) / labels.length);
    for (let label = 0; label < count; label++) {
      const way = shares.map((share, i) => share * ways[i][label]);
      const own = weight[label], shared = sharedWeight[label], step = sumOfRows(x, way);
      for (let k = 0; k < width; k++) own[k] = kept * own[k] + rate * squares[k] * step[k] - pull * (own[k] - shared[k]);
      bias[label] += biasRate * sum(way) - pull * (bias[label] - sharedBias[label]);
    }
  }

  const drift = weight.map((row, label) => plus(row, sharedWeight[label], -1));
  const weightDelta = new Float32Array(width * count);
  drift.forEach((row, label) => row.forEach((value, k) => (weightDelta[k * count + label] = value)));
  const biasDelta = Float32Array.from(drift, (row, label) => bias[label] - sharedBias[label] - atOrigin(row));
  return { weight: { shape: [width, count], data: weightDelta }, bias: { shape: [count], data: biasDelta } };
}

/**
 * A device with few examples takes few steps a round, so it needs longer ones.
 * @param {number} examples
 */
function usualRate(examples) {
  return examples < 300 ? 0.02 : examples < 3000 ? 0.01 : 0.004;
}

/**
 * The examples of each step, as places in the shard.
 * @param {Shard} shard
 * @param {Settings} settings
 * @param {number} round
 */
function* batches({ device, labels }, settings, round) {
  const random = generator("batches", settings.seed, round, device);
  const steps = Math.ceil(labels.length / settings.batch_size);
  for (let epoch = 0; epoch < settings.local_epochs; epoch++) {
    const order = random.permutation(settings.balancing === "resample" ? resampled(labels.map(Number), random) : labels.length);
    /** @type {number[][]} */
    const plan = range(steps).map(() => []);
    order.forEach((place, i) => {
      plan[settings.even_batches ? i % steps : Math.floor(i / settings.batch_size)].push(place);
    });
    yield* plan;
  }
}

/**
 * As many places as there are examples, evenly over the labels: rare ones repeat and common ones thin.
 * @param {number[]} labels
 * @param {Generator} random
 */
function resampled(labels, random) {
  const present = random.permutation([...new Set(labels)].sort((one, other) => one - other));
  const everyPlace = range(labels.length);
  return present.flatMap((label, turn) => {
    const places = random.permutation(everyPlace.filter((place) => labels[place] === label));
    return range(Math.ceil((labels.length - turn) / present.length)).map((i) => places[i % places.length]);
  });
}

/**
 * Inverse label frequencies, which average to one.
 * @param {import("./matrices.js").Vector} shares
 */
export function labelWeights(shares) {
  const present = shares.filter((share) => share > 0).length;
  return Float64Array.from(shares, (share) => Math.min(1 / (share * present), MAX_LABEL_WEIGHT));
}
