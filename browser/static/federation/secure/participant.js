// Follows federation/secure/participant.py: a device's side of one sum, with its secrets in memory alone.

import { sha256 } from "../../runtime/@noble/hashes/sha2.js";
import { bytesToHex, concatBytes, randomBytes, utf8ToBytes } from "../../runtime/@noble/hashes/utils.js";
import { KEY_BYTES, KEYS_BYTES, SEALED_BYTES, SecretKey, SumError, addMask, pieces, seal, unseal } from "./masks.js";
import { split } from "./shamir.js";

/**
 * @typedef {{ number: number, purpose: string, cohort: number, least: number }} Sum
 * @typedef {{ devices: number, keys: Uint8Array, senders: number[], sealed: Uint8Array, present: number[] }} Neighbours
 * @typedef {object} Task
 * @property {string} run
 * @property {number} round
 * @property {string} head
 * @property {string | null} [rival]
 * @property {Sum | null} [sum]
 * @property {Record<string, any>} settings
 */

// As in federation/secure/graph.py.
const MOST_HOLDERS = 129;
const NEIGHBOURS_A_DOUBLING = 8;

/**
 * A hash of what all devices of a sum must be told alike, or the others' inputs could be set to zero.
 * @param {Task} task
 * @returns {Uint8Array}
 */
export function contextOf({ run, round, head, rival, sum, settings }) {
  if (!sum) throw new SumError("its task is not part of a sum");
  const names = [run, sum.purpose, head, rival ?? "", settings.weighting];
  const numbers = Float64Array.of(
    round, sum.number, sum.cohort, sum.least,
    settings.clip_norm, settings.dp_noise, settings.max_examples,
    settings.learning_rate, settings.taste_learning_rate, settings.local_epochs, settings.batch_size,
  );
  return sha256(concatBytes(new Uint8Array(numbers.buffer), utf8ToBytes(names.join(" "))));
}

/**
 * It takes each of its steps once, and in order. After a `SumError` it takes no more.
 * Nothing has checked the types of what it is told, so each check is written to fail on what is not a number.
 */
export class Participant {
  #floor;
  #seed = randomBytes(KEY_BYTES);
  #maskingSecret = randomBytes(KEY_BYTES);
  #sealing = new SecretKey(randomBytes(KEY_BYTES));
  #masking = new SecretKey(this.#maskingSecret);
  #public = concatBytes(this.#sealing.public, this.#masking.public);
  #nextStep = "share";
  #context = "";
  #least = 0;
  #leastHolders = 0;
  #place = -1;
  /** @type {{ keys: Uint8Array, agreed: Uint8Array }[]} */
  #holders = [];
  /** @type {Map<number, Uint8Array>} By a sender's place: its shares of its seed and of its key. */
  #held = new Map();

  /** @param {number} floor */
  constructor(floor) {
    this.#floor = floor;
    this.keys = { public: this.#public.slice(), floor };
  }

  /**
   * For each holder, a sealed share of the seed and of the masking key.
   * @param {Sum} sum
   * @param {Uint8Array} context
   * @param {Neighbours} neighbours
   * @returns {Uint8Array}
   */
  share({ cohort, least }, context, neighbours) {
    this.#begin("share");
    const holders = pieces(neighbours.keys, KEYS_BYTES), count = holders.length;
    if (!(Number.isInteger(least) && this.#floor <= least && least <= cohort)) {
      throw new SumError(`it may be opened with ${least} devices, and the floor is ${this.#floor}`);
    }
    const fewest = Number.isInteger(cohort) ? holdersFor(cohort, this.#floor) : Infinity;
    if (count < fewest || count > Math.min(cohort, MOST_HOLDERS)) {
      throw new SumError(`${count} holders do not suit a cohort of ${cohort}`);
    }
    this.#place = holders.map((keys) => bytesToHex(keys)).indexOf(bytesToHex(this.#public));
    if (this.#place < 0 || new Set(pieces(neighbours.keys, KEY_BYTES).map((key) => bytesToHex(key))).size !== 2 * count) {
      throw new SumError("its holders' keys lack the device's own, or have one twice");
    }
    // Over half, so that those who each give one kind of share cannot between them give up both secrets.
    const threshold = Math.floor(count / 2) + 1;
    this.#context = bytesToHex(context);
    this.#least = least;
    this.#leastHolders = Math.max(threshold, count === cohort ? least : this.#floor);
    this.#holders = holders.map((keys) => ({ keys, agreed: this.#sealing.agree(keys.subarray(0, KEY_BYTES)) }));
    const shares = split(concatBytes(this.#seed, this.#maskingSecret), count, threshold);
    this.#nextStep = "mask";
    const parcels = this.#holders.map(({ keys, agreed }, at) =>
      seal(agreed, concatBytes(context, this.#public, keys), shares[at]),
    );
    return concatBytes(...parcels);
  }

  /**
   * A copy of `words`, with the device's own mask and one for each neighbour that has shared.
   * @param {Uint8Array} context
   * @param {Neighbours} neighbours
   * @param {import("./masks.js").Words} words
   * @returns {import("./masks.js").Words}
   */
  mask(context, neighbours, words) {
    this.#begin("mask");
    this.#check(context, neighbours, neighbours.senders, [...this.#holders.keys()]);
    if (neighbours.sealed.length !== SEALED_BYTES * neighbours.senders.length) {
      throw new SumError("it has not one parcel of shares from each sender");
    }
    const masked = words.slice();
    addMask(masked, this.#seed);
    pieces(neighbours.sealed, SEALED_BYTES).forEach((parcel, at) => {
      const place = neighbours.senders[at], { keys, agreed } = this.#holders[place];
      this.#held.set(place, unseal(agreed, concatBytes(context, keys, this.#public), parcel));
      if (place !== this.#place) this.#masking.addPairMask(masked, keys.subarray(KEY_BYTES));
    });
    this.#nextStep = "unmask";
    return masked;
  }

  /**
   * For each sender one share: of its seed if it is present, and else of its masking key.
   * @param {Uint8Array} context
   * @param {Neighbours} neighbours
   * @returns {Uint8Array}
   */
  unmask(context, neighbours) {
    this.#begin("unmask");
    this.#check(context, neighbours, neighbours.present, [...this.#held.keys()]);
    const shares = [...this.#held].map(([place, both]) =>
      neighbours.present.includes(place) ? both.subarray(0, KEY_BYTES) : both.subarray(KEY_BYTES),
    );
    return concatBytes(...shares);
  }

  /**
   * Whether it is worth working out an input.
   * @param {Uint8Array} context
   */
  mayMask(context) {
    return this.#nextStep === "mask" && bytesToHex(context) === this.#context;
  }

  /** @param {string} step */
  #begin(step) {
    const expected = this.#nextStep;
    this.#nextStep = "";
    if (step !== expected) throw new SumError(`the device was asked to ${step} out of turn, or for a second time`);
  }

  /**
   * @param {Uint8Array} context
   * @param {Neighbours} neighbours
   * @param {number[]} places
   * @param {number[]} allowed
   */
  #check(context, neighbours, places, allowed) {
    if (bytesToHex(context) !== this.#context) throw new SumError("its terms have changed since the shares were sealed");
    if (!Array.isArray(places) || allowed.filter((place) => places.includes(place)).length !== places.length) {
      throw new SumError("it names a holder twice, or one that is not there");
    }
    if (!places.includes(this.#place)) throw new SumError("it counts the device itself as gone");
    if (!(places.length >= this.#leastHolders && neighbours.devices >= this.#least)) {
      throw new SumError("too few devices are left in it");
    }
  }
}

/**
 * How many holders each seat has: enough for its threshold to reach the `floor`.
 * @param {number} cohort
 * @param {number} floor
 */
function holdersFor(cohort, floor) {
  const degree = Math.max(NEIGHBOURS_A_DOUBLING * (cohort - 1).toString(2).length, 2 * floor);
  return Math.min(degree + 1, MOST_HOLDERS, cohort);
}
