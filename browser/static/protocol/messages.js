// Follows protocol/messages.py. The coordinator leaves out a field that has its default.

import { EdgewitError } from "./errors.js";

export const MAX_HEAD_BYTES = 12 * 1024 * 1024;
export const MAX_ANSWER_BYTES = 2 * MAX_HEAD_BYTES + 64 * 1024;
/** How long an answer may take: the longest that a check-in is held, and then some. */
export const PATIENCE_MS = 45_000;
export const HEARTBEAT_MS = 15_000;
export const LEAST_FLOOR = 3;
/** The kinds of task that a device answers in any state. They cost little, and the others' work needs them. */
export const OWED = ["sign", "unmask"];

/** @typedef {"enrolled" | "ready" | "preparing" | "no_examples" | "sitting_out"} DeviceState */
/** @typedef {{ run: string, epsilon?: number, delta?: number }} PrivacyTerms */
/** @typedef {{ status: "accepted" | "refused" | "late", reason?: string }} Receipt */

/**
 * @typedef {object} Sum
 * @property {number} number
 * @property {string} purpose
 * @property {number} cohort
 * @property {number} least
 * @property {string} terms
 * @property {number[]} shape
 * @property {Uint8Array[]} committee
 * @property {string} [inputs]
 * @property {Uint8Array[]} signatures
 */

/** @typedef {typeof NO_ALLOWANCE} Allowance */

/** Its fields are in Python's order. */
export const NO_ALLOWANCE = {
  rests: 0,
  survey: 0,
  share: 0,
  gain: 1,
  step: 1,
  pull: 0,
  whole: 0,
  presence: 0,
  surveyed_only: false,
  surveyed: /** @type {number[]} */ ([]),
  learned: /** @type {number[]} */ ([]),
};
/** A task lists so many of a run's latest periods. If the list is full, all earlier ones count as in it. */
export const MOST_PERIODS = 64;
/** Each text's budget by default, and the most that a device allows without its owner's leave. */
export const TEXT_PRIVACY = 6;

/**
 * Each text's budget, or 0 if it is off.
 * @type {(settings: { text_privacy?: unknown }) => number}
 */
export const textMu = ({ text_privacy: mu }) => (mu === "live" ? TEXT_PRIVACY : typeof mu === "number" ? mu : 0);

/**
 * @typedef {object} Task
 * @property {string} id
 * @property {string} kind That of a query, or of a sum's "sign" or "unmask".
 * @property {string} run
 * @property {number} round
 * @property {string} bundle
 * @property {string} head
 * @property {any} settings Every key of protocol/settings.py.
 * @property {string} [rival]
 * @property {Sum} [sum]
 * @property {number} [resets]
 * @property {Allowance} [allowance]
 * @property {number} [period]
 * @property {number} [check]
 * @property {string} [label_list]
 * @property {string} [label_means]
 */

/**
 * @typedef {object} CheckInReply
 * @property {string} bundle
 * @property {string} head
 * @property {string} label_list
 * @property {number} [round]
 * @property {boolean} [done]
 * @property {Task} [task]
 * @property {number} [wait_s]
 * @property {string} [unable]
 * @property {string} [label_means]
 * @property {string} [resting]
 * @property {boolean} [paused]
 * @property {string} [waiting]
 * @property {PrivacyTerms} [secure]
 * @property {number} [text_privacy]
 */

/** @typedef {{ task: string, cost?: object, declined?: string }} Report */

/**
 * @typedef {object} Metrics
 * @property {number} examples
 * @property {number} loss
 * @property {number} f1
 * @property {number} personal_loss
 * @property {number} personal_f1
 * @property {number | null} [rival_loss]
 * @property {number[]} by_label
 */

/** @param {string} text */
export function decodeMessage(text) {
  const asBytes = (base64 = "") => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return JSON.parse(text, (key, value) =>
    key === "sum" && value
      ? { ...value, committee: (value.committee ?? []).map(asBytes), signatures: (value.signatures ?? []).map(asBytes) }
      : key === "allowance" && value
        ? { ...NO_ALLOWANCE, ...value }
        : value,
  );
}

/**
 * Refuse a reply whose terms, or whose task, would mean something else to the code that guards the owner.
 * @param {any} reply
 * @param {string[]} purposes The kinds of the queries that the device knows.
 * @returns {CheckInReply}
 */
export function checkedReply(reply, purposes) {
  const { task, secure: terms } = reply;
  /** @type {(value: unknown, least: number, most: number) => boolean} */
  const isWithin = (value, least, most) => typeof value === "number" && least <= value && value <= most;
  const isHex = (/** @type {unknown} */ value) => typeof value === "string" && /^[0-9a-f]{32,64}$/.test(value);
  const checks = [
    [reply.bundle, reply.head, reply.label_list].every(isHex) && isWithin(reply.wait_s ?? 0, 0, 86_400),
    !terms ||
      (isHex(terms.run) && isWithin(terms.epsilon ?? 1, 0.001, 1e6) && isWithin(terms.delta ?? 1e-5, 1e-15, 0.1)),
    !task || ([task.id, task.run, task.head].every(isHex) && task.bundle === reply.bundle),
    !task || [...purposes, ...(task.sum ? OWED : [])].includes(task.kind),
    !task || (["uniform", "examples"].includes(task.settings?.weighting) && isWithin(task.settings.dp_noise, 0, 1000)),
    !task?.sum || (purposes.includes(task.sum.purpose) && [task.sum.purpose, ...OWED].includes(task.kind)),
    !task?.sum || (task.label_list === reply.label_list && task.label_means === reply.label_means),
    !task?.sum || isSum(task.sum),
    !task || [task.period, task.check].every((each) => Number.isInteger(each ?? 0) && isWithin(each ?? 0, 0, 1e15)),
    isWithin(reply.text_privacy ?? 1, 0.01, 1000),
    !task || !textMu(task.settings ?? {}) || OWED.includes(task.kind) || isBounded(task),
  ];
  if (!checks.every(Boolean)) throw new EdgewitError("The coordinator's answer is not a valid one. Tell its operator.");
  return reply;
}

/**
 * The most inputs that a sum can hold. Small cohorts all have the same, and so share one scale.
 * @param {Sum} sum
 */
export const roomOf = ({ cohort }) => Math.max(cohort, 64);

/** @param {Task} task */
function isBounded({ allowance, settings }) {
  if (!allowance) return false;
  const { surveyed_only: waits, surveyed, learned, ...numbers } = allowance;
  const hasPeriods = [surveyed, learned].every((each) => Array.isArray(each) && each.length <= MOST_PERIODS);
  const isAmount = (/** @type {unknown} */ value) => typeof value === "number" && value >= 0 && value <= 1e15;
  if (!hasPeriods || typeof waits !== "boolean" || ![...Object.values(numbers), ...surveyed, ...learned].every(isAmount)) return false;
  const { local_epochs: epochs, max_examples: most, beta, plain_share: plain, mu } = settings;
  const hasSettings = Number.isInteger(epochs) && epochs >= 1 && most >= 1 && [most, beta, plain, mu].every(Number.isFinite);
  return hasSettings && textMu(settings) >= 0.01 && allowance.share <= 1 && allowance.gain > 0 && allowance.gain <= 1e6;
}

/** @param {Sum} sum */
function isSum({ number, cohort, least, shape, committee, inputs }) {
  const isCount = (/** @type {number} */ value) => Number.isSafeInteger(value) && value >= 0;
  const hasShape = Array.isArray(shape) && shape.length === 2 && [1, 2].includes(shape[0]);
  const hasList = inputs === undefined || (typeof inputs === "string" && /^[0-9a-f]{64}$/.test(inputs));
  return hasShape && hasList && [number, cohort, least, ...shape].every(isCount) && committee.every(({ length }) => length === 64);
}

/**
 * Any text, made to fit a `Line`, or with a limit of 64 a `Name`.
 * @param {string} text
 */
export function asLine(text, limit = 300) {
  return [...text.replace(/[\p{Cc}\p{Cs}\s]+/gu, " ").trim()].slice(0, limit).join("");
}
