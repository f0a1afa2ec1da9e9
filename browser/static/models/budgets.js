// Follows models/privacy/budgets.py: each text's lifetime budget, in Gaussian differential privacy.

/** @typedef {{ spent: number, rested: number, surveyed: number }} Account */

const PERIOD_SHARE = 0.7;

/** @type {Account} */
export const NEW_ACCOUNT = { spent: 0, rested: 0, surveyed: 0 };

/**
 * What a text may still spend before the run's next rest.
 * @type {(account: Account, mu: number) => number}
 */
export const leftOf = ({ spent, rested }, mu) => Math.max(rested + PERIOD_SHARE * (mu ** 2 - rested) - spent, 0);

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
