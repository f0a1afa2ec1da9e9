// Follows device_app/trust/evaluating.py: scoring a person's classifier on their own examples, by leaving out.

import { labelsOf, outputsOfMany } from "../head.js";
import { range } from "../matrices.js";
import { isRight } from "../metrics.js";
import { compare, likelihood, objectiveFor } from "../objective.js";
import { fitPersonal, USUAL_FLEET, withFeedback } from "../personal/fitting.js";
import { byOption, ofOptions } from "../personal/part.js";
import { at, pick } from "../shard.js";
import { flattery } from "./flattery.js";
import { scoresOf } from "./intervals.js";

/** @import { Evaluation } from "../../trust.js" */
/** @import { Head } from "../head.js" */
/** @import { Labels } from "../objective.js" */
/** @import { Shard } from "../shard.js" */
/** @import { LabelMeans } from "../survey.js" */
/** @typedef {{ isFeedback: boolean[], isTrained: boolean[], isNoised: boolean }} Marks As in Python's `Trials`. */

const [LISTED, GOLDEN] = [10, (5 ** 0.5 - 1) / 2];

/**
 * With no fleet, a browser has only a personal part.
 * @type {(head: Head, shard: Shard & { texts: string[] }, fleet: LabelMeans | null, marks: Marks) => Evaluation}
 */
export function evaluate(head, shard, fleet, { isFeedback, isTrained, isNoised }) {
  const [names, count, outputs] = [labelsOf(head), head.labels.length, outputsOfMany(head, shard.features)];
  const logits = outputs.map((row) => Float64Array.from(row.subarray(0, count)));
  const flattered = isTrained.includes(true) ? flattery(head, logits, shard.labels, isTrained, fleet?.examples || USUAL_FLEET, isNoised) : [[]];
  const versions = flattered.map((steps) => outputs.map((row, i) => row.map((value, label) => value - (steps[i]?.[label] ?? 0))));
  const [blank, { labels }] = [withoutWeights(head), shard];
  const personal = leftOut(head, shard, fleet, isFeedback, versions);
  const alone = leftOut(blank, shard, null, isFeedback, [outputsOfMany(blank, shard.features)]);
  const heads = versions.map((rows) => rows.map((row) => objectiveFor(head).byLabel(byOption(head, row.subarray(0, count)))));
  const middle = personal[personal.length >> 1];
  return {
    ...scoresOf(names, personal, labels),
    examples: labels.length,
    head_round: head.round,
    head_alone: scoresOf(names, heads, labels),
    no_fleet: scoresOf(names, alone, labels),
    ...mistakes(names, shard.texts, middle, labels),
  };
}

/** @type {(head: Head) => Head} */
function withoutWeights(head) {
  const zeros = Object.entries(head.tensors).map(([name, tensor]) => [name, { ...tensor, data: new Float32Array(tensor.data.length) }]);
  return { ...head, isUntrained: true, tensors: Object.fromEntries(zeros) };
}

/**
 * For each version of the head's outputs, each example's logits from a personal part that was fitted without its text.
 * @type {(head: Head, shard: Shard & { texts: string[] }, fleet: LabelMeans | null, isFeedback: boolean[], versions: Float32Array[][]) => Float64Array[][]}
 */
function leftOut(head, shard, fleet, isFeedback, versions) {
  const size = shard.labels.length, count = size <= 300 ? 10 : size <= 3000 ? 5 : 3;
  const numbers = new Map([...new Set(shard.texts)].map((text, number) => [text, number]));
  const folds = shard.texts.map((text) => Math.floor((((numbers.get(text) ?? 0) * GOLDEN) % 1) * count));
  /** @type {Float64Array[][]} */
  const found = versions.map(() => []);
  for (const fold of new Set(folds)) {
    const [held, rest] = [true, false].map((isHeld) => range(size).filter((i) => (folds[i] === fold) === isHeld));
    const personal = withFeedback(fitPersonal(head, pick(shard, rest), fleet), head, pick(shard, rest.filter((i) => isFeedback[i])));
    versions.forEach((outputs, version) =>
      ofOptions(personal, head, at(shard.features, held), at(shard.texts, held), at(outputs, held)).forEach((options, i) => {
        const chances = objectiveFor(head).byLabel(options);
        found[version][held[i]] = chances.map((chance, label) => Math.log(chance + 1e-300) - (head.multiLabel ? Math.log(options[2 * label] + 1e-300) : 0));
      }),
    );
  }
  return found;
}

/** @type {(names: string[], texts: string[], logits: Float64Array[], labels: Labels[]) => Pick<Evaluation, "confusions" | "mislabelled">} */
function mistakes(names, texts, logits, labels) {
  const wrong = range(labels.length).filter((i) => !isRight(logits[i], labels[i])).map((i) => {
    const [own, suggested] = compare(logits[i], labels[i]).map((kind) => names.filter((_, label) => kind[label]));
    return { text: texts[i], labels: own, suggested, likely: likelihood(logits[i], labels[i]) };
  });
  /** @type {Map<string, Evaluation["confusions"][number]>} */
  const confusions = new Map();
  for (const { labels: own, suggested } of wrong) {
    for (const label of own.filter((each) => !suggested.includes(each))) {
      for (const other of suggested.filter((each) => !own.includes(each))) {
        const key = JSON.stringify([label, other]);
        confusions.set(key, { label, taken_for: other, count: (confusions.get(key)?.count ?? 0) + 1 });
      }
    }
  }
  return {
    confusions: [...confusions.values()].sort((one, other) => other.count - one.count),
    mislabelled: wrong.sort((one, other) => one.likely - other.likely).slice(0, LISTED),
  };
}
