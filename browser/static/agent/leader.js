// Choosing the one tab whose agent runs. Web Locks would do it, but plain HTTP has none, and a tab that is
// asleep would keep its lock. Two may lead for a moment, which the coordinator's rule of first answers makes safe.

import { COORDINATOR } from "../store/database.js";

const BEAT_MS = 1000;
const SILENCE_MS = 3500;
const FIRST_WAIT_MS = 400;

export class Leader {
  #others = new BroadcastChannel(`edgewit agent ${COORDINATOR.pathname}`);
  /** Set while this tab leads. Of two, the later claim holds. */
  #claim = 0;
  #highestClaim = 0;
  #timer;
  #onChange;

  /** @param {() => void} onChange */
  constructor(onChange) {
    this.#onChange = onChange;
    this.#others.onmessage = ({ data }) => this.#hear(data);
    this.#others.postMessage(0);
    this.#timer = setTimeout(() => this.#lead(), FIRST_WAIT_MS);
  }

  get leads() {
    return this.#claim > 0;
  }

  #lead() {
    if (!this.leads) {
      this.#claim = Math.floor(this.#highestClaim) + 1 + Math.random();
      this.#onChange();
    }
    clearTimeout(this.#timer);
    this.#others.postMessage(this.#claim);
    this.#timer = setTimeout(() => this.#lead(), BEAT_MS);
  }

  /** @param {number} claim Another tab's, or 0 from one that has just opened. */
  #hear(claim) {
    if (claim > this.#claim) {
      const led = this.leads;
      [this.#claim, this.#highestClaim] = [0, Math.max(this.#highestClaim, claim)];
      clearTimeout(this.#timer);
      this.#timer = setTimeout(() => this.#lead(), SILENCE_MS);
      if (led) this.#onChange();
    } else if (this.leads) {
      this.#lead();
    }
  }
}
