// Follows protocol/seeds.py: randomness that follows from the run's seed, the round and a device's name.

import { blake2b } from "../runtime/@noble/hashes/blake2.js";

const PCG_MULTIPLIER = 0x2360ed051fc65da44385df649fccf645n;
const POOL_WORDS = 4;

/**
 * 64 bits that are the same in every process and on every machine.
 * @param {...(string | number | bigint)} parts Texts and whole numbers, which both languages write alike.
 */
export function stableHash(...parts) {
  const digest = blake2b(new TextEncoder().encode(parts.join("\x1f")), { dkLen: 8 });
  return new DataView(digest.buffer, digest.byteOffset).getBigUint64(0);
}

/**
 * A stream of its own for each purpose, so that using one never shifts another.
 * @param {string} purpose
 * @param {number | bigint} seed
 */
export function generator(purpose, seed, round = 0, device = "") {
  return new Generator(stableHash(purpose, seed, round, device));
}

/** The stream of NumPy's `Generator(PCG64(entropy))`. It is not for secrets. */
export class Generator {
  #state;
  #increment;
  /** @type {number | null} The unused half of the last 64 bits that were drawn for 32. */
  #spare = null;

  /** @param {bigint} entropy At most 64 bits. */
  constructor(entropy) {
    const [stateHigh, stateLow, streamHigh, streamLow] = spread(entropy);
    this.#increment = BigInt.asUintN(128, (streamHigh << 65n) | (streamLow << 1n) | 1n);
    this.#state = this.#increment + ((stateHigh << 64n) | stateLow);
    this.#next64();
  }

  /**
   * So many numbers from 0 up to 1.
   * @param {number} size
   */
  random(size) {
    return new Float64Array(size).map(() => Number(this.#next64() >> 11n) / 2 ** 53);
  }

  /**
   * The items in a random order. A number stands for the whole numbers below it.
   * @param {number | number[]} items
   */
  permutation(items) {
    const order = typeof items === "number" ? [...Array(items).keys()] : [...items];
    for (let last = order.length - 1; last > 0; last--) {
      const mask = -1 >>> Math.clz32(last);
      let other;
      do other = this.#next32() & mask;
      while (other > last);
      [order[last], order[other]] = [order[other], order[last]];
    }
    return order;
  }

  #next64() {
    this.#state = BigInt.asUintN(128, this.#state * PCG_MULTIPLIER + this.#increment);
    const folded = BigInt.asUintN(64, (this.#state >> 64n) ^ this.#state);
    const turn = this.#state >> 122n;
    return BigInt.asUintN(64, (folded >> turn) | (folded << (64n - turn)));
  }

  #next32() {
    const spare = this.#spare;
    this.#spare = null;
    if (spare !== null) return spare;
    const bits = this.#next64();
    this.#spare = Number(bits >> 32n);
    return Number(BigInt.asUintN(32, bits));
  }
}

/**
 * NumPy's `SeedSequence`, as far as PCG64 uses it: four well-mixed words of 64 bits.
 * @param {bigint} entropy
 */
function spread(entropy) {
  const hashIn = hasher(0x43b0d7e5, 0x931e8875);
  const pool = [Number(BigInt.asUintN(32, entropy)), Number(entropy >> 32n), 0, 0].map(hashIn);
  for (let from = 0; from < POOL_WORDS; from++) {
    for (let to = 0; to < POOL_WORDS; to++) {
      if (to !== from) pool[to] = fold(Math.imul(0xca01f9dd, pool[to]) - Math.imul(0x4973f715, hashIn(pool[from])));
    }
  }
  const halves = [...pool, ...pool].map(hasher(0x8b51f9dd, 0x58f38ded)).map(BigInt);
  return [0, 2, 4, 6].map((low) => halves[low] | (halves[low + 1] << 32n));
}

/**
 * A hash of 32 bits whose key moves on with each use.
 * @param {number} key
 * @param {number} multiplier
 */
function hasher(key, multiplier) {
  return (/** @type {number} */ word) => {
    const keyed = word ^ key;
    key = Math.imul(key, multiplier);
    return fold(Math.imul(keyed, key));
  };
}

/** @param {number} word */
function fold(word) {
  return (word ^ (word >>> 16)) >>> 0;
}
