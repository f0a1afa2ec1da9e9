// Follows models/privacy/budgets.py: each text's lifetime budget, in Gaussian differential privacy.

import { MOST_PERIODS } from "../protocol/messages.js";

/** @typedef {{ spent: number, rested: number, surveyed: number, learned: number, firstSurveyed: number, firstLearned: number }} Account */

const PERIOD_SHARE = 0.7;

export const UNMARKED = { surveyed: 0, learned: 0, firstSurveyed: 0, firstLearned: 0 };

/** @type {Account} */
export const NEW_ACCOUNT = { spent: 0, rested: 0, ...UNMARKED };

/**
 * What a text may still spend before the run's next rest.
 * @type {(account: Account, mu: number) => number}
 */
export const leftOf = ({ spent, rested }, mu) => Math.max(rested + PERIOD_SHARE * (mu ** 2 - rested) - spent, 0);

/**
 * How long a text's part may be, as a share of a new text's.
 * @type {(account: Account, mu: number) => number}
 */
export const strengthOf = (account, mu) => Math.sqrt(leftOf(account, mu) / (PERIOD_SHARE * mu ** 2));

/**
 * Whether a text's mark is that of a task's list of periods.
 * @type {(mark: number, periods: number[]) => boolean}
 */
const isAmong = (mark, periods) => periods.includes(mark) || (periods.length === MOST_PERIODS && mark > 0 && mark < periods[0]);

/** @type {(account: Account, allowance: { surveyed: number[] }) => boolean} */
export const isSurveyed = (account, { surveyed }) => isAmong(account.surveyed, surveyed) || isAmong(account.firstSurveyed, surveyed);

/** @type {(account: Account, allowance: { learned: number[] }) => boolean} */
export const isLearned = (account, { learned }) => isAmong(account.learned, learned) || isAmong(account.firstLearned, learned);

/** What a device's texts may spend on one answer, and the `costs` that they have run up in it. */
export class Purse {
  #texts;
  #room;

  /**
   * @param {number[]} texts For each example, the place of its text in `room`.
   * @param {number[]} room
   */
  constructor(texts, room) {
    this.#texts = texts;
    this.#room = room;
    this.costs = new Float64Array(room.length);
  }

  /** From here on, parts are of what the costs so far have left. Call it once at most. */
  settle() {
    this.#room = this.#room.map((room, text) => Math.max(room - this.costs[text], 0));
  }

  /**
   * For one noised sum, on which a text spends at most `part` of its room. Returns the share that each example
   * may add, of something with that length. A text's examples, one for each of its labels, share its length.
   * @type {(examples: number[], lengths: number[], part: number) => number[]}
   */
  release(examples, lengths, part) {
    const [texts, counts, added] = [examples.map((at) => this.#texts[at]), this.costs.map(() => 0), this.costs.map(() => 0)];
    for (const text of texts) counts[text]++;
    const shares = texts.map((text, at) => {
      const length = Math.min(lengths[at], Math.sqrt(part * this.#room[text]) / counts[text]);
      added[text] += length;
      return length / Math.max(lengths[at], 1e-30);
    });
    added.forEach((length, text) => (this.costs[text] += length ** 2));
    return shares;
  }

  /**
   * The examples that can go into something that has one `cost` for every text in it. Those are charged.
   * @type {(examples: number[], part: number, cost: number) => number[]}
   */
  payWhole(examples, part, cost) {
    const able = examples.filter((at) => part * this.#room[this.#texts[at]] >= cost);
    for (const text of new Set(able.map((at) => this.#texts[at]))) this.costs[text] += cost;
    return able;
  }
}
