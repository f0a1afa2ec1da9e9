// Follows models/objectives/choices.py: one label for each text, or any number, as choices among options.
// A text's values for the options of all its choices lie in one row, each choice's together.

import { argmax, mean, range, rowsOf, sum } from "./matrices.js";

/** @import { Head } from "./head.js" */
/** @import { Vector } from "./matrices.js" */

/** @typedef {number | ArrayLike<number>} Labels An example's: a label's index, or for each tag 1, 0 or UNKNOWN. */

export const UNKNOWN = -1;
export const UNSAID = 0.2;
const YES = 2;

/** @param {Vector} logits */
export function softmax(logits) {
  const top = logits[argmax(logits)];
  const odds = new Float64Array(logits.length);
  for (let label = 0; label < odds.length; label++) odds[label] = Math.exp(logits[label] - top);
  return normalised(odds);
}

/**
 * Turns odds into probabilities, where they lie.
 * @param {Float64Array} odds
 */
export function normalised(odds) {
  const total = sum(odds);
  for (let label = 0; label < odds.length; label++) odds[label] /= total;
  return odds;
}

const sigmoid = (/** @type {number} */ logit) => (1 + Math.tanh(logit / 2)) / 2;

/** @type {(labels: Labels) => number[]} */
export const choicesOf = (labels) => (typeof labels === "number" ? [labels] : Array.from(labels));

/**
 * `level` is the logit of a label that is neither favoured nor doubted. `descent` is the gradient of an example's loss,
 * negated. `eachChoice` changes the options of one choice at a time. The rest are as in Python.
 * @typedef {object} Objective
 * @property {(logits: Vector) => Float64Array} byOption
 * @property {(values: Float64Array) => Float64Array} byLabel
 * @property {(values: Float64Array, change: (options: Float64Array, choice: number) => Float64Array) => Float64Array} eachChoice
 * @property {(logits: Vector) => number} level
 * @property {(logits: Vector) => Float64Array} probabilities
 * @property {(logits: Vector) => boolean[]} given
 * @property {(logits: Vector, labels: Labels) => Float64Array} descent
 * @property {number} extraGroups
 */

/** @type {Objective} */
const ONE_LABEL = {
  byOption: (logits) => Float64Array.from(logits),
  byLabel: (values) => values,
  eachChoice: (values, change) => change(values, 0),
  level: mean,
  probabilities: softmax,
  given: (logits) => has(argmax(logits), logits.length),
  descent: (logits, labels) => residual(softmax(logits), labels),
  extraGroups: 0,
};

/** @type {Objective} */
const ANY_LABELS = {
  byOption: (logits) => new Float64Array(2 * logits.length).map((_, at) => (at % 2 ? logits[at >> 1] : 0)),
  byLabel: (values) => values.filter((_, at) => at % 2),
  eachChoice: (values, change) => joined(rowsOf(values, values.length / 2).map((each, at) => change(Float64Array.from(each), at))),
  level: () => 0,
  probabilities: (logits) => Float64Array.from(logits, sigmoid),
  given: (logits) => Array.from(logits, (logit) => logit > 0),
  descent: (logits, labels) =>
    Float64Array.from(choicesOf(labels), (option, tag) => {
      const yes = sigmoid(logits[tag]);
      return option === 1 ? YES * (1 - yes) : option === 0 ? -yes : -UNSAID * yes * (1 - yes);
    }),
  extraGroups: 1,
};

/** @type {(head: Pick<Head, "multiLabel">) => Objective} */
export const objectiveFor = ({ multiLabel }) => (multiLabel ? ANY_LABELS : ONE_LABEL);

/** @type {(labels: Labels) => Objective} */
const objectiveOf = (labels) => (typeof labels === "number" ? ONE_LABEL : ANY_LABELS);

/** @type {(parts: Float64Array[]) => Float64Array} */
export const joined = (parts) => Float64Array.from(parts.flatMap((part) => [...part]));

/**
 * Whether an example has each of so many labels.
 * @type {(labels: Labels, count: number) => boolean[]}
 */
export const has = (labels, count) => range(count).map((label) => (typeof labels === "number" ? label === labels : labels[label] === 1));

/** @type {(labels: Labels, label: number) => boolean} */
export const isMade = (labels, label) => typeof labels === "number" || labels[label] !== UNKNOWN;

/** @type {(head: Head) => number} */
export const groupCount = (head) => head.labels.length + objectiveFor(head).extraGroups;

/**
 * The groups that an example is in, each with its share. They add up to one.
 * @type {(labels: Labels) => [number, number][]}
 */
export function groupsOf(labels) {
  if (typeof labels === "number") return [[labels, 1]];
  const tags = range(labels.length).filter((tag) => labels[tag] === 1);
  return tags.length ? tags.map((tag) => [tag, 1 / tags.length]) : [[labels.length, 1]];
}

/**
 * Whether an example has each label, and whether it is given it. A choice that was not made is in neither.
 * @type {(logits: Vector, labels: Labels) => boolean[][]}
 */
export const compare = (logits, labels) => [
  has(labels, logits.length),
  objectiveOf(labels).given(logits).map((isGiven, label) => isGiven && isMade(labels, label)),
];

/**
 * The probability of all the choices that an example has made.
 * @type {(logits: Vector, labels: Labels) => number}
 */
export function likelihood(logits, labels) {
  const [{ byOption, eachChoice }, choices] = [objectiveOf(labels), choicesOf(labels)];
  const options = rowsOf(eachChoice(byOption(logits), softmax), choices.length);
  return choices.reduce((total, option, choice) => total * (option === UNKNOWN ? 1 : options[choice][option]), 1);
}

/**
 * What is missing from the probabilities of each option. A choice that was not made lacks nothing.
 * @type {(probabilities: Vector, labels: Labels) => Float64Array}
 */
export function residual(probabilities, labels) {
  const choices = choicesOf(labels), size = probabilities.length / choices.length;
  const lacking = new Float64Array(probabilities.length);
  for (let at = 0; at < lacking.length; at++) {
    const option = choices[Math.floor(at / size)];
    if (option !== UNKNOWN) lacking[at] = Number(at % size === option) - probabilities[at];
  }
  return lacking;
}

/**
 * For each choice, the examples in which it was made: the values of its options, and the option that was chosen.
 * @type {(rows: Float64Array[], labels: Labels[]) => { rows: Float64Array[], chosen: number[] }[]}
 */
export function byChoice(rows, labels) {
  const choices = labels.map(choicesOf), size = rows[0].length / choices[0].length;
  return choices[0].map((_, choice) => {
    const made = range(rows.length).filter((each) => choices[each][choice] !== UNKNOWN);
    return { rows: made.map((each) => rows[each].subarray(choice * size, (choice + 1) * size)), chosen: made.map((each) => choices[each][choice]) };
  });
}
