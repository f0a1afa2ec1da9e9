// What `/api/state` answers, and how to follow it from one answer to the next.

/**
 * @typedef {{ text: string, label: string | string[] }} Rating
 * @typedef {object} State
 * @property {{ name: string, coordinator: string, state: string, head_sha256: string, examples: number, to_rate: number,
 *   held_back: boolean, multi_label: boolean, examples_by_label: Record<string, number>, labels_to_share: Record<string, string> }} device
 * @property {string[]} labels
 * @property {Rating | null} undoable
 * @property {boolean} untold Whether the device has left, and its coordinator has yet to hear.
 * @property {{ examples: number, erasures: number }} revision
 */

/**
 * Changes whenever a prediction might.
 * @param {State} state
 */
export const versionOf = ({ device, revision }) => `${device.head_sha256} ${revision.examples}`;

/**
 * A label by its name now. A renamed one keeps its place in the run's list.
 * @param {string} label
 * @param {string[]} before
 * @param {string[]} now
 */
export const renamed = (label, before, now) => (now.includes(label) ? label : (now[before.indexOf(label)] ?? label));
