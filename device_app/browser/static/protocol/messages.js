// Follows protocol/messages.py. The coordinator leaves out a field that has its default.

export const MAX_HEAD_BYTES = 4 * 1024 * 1024;
export const MAX_WAIT_MS = 30_000;
export const HEARTBEAT_MS = 15_000;
export const LEAST_FLOOR = 3;

/** @typedef {"enrolled" | "ready" | "preparing" | "no_examples" | "sitting_out"} DeviceState */
/** @typedef {{ number: number, purpose: "survey" | "train" | "evaluate", cohort: number, least: number }} Sum */
/** @typedef {{ devices: number, keys: Uint8Array, senders: number[], sealed: Uint8Array, present: number[] }} Brief */
/** @typedef {{ run: string, epsilon?: number, delta?: number }} Terms */
/** @typedef {{ status: "accepted" | "refused" | "late", reason?: string }} Receipt */

/**
 * @typedef {object} Task
 * @property {string} id
 * @property {"survey" | "train" | "evaluate" | "keys" | "shares" | "unmask"} kind
 * @property {string} run
 * @property {number} round
 * @property {string} bundle
 * @property {string} head
 * @property {any} settings Every key of protocol/settings.py.
 * @property {string} [rival]
 * @property {Sum} [sum]
 * @property {Brief} [brief]
 */

/**
 * @typedef {object} Orders
 * @property {string} bundle
 * @property {string} head
 * @property {number} [round]
 * @property {boolean} [done]
 * @property {Task} [task]
 * @property {number} [wait_s]
 * @property {string} [unable]
 * @property {string} [label_means]
 * @property {string} [resting]
 * @property {Terms} [secure]
 */

/**
 * @typedef {object} Report
 * @property {string} task
 * @property {object} [cost]
 * @property {object | null} [metrics]
 * @property {{ public: Uint8Array, floor: number }} [keys]
 * @property {Uint8Array} [sealed]
 * @property {Uint8Array} [shares]
 * @property {string} [declined]
 */

/** @param {object} message */
export function encodeMessage(message) {
  const asText = (/** @type {Uint8Array} */ bytes) => btoa(String.fromCharCode(...bytes));
  return JSON.stringify(message, (_, value) => (value instanceof Uint8Array ? asText(value) : value));
}

/** @param {string} text */
export function decodeMessage(text) {
  const asBytes = (base64 = "") => Uint8Array.from(atob(base64), (character) => character.charCodeAt(0));
  return JSON.parse(text, (key, value) =>
    key === "brief"
      ? { senders: [], present: [], ...value, keys: asBytes(value.keys), sealed: asBytes(value.sealed) }
      : value,
  );
}

/**
 * Any text, made to fit a `Line`, or with a limit of 64 a `Name`.
 * @param {string} text
 */
export function asLine(text, limit = 300) {
  return [...text.replace(/[\p{Cc}\p{Cs}\s]+/gu, " ").trim()].slice(0, limit).join("");
}
