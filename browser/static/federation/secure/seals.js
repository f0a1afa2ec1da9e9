// Follows federation/secure/seals.py: an input's seeds, sealed to each member of the committee, and its signature.

import { EdgewitError } from "../../protocol/errors.js";
import { NO_ALLOWANCE, roomOf } from "../../protocol/messages.js";
import { ed25519 } from "../../runtime/@noble/curves/ed25519.js";
import { sha256 } from "../../runtime/@noble/hashes/sha2.js";
import { bytesToHex, concatBytes, utf8ToBytes } from "../../runtime/@noble/hashes/utils.js";
import { decrypt, encrypt } from "./hpke.js";
import { KEY_BYTES } from "./keyring.js";
import { outsiders, SEED_BYTES, thresholdOf } from "./masks.js";

/** @import { Sum, Task } from "../../protocol/messages.js" */
/** @import { Keyring } from "./keyring.js" */

const SIGNATURE_BYTES = 64;
const SEALING_ADDS = KEY_BYTES + 16;
const COMMITTEE_SIZES = [3, 5];
/** The settings that can change while a sum is open. No input depends on them. */
const MAY_CHANGE = ["deadline_s", "patience_s", "min_updates"];

/** What one side of a sum was given breaks the protocol. */
export class SumError extends EdgewitError {}

/**
 * A hash of all that shapes an input. If devices could be told it differently, some would send zeros.
 * @param {Task} task
 */
export function termsOf({ run, round, sum, bundle, head, rival, resets, period, check, label_list, label_means, allowance, settings }) {
  const names = Object.keys(settings).filter((name) => !MAY_CHANGE.includes(name));
  const values = [run, round, sum?.purpose, bundle, head, rival, resets ?? 0, period ?? 0, check ?? 0, label_list, label_means];
  const allowed = Object.entries(NO_ALLOWANCE).map(([name, usual]) => Reflect.get(allowance ?? {}, name) ?? usual);
  values.push(...allowed.flatMap((each) => (Array.isArray(each) ? [each.length, ...each] : each)));
  return bytesToHex(sha256(asBytes(...values, ...names.sort().flatMap((name) => [name, settings[name]]))));
}

/** @param {...unknown} values */
function asBytes(...values) {
  const each = values.map((value) => {
    if (typeof value === "number" || typeof value === "boolean") {
      return concatBytes(utf8ToBytes("n"), new Uint8Array(Float64Array.of(Number(value)).buffer));
    }
    const text = value ?? "";
    if (typeof text !== "string" || text.includes("\0")) throw new SumError("its terms are not numbers and text");
    return utf8ToBytes(`s${text}\0`);
  });
  return concatBytes(...each);
}

/** The members of one sum, as anyone who is told of the sum can check them. */
export class Committee {
  #told;
  #context;
  #parcelBytes;

  /** @param {Sum} told */
  constructor(told) {
    const { terms, number, cohort, least, shape, committee } = (this.#told = told);
    this.members = committee.length;
    const signers = new Set(committee.map((keys) => bytesToHex(keys.subarray(0, KEY_BYTES))));
    if (!COMMITTEE_SIZES.includes(this.members) || signers.size < this.members) {
      throw new SumError("its committee is not three or five different devices");
    }
    this.threshold = thresholdOf(this.members);
    const held = outsiders(this.members).filter((without) => !without.includes(1));
    this.#parcelBytes = SEED_BYTES * held.length + SEALING_ADDS;
    this.sealBytes = KEY_BYTES + this.members * this.#parcelBytes + SIGNATURE_BYTES;
    this.#context = sha256(concatBytes(asBytes(terms, number, cohort, least, ...shape), ...committee));
  }

  /**
   * The sender's signing key, a parcel of seeds for each member, and a signature over those.
   * @type {(seeds: Uint8Array[], keyring: Keyring) => Uint8Array}
   */
  seal(seeds, keyring) {
    const [sender, sets] = [keyring.public.subarray(0, KEY_BYTES), outsiders(this.members)];
    const parcels = this.#told.committee.map((keys, place) => {
      const parcel = concatBytes(...seeds.filter((_, seed) => !sets[seed].includes(place + 1)));
      const address = this.#address(sender, place + 1);
      return orElse("a member's key is not a usable one", () => encrypt(parcel, keys.subarray(KEY_BYTES), address));
    });
    const signed = concatBytes(sender, ...parcels);
    return concatBytes(signed, ed25519.sign(this.#statement("input", signed), keyring.signing));
  }

  /**
   * Throws unless the list has enough seals for this sum, each from another device.
   * @param {Uint8Array} listed
   */
  sealsIn(listed) {
    const [seals, least, room] = [pieces(listed, this.sealBytes), this.#told.least, roomOf(this.#told)];
    if (listed.length % this.sealBytes || !(least <= seals.length && seals.length <= room)) {
      throw new SumError(`its list does not have from ${least} to ${room} inputs`);
    }
    const senders = seals.map((seal) => {
      const [sender, signed] = [seal.subarray(0, KEY_BYTES), seal.subarray(0, -SIGNATURE_BYTES)];
      if (isSigned(sender, seal.subarray(-SIGNATURE_BYTES), this.#statement("input", signed))) return bytesToHex(sender);
      throw new SumError("an input was not signed for these terms");
    });
    if (new Set(senders).size < seals.length) throw new SumError("its list has one device twice");
    return seals;
  }

  /** @type {(seal: Uint8Array, member: number, secret: Uint8Array) => Uint8Array[]} */
  seedsIn(seal, member, secret) {
    const [start, address] = [KEY_BYTES + (member - 1) * this.#parcelBytes, this.#address(seal, member)];
    const parcel = seal.subarray(start, start + this.#parcelBytes);
    return pieces(orElse("the seeds of an input cannot be unsealed", () => decrypt(parcel, secret, address)), SEED_BYTES);
  }

  /** @param {Keyring} keyring */
  signList(keyring) {
    return ed25519.sign(this.#statement("list", asBytes(this.#told.inputs)), keyring.signing);
  }

  /** How many members have signed the list. */
  countSigners() {
    const [{ committee, signatures }, statement] = [this.#told, this.#statement("list", asBytes(this.#told.inputs))];
    return committee.filter((keys, at) => isSigned(keys.subarray(0, KEY_BYTES), signatures[at], statement)).length;
  }

  /** @type {(what: string, signed: Uint8Array) => Uint8Array} */
  #statement(what, signed) {
    return concatBytes(utf8ToBytes(`edgewit ${what}`), this.#context, signed);
  }

  /** @type {(sender: Uint8Array, member: number) => Uint8Array} */
  #address(sender, member) {
    return concatBytes(this.#context, sender.subarray(0, KEY_BYTES), Uint8Array.of(member));
  }
}

/** @type {(bytes: Uint8Array, size: number) => Uint8Array[]} */
function pieces(bytes, size) {
  return Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) => bytes.slice(at * size, (at + 1) * size));
}

/** @type {(signer: Uint8Array, signature: Uint8Array | undefined, message: Uint8Array) => boolean} */
function isSigned(signer, signature, message) {
  return signature?.length === SIGNATURE_BYTES && ed25519.verify(signature, message, signer, { zip215: false });
}

/** @type {(reason: string, attempt: () => Uint8Array) => Uint8Array} */
function orElse(reason, attempt) {
  try {
    return attempt();
  } catch {
    throw new SumError(reason);
  }
}
