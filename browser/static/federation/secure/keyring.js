// Follows federation/secure/keyring.py: a device's keys for sums. They are stored, so the fields' names are fixed.

import { ed25519, x25519 } from "../../runtime/@noble/curves/ed25519.js";
import { bytesToHex, concatBytes, randomBytes } from "../../runtime/@noble/hashes/utils.js";

/**
 * @typedef {object} Keyring
 * @property {Uint8Array} signing
 * @property {Uint8Array[]} sealing From the newest.
 * @property {Uint8Array} public
 * @property {number} signedNumber
 * @property {string} signedList
 */

export const KEY_BYTES = 32;

/**
 * One that has signed nothing, and can unseal nothing from before.
 * @type {(signing?: Uint8Array) => Keyring}
 */
export function newKeyring(signing = randomBytes(KEY_BYTES)) {
  return rotated({ signing, sealing: [], public: new Uint8Array(), signedNumber: 0, signedList: "" });
}

/**
 * With a new sealing key. The one before stays, since a sum may have begun with it.
 * @type {(keyring: Keyring) => Keyring}
 */
export function rotated(keyring) {
  const secret = randomBytes(KEY_BYTES);
  return { ...keyring, sealing: [secret, ...keyring.sealing.slice(0, 1)], public: publicOf(keyring, secret) };
}

/**
 * The sealing key that belongs to these public keys, if they are the device's and it still has it.
 * @type {(keyring: Keyring, keys: Uint8Array) => Uint8Array | undefined}
 */
export function secretFor(keyring, keys) {
  return keyring.sealing.find((secret) => bytesToHex(publicOf(keyring, secret)) === bytesToHex(keys));
}

/** @type {(keyring: Keyring, secret: Uint8Array) => Uint8Array} */
const publicOf = ({ signing }, secret) => concatBytes(ed25519.getPublicKey(signing), x25519.getPublicKey(secret));
