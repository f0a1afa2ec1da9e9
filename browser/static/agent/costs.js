// What each round costs a browser, and the owner's daily budget.
// A page cannot read its CPU time, so it counts the time that its work takes. Memory and energy go unmeasured.

/** @import { Store } from "../store/database.js" */
/** @import { Client } from "./client.js" */

const TICK_MS = 250;
/** After a longer gap between two ticks the page was asleep, which costs nothing. */
const LONGEST_GAP_MS = 2000;

/** @param {{ fact: Store["fact"] }} store */
export async function spentTodayS(store) {
  const { day, seconds } = await store.fact("spent");
  return day === new Date().toDateString() ? seconds : 0;
}

export class Costs {
  #spentMs = { encode: 0, train: 0, other: 0 };
  #store;
  #client;

  /**
   * @param {Store} store
   * @param {Client} client
   */
  constructor(store, client) {
    this.#store = store;
    this.#client = client;
  }

  /** @type {<T>(kind: "encode" | "train" | "other", work: () => Promise<T>) => Promise<T>} */
  async spend(kind, work) {
    let [awakeMs, last] = [0, performance.now()];
    const tick = () => {
      awakeMs += Math.min(performance.now() - last, LONGEST_GAP_MS);
      last = performance.now();
    };
    const timer = setInterval(tick, TICK_MS);
    try {
      return await work();
    } finally {
      clearInterval(timer);
      tick();
      this.#spentMs[kind] += awakeMs;
      await this.#store.change(
        async (change) =>
          change.save("spent", {
            day: new Date().toDateString(),
            seconds: (await spentTodayS(change)) + awakeMs / 1000,
          }),
        { durable: false },
      );
    }
  }

  /** The wire's `Cost`, of all that was spent since the last. */
  settle() {
    const [client, { encode, train, other }] = [this.#client, this.#spentMs];
    const inSeconds = (/** @type {number} */ ms) => Math.round(ms) / 1000;
    const cost = {
      encode_s: inSeconds(encode),
      train_s: inSeconds(train),
      transfer_s: inSeconds(client.transferMs),
      cpu_s: inSeconds(encode + train + other),
      bytes_up: client.bytesUp,
      bytes_down: client.bytesDown,
      peak_rss_mb: null,
    };
    client.bytesUp = client.bytesDown = client.transferMs = 0;
    this.#spentMs = { encode: 0, train: 0, other: 0 };
    return cost;
  }
}
