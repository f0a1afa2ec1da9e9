// Follows federation/secure/forms.py: figures as the whole numbers that a sum adds up.

import { roomOf, textMu } from "../../protocol/messages.js";
import { SumError } from "./seals.js";
import { LEAST_SPREAD, discreteGaussian, normal } from "./noise.js";

/**
 * @typedef {Partial<Record<string, ArrayLike<number> | number>>} Figures
 * @typedef {{ size: number, bound: number }} Part `bound` is on its length.
 */

const MOST_IN_32_BITS = 4096;
/** The noise's length passes its usual one by so many spreads with a chance under 1e-31. */
const TAIL = 12;

/** The layout of one sum's inputs: its parts in order, and then a word that counts the devices. */
export class Form {
  #parts;
  #unit;
  #spread;

  /**
   * @param {Record<string, Part>} parts
   * @param {import("../../protocol/messages.js").Sum} sum
   * @param {number} noise That of the sum, as a multiple of the most that one input can move it.
   * @param {boolean} isWide Asks for 64-bit words, for parts whose figures may be far below their bounds.
   */
  constructor(parts, sum, noise, isWide) {
    const { cohort, least } = sum;
    this.#parts = Object.entries(parts);
    this.noise = noise;
    this.size = this.#parts.reduce((size, [, part]) => size + part.size, 1);
    this.shape = [(isWide || cohort > MOST_IN_32_BITS) && !noise ? 2 : 1, this.size];
    // The noise of the fewest devices that the sum may be opened with adds up to the whole of it.
    const ownNoise = noise * Math.sqrt(this.#parts.length / least);
    // The length of a part at its bound. Half of a word's range is left over.
    this.#unit = 2 ** (32 * this.shape[0] - 2) / (roomOf(sum) + TAIL * ownNoise * Math.sqrt(cohort));
    this.#spread = Math.max(ownNoise * this.#unit, LEAST_SPREAD);
  }

  /**
   * One input, before its noise. A part that is left out is zeros, and one that is too long is cut.
   * @param {Figures} figures
   */
  encode(figures) {
    const words = new Float64Array(this.size);
    let start = 0;
    for (const [name, { size, bound }] of this.#parts) {
      const given = figures[name] ?? new Float64Array(size);
      const values = Float64Array.from(typeof given === "number" ? [given] : given);
      if (values.length !== size) throw new RangeError(`${name} has ${values.length} figures, not ${size}.`);
      const scale = this.#unit / Math.max(bound, lengthOf(values));
      // Rounding towards zero never lengthens it, so the bound holds for the whole numbers too.
      words.set(values.map((value) => Math.trunc(value * scale)), start);
      start += size;
    }
    words[start] = 1;
    if (!words.every(Number.isFinite)) throw new SumError("its figures are not finite");
    return words;
  }

  /**
   * With one device's noise.
   * @param {Float64Array} words
   */
  noised(words) {
    if (!this.noise) return words;
    const noise = discreteGaussian(this.#spread, this.size - 1);
    return words.map((word, at) => word + (noise[at] ?? 0));
  }
}

/** Noised figures are rounded to their noise's deviation over this, which hides a double's last bits. */
export const GRID = 32;

/** For figures that are in units of their noise, of which each device adds its share before rounding. */
export class NoisedForm {
  #names;
  #longest;
  #unit;
  #addsAllNoise;

  /**
   * @param {Record<string, Part>} parts
   * @param {import("../../protocol/messages.js").Sum} sum
   * @param {any} settings
   * @param {boolean} addsAllNoise
   */
  constructor(parts, sum, settings, addsAllNoise) {
    this.#names = Object.keys(parts);
    this.noise = settings.dp_noise;
    this.#longest = this.noise ? 1 / this.noise : settings.max_examples * textMu(settings);
    this.#unit = GRID * Math.sqrt(sum.least);
    this.#addsAllNoise = addsAllNoise;
    this.size = Object.values(parts).reduce((size, part) => size + part.size, 2);
    this.shape = [roomOf(sum) * (this.#longest + TAIL) * this.#unit <= 2 ** 30 ? 1 : 2, this.size];
  }

  /**
   * Cutting the whole input to a length makes no text's part in it longer.
   * @param {Figures} figures
   */
  encode(figures) {
    const values = Float64Array.from(this.#names.flatMap((name) => Array.from(/** @type {Float64Array} */ (figures[name]))));
    const scale = (this.#unit * this.#longest) / Math.max(lengthOf(values), this.#longest);
    return values.map((value) => value * scale);
  }

  /** @param {Float64Array} values */
  noised(values) {
    const [noise, spread] = [normal(values.length), this.#addsAllNoise ? this.#unit : GRID];
    const words = new Float64Array(this.size);
    words.set(values.map((value, at) => Math.round(value + spread * noise[at])));
    words.set([Number(this.#addsAllNoise), 1], values.length);
    return words;
  }
}

/** @param {Float64Array} vector */
export function lengthOf(vector) {
  return Math.sqrt(vector.reduce((sum, value) => sum + value * value, 0));
}

/**
 * A part that has one figure.
 * @param {number} bound
 */
export const one = (bound) => ({ size: 1, bound });

/**
 * The nearest power of the square root of two, which is all that a sum is told of a count.
 * @param {number} count
 */
export function rough(count) {
  return Math.round(2 ** (Math.round(2 * Math.log2(count)) / 2));
}
