// Follows models/privacy/bounded.py: sums in which each text's part is bounded and charged, in units of the noise to come.

import { textMu } from "../protocol/messages.js";
import { basisDelta, MAX_EXAMPLES } from "./basis.js";
import { isLearned, isSurveyed, Purse, strengthOf } from "./budgets.js";
import { blocksOf, columnsOf, featureScales } from "./head.js";
import { clip, dot, plus, range, rowsOf, scaled, sum, sumOfRows } from "./matrices.js";
import { adaptingOffsets } from "./adaptation.js";
import { compare, groupCount, groupsOf, has, likelihood, objectiveFor } from "./objective.js";
import { at, pick } from "./shard.js";
import { centreOf, scaledPower, varianceOf } from "./survey.js";
import { labelWeights } from "./trainer.js";

/** @import { Allowance } from "../protocol/messages.js" */
/** @import { Head } from "./head.js" */
/** @import { Shard } from "./shard.js" */
/** @import { LabelMeans } from "./survey.js" */

/**
 * @typedef {object} Texts A device's examples, and by the places in `texts`, what their texts have to spend.
 * @property {Shard} shard
 * @property {number[]} texts
 * @property {number[]} room
 * @property {import("./budgets.js").Account[]} accounts
 */

/** @typedef {{ figures: Record<string, Float64Array>, costs: Float64Array, surveyed?: number[], learned?: number[] }} Spending */
/** @typedef {(count: number) => Float64Array} Noise */

const [BIAS_FEATURE, SURVEY_SCALAR, MOST_POWER, ROOM] = [0.3, 0.25, 4, 1.25];
const SIZES = { examples: 0.5, loss: 0.4, right: 0.4, gain: 0.4, labels: 0.55 };
const USUAL_TAGS = 3;
const COUNT_SIZES = { texts: 0.4, budgets: 0.4, errors: 0.4, by_label: 0.72 };
const [BASIS_PART, PRIOR_PART, PRESENCE_PART] = [0.75, 0.05, 0.1];

/** @type {(shard: Shard, settings: any) => number[]} */
export const trainedOn = ({ validation }, { hold_out: holdsOut }) =>
  range(validation.length).filter((place) => !(holdsOut && validation[place]));

/**
 * The places of the examples that none of the allowance's learned periods stands for.
 * @type {(own: Texts, settings: any, allowance: Allowance, surveyedOnly: boolean) => number[]}
 */
export const unlearned = ({ shard, texts, accounts }, settings, allowance, surveyedOnly) =>
  trainedOn(shard, settings).filter((place) => {
    const account = accounts[texts[place]];
    return !isLearned(account, allowance) && (!surveyedOnly || isSurveyed(account, allowance));
  });

const finite = (/** @type {number} */ value) => (Number.isFinite(value) ? value : 0);

/** With huge features or weights, a coordinator could make a text's presence show through an overflow. */
const LARGEST = 1e3;
export const tamed = (/** @type {ArrayLike<number>} */ row) => Float64Array.from(row, (value) => clip(value || 0, -LARGEST, LARGEST));

/**
 * An example's shares add up to one, so however many labels it has, its part is no longer for them.
 * @type {(sums: Float64Array, labels: import("./objective.js").Labels, value: number) => void}
 */
export const addByGroup = (sums, labels, value) => groupsOf(labels).forEach(([group, share]) => (sums[group] += share * value));

/** @type {(own: Texts, head: Head, settings: any, allowance: Allowance) => Spending} */
export function countTexts(own, head, settings, allowance) {
  const [{ shard, texts, room, accounts }, places] = [own, unlearned(own, settings, allowance, false)];
  const [purse, logits] = [new Purse(texts, room), logitsOf(head, at(shard.features, places).map(tamed))];
  const parts = places.map((place, each) => {
    const [truth, said] = compare(logits[each], shard.labels[place]);
    const isWrong = Number(truth.some((isTrue, label) => isTrue !== said[label]));
    const values = [1, strengthOf(accounts[texts[place]], textMu(settings)), isWrong, isWrong];
    return Object.values(COUNT_SIZES).map((size, part) => allowance.gain * size * values[part]);
  });
  const sums = [1, 1, 1, groupCount(head)].map((size) => new Float64Array(size));
  purse.release(places, parts.map((values) => Math.hypot(...values)), 1).forEach((share, each) => {
    for (const part of range(3)) sums[part][0] += share * parts[each][part];
    addByGroup(sums[3], shard.labels[places[each]], share * parts[each][3]);
  });
  return { figures: Object.fromEntries(Object.keys(COUNT_SIZES).map((name, part) => [name, sums[part]])), costs: purse.costs };
}

/** @type {(own: Texts, head: Head, settings: any, allowance: Allowance) => Spending} */
export function labelSums({ shard, texts, room, accounts }, head, settings, { gain, share, surveyed }) {
  const [{ width }, scales, byBlock] = [head, featureScales(head), new Float64Array(blocksOf(head))];
  const isNew = (/** @type {number} */ place) => share > 0 && !isSurveyed(accounts[texts[place]], { surveyed });
  const [purse, places] = [new Purse(texts, room), trainedOn(shard, settings).filter(isNew)];
  const [features, counts] = [new Float64Array(groupCount(head) * width), new Float64Array(groupCount(head))];
  const shares = purse.release(places, places.map(() => gain * Math.sqrt(1 + (byBlock.length > 1 ? 4 : 3) * SURVEY_SCALAR ** 2)), 1);
  let power = 0;
  places.forEach((place, each) => {
    const [row, label, weight] = [tamed(shard.features[place]).map((value, at) => value * scales[at]), shard.labels[place], gain * shares[each]];
    const squares = dot(row, row), scale = weight / Math.sqrt(Math.max(squares, 1e-30));
    for (const [group, part] of groupsOf(label)) row.forEach((value, column) => (features[group * width + column] += part * scale * value));
    addByGroup(counts, label, SURVEY_SCALAR * weight);
    power += SURVEY_SCALAR * weight * Math.min(squares / width / MOST_POWER, 1);
    rowsOf(row, byBlock.length).forEach((block, at) => (byBlock[at] += (SURVEY_SCALAR * weight * dot(block, block)) / Math.max(squares, 1e-30)));
  });
  const figures = { features, counts, examples: Float64Array.of(sum(counts)), power: Float64Array.of(power) };
  return { figures: byBlock.length > 1 ? { ...figures, by_block: byBlock } : figures, costs: purse.costs, surveyed: at(texts, places) };
}

/** @type {(own: Texts, head: Head, rival: Head | null, allowance: Allowance) => Spending} */
export function scores({ shard, texts, room }, head, rival, { gain }) {
  const [purse, count] = [new Purse(texts, room), head.labels.length];
  const places = range(texts.length).filter((place) => shard.validation[place]);
  const shares = purse.release(places, places.map(() => gain * Math.hypot(...Object.values(SIZES))), 1);
  const [ours, theirs] = [head, rival ?? head].map((each) => logitsOf(each, at(shard.features, places).map(tamed)));
  const [examples, loss, right, gained] = range(4).map(() => new Float64Array(1));
  const [hits, missed, mistaken] = range(3).map(() => new Float64Array(count));
  places.forEach((place, each) => {
    const [label, weight] = [shard.labels[place], gain * shares[each]], [truth, said] = compare(ours[each], label);
    const [own, rivals] = [ours, theirs].map((logits) => -Math.log(likelihood(logits[each], label) + 1e-30));
    const [found, wrong] = [range(count).filter((at) => truth[at] && said[at]), range(count).filter((at) => truth[at] !== said[at])];
    const size = (SIZES.labels * weight) / Math.sqrt(Math.max(found.length + wrong.length / 2, head.multiLabel ? USUAL_TAGS : 1));
    examples[0] += SIZES.examples * weight;
    loss[0] += SIZES.loss * weight * clip(own / (2 * Math.log(count) + 1), 0, 1);
    right[0] += SIZES.right * weight * (1 - wrong.length / Math.max(2 * found.length + wrong.length, 1));
    gained[0] += SIZES.gain * weight * clip(rivals - own, -1, 1);
    for (const at of found) hits[at] += size;
    for (const at of wrong) (truth[at] ? missed : mistaken)[at] += size / Math.SQRT2;
  });
  return { figures: { examples, loss, right, gain: gained, hits, missed, mistaken }, costs: purse.costs };
}

/**
 * The sum of the device's local steps, and any step on the taste basis. Every step but the last gets all its noise.
 * @type {(own: Texts, head: Head, means: LabelMeans | null, task: any, noise: Noise) => Spending}
 */
export function descend(own, head, means, { settings, allowance, round }, noise) {
  const [{ shard, texts, room }, count] = [own, head.labels.length];
  const [purse, places] = [new Purse(texts, room), unlearned(own, settings, allowance, allowance.surveyed_only)];
  const [present, learned] = [new Float64Array(groupCount(head)), allowance.share ? at(texts, unlearned(own, settings, allowance, true)) : []];
  purse.release(places, places.map(() => allowance.presence), PRESENCE_PART).forEach((share, each) => {
    addByGroup(present, shard.labels[places[each]], allowance.presence * share);
  });
  purse.settle();
  const [features, labels, { gain, step, pull }] = [at(shard.features, places).map(tamed), at(shard.labels, places), allowance];
  const centre = means ? tamed(centreOf(means)) : new Float64Array(head.width);
  const scales = featureScales(head);
  const length = Math.sqrt(head.width * (means ? clip(Math.min(ROOM * varianceOf(means, scales), scaledPower(means, scales)), 0.01, MOST_POWER) : 1));
  const centred = features.map((row) => Float64Array.of(...plus(row, centre, -1).map((value, at) => (value * scales[at]) / length), BIAS_FEATURE));
  const importance = settings.balancing !== "none" && head.prior ? labelWeights(head.prior) : null;
  const [objective, weights] = [objectiveFor(head), labels.map((label) => importance?.[Number(label)] ?? 1)];
  let [part, shared] = [head.rank ? 1 - BASIS_PART : 1, logitsOf(head, features)];
  if (settings.adaptation === "fedhumor") {
    const size = (gain * Math.sqrt(PRIOR_PART)) / 2, tallies = scaled(noise(2 * count), 1 / size);
    const parts = labels.map((label, each) => Float64Array.of(...has(label, count).map(Number), ...objective.probabilities(shared[each])));
    const lengths = parts.map((each, at) => size * weights[at] * Math.sqrt(Math.max(dot(each, each), 2)));
    purse.release(places, lengths, PRIOR_PART).forEach((share, each) => {
      parts[each].forEach((value, at) => (tallies[at] += share * weights[each] * value));
    });
    const [chosen, given] = rowsOf(tallies, 2);
    const offsets = adaptingOffsets(chosen, given, 1 / size, settings.beta);
    shared = shared.map((logits) => plus(logits, offsets));
    part -= PRIOR_PART;
  }

  let total = range(count).map(() => new Float64Array(head.width + 1));
  for (let epoch = 0; epoch < settings.local_epochs; epoch++) {
    if (epoch) total = total.map((row) => plus(row, noise(row.length)));
    const logits = shared.map((before, each) => (epoch ? plus(before, total.map((row) => dot(row, centred[each])), step) : before));
    if (settings.strategy === "fedprox") total = total.map((row) => scaled(row, 1 - pull * settings.mu));
    const ways = logits.map((values, each) =>
      scaled(objective.descent(values, labels[each]), gain * weights[each]).map(finite),
    );
    const lengths = ways.map((way, each) => Math.sqrt(dot(way, way) * dot(centred[each], centred[each])));
    const shares = purse.release(places, lengths, part / settings.local_epochs);
    const wayOf = (/** @type {number} */ label) => Float64Array.from(ways, (way, each) => way[label] * shares[each]);
    if (places.length) total = total.map((row, label) => plus(row, sumOfRows(centred, wayOf(label))));
  }
  const flat = new Float64Array(count * (head.width + 1)).map((_, place) => total[place % count][Math.floor(place / count)]);
  if (!head.rank) return { figures: { descent: flat, present }, costs: purse.costs, learned };

  const paying = purse.payWhole(trainedOn(shard, settings), BASIS_PART, (2 * allowance.whole) ** 2).slice(-MAX_EXAMPLES);
  const basis = new Float64Array(head.width * count * head.rank);
  try {
    basis.set(basisDelta(head, pick(shard, paying), settings, round).data.map(finite));
  } catch {
    // Whether its equations can be solved depends on the texts, so a failure must not show.
  }
  const longest = Math.max(Math.sqrt(dot(basis, basis)), 1e-30);
  return { figures: { descent: flat, present, basis: scaled(basis, allowance.whole / longest) }, costs: purse.costs, learned };
}

/** @type {(head: Head, features: Float64Array[]) => Float64Array[]} */
export function logitsOf(head, features) {
  const [columns, bias] = [columnsOf(head).slice(0, head.labels.length).map(tamed), tamed(head.tensors.bias.data)];
  return features.map((row) => bias.map((own, label) => own + dot(row, columns[label])));
}
