// Follows federation/secure/masks.py: pseudorandom secret sharing (Cramer, Damgard and Ishai 2005).

import { chacha20 } from "../../runtime/@noble/ciphers/chacha.js";

export const PRIMES = [2 ** 32 - 5, 2 ** 32 - 17];
export const SEED_BYTES = 32;

const SPARE_WORDS = 64;

/** @param {number} members */
export const thresholdOf = (members) => Math.floor(members / 2) + 1;

/**
 * For each seed, the members who do not get it. Members are numbered from 1.
 * @type {(members: number, size?: number, first?: number) => number[][]}
 */
export function outsiders(members, size = thresholdOf(members) - 1, first = 1) {
  if (!size) return [[]];
  if (first > members) return [];
  const withFirst = outsiders(members, size - 1, first + 1).map((others) => [first, ...others]);
  return [...withFirst, ...outsiders(members, size, first + 1)];
}

/**
 * The sum of the senders' polynomials at one point: at 0 their masks, and at a member's number its share.
 * @type {(at: number, members: number, senders: Uint8Array[][], shape: number[]) => Uint32Array}
 */
export function evaluate(at, members, senders, [rows, size]) {
  const factors = outsiders(members).map((without) => without.reduce((product, other) => product * (other - at), 1));
  const total = new Uint32Array(rows * size);
  for (const seeds of senders) {
    factors.filter(Boolean).forEach((factor, place) => {
      for (let row = 0; row < rows; row++) addTo(total, row, stream(seeds[place], row, size), factor);
    });
  }
  return total;
}

/**
 * Add a multiple of whole numbers to one row of `words`, modulo its prime. A double's remainder is exact.
 * @type {(words: Uint32Array, row: number, numbers: ArrayLike<number>, factor?: number) => void}
 */
export function addTo(words, row, numbers, factor = 1) {
  const [prime, start] = [PRIMES[row], row * numbers.length];
  for (let at = 0; at < numbers.length; at++) {
    words[start + at] = (words[start + at] + ((factor * numbers[at]) % prime) + prime) % prime;
  }
}

/**
 * Words that are uniform below the prime of that row. The row is ChaCha20's nonce.
 * @type {(seed: Uint8Array, row: number, size: number) => Uint32Array}
 */
export function stream(seed, row, size) {
  const { buffer } = chacha20(seed, new Uint8Array(12).fill(row, 11), new Uint8Array(4 * (size + SPARE_WORDS)));
  return new Uint32Array(buffer).filter((word) => word < PRIMES[row]).subarray(0, size);
}
