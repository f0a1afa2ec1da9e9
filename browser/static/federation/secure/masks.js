// Follows federation/secure/masks.py: X25519 agrees on a secret, HKDF makes a key of it, and ChaCha20 masks and seals.

import { EdgewitError } from "../../protocol/errors.js";
import { chacha20, chacha20poly1305 } from "../../runtime/@noble/ciphers/chacha.js";
import { x25519 } from "../../runtime/@noble/curves/ed25519.js";
import { hkdf } from "../../runtime/@noble/hashes/hkdf.js";
import { sha256 } from "../../runtime/@noble/hashes/sha2.js";
import { bytesToHex, concatBytes, utf8ToBytes } from "../../runtime/@noble/hashes/utils.js";

/** @typedef {Uint32Array | BigUint64Array} Words They wrap around as they are added. */

export const KEY_BYTES = 32;
/** A device's public keys: the one for sealing, and then the one for masking. */
export const KEYS_BYTES = 2 * KEY_BYTES;
/** A share of the seed, a share of the masking key, and the tag. */
export const SEALED_BYTES = 2 * KEY_BYTES + 16;

const NONCE_BYTES = 12; // every key is made for one use, so every nonce is zero

/** What one side of a sum was given breaks the protocol. */
export class SumError extends EdgewitError {}

export class SecretKey {
  #secret;

  /** @param {Uint8Array} secret */
  constructor(secret) {
    this.#secret = secret;
    this.public = x25519.getPublicKey(secret);
  }

  /** @param {Uint8Array} other A public key. */
  agree(other) {
    try {
      return x25519.getSharedSecret(this.#secret, other);
    } catch {
      throw new SumError("a public key is not a usable one");
    }
  }

  /**
   * Add to `words` what this key's device adds for that one's. The other adds the opposite.
   * @param {Words} words
   * @param {Uint8Array} other
   */
  addPairMask(words, other) {
    const seed = derive(this.agree(other), utf8ToBytes("edgewit mask"));
    addMask(words, seed, bytesToHex(this.public) >= bytesToHex(other));
  }
}

/**
 * Add the seed's stream to `words`, in place.
 * @param {Words} words
 * @param {Uint8Array} seed
 */
export function addMask(words, seed, isOpposite = false) {
  const { buffer } = chacha20(seed, new Uint8Array(NONCE_BYTES), new Uint8Array(words.byteLength));
  if (words instanceof Uint32Array) {
    new Uint32Array(buffer).forEach((word, at) => (words[at] += isOpposite ? -word : word));
  } else {
    new BigUint64Array(buffer).forEach((word, at) => (words[at] += isOpposite ? -word : word));
  }
}

/**
 * @param {Uint8Array} agreed
 * @param {Uint8Array} address It names the sum, the sender and the recipient, so that the seal opens for no others.
 * @param {Uint8Array} shares
 */
export function seal(agreed, address, shares) {
  return box(agreed, address).encrypt(shares);
}

/**
 * @param {Uint8Array} agreed
 * @param {Uint8Array} address
 * @param {Uint8Array} sealed
 */
export function unseal(agreed, address, sealed) {
  try {
    return box(agreed, address).decrypt(sealed);
  } catch {
    throw new SumError("a neighbour's shares are damaged, or were sealed for other terms");
  }
}

/**
 * @param {Uint8Array} bytes
 * @param {number} size
 */
export function pieces(bytes, size) {
  return Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) => bytes.slice(at * size, (at + 1) * size));
}

/**
 * @param {Uint8Array} agreed
 * @param {Uint8Array} address
 */
function box(agreed, address) {
  const key = derive(agreed, concatBytes(utf8ToBytes("edgewit seal"), address));
  return chacha20poly1305(key, new Uint8Array(NONCE_BYTES));
}

/**
 * @param {Uint8Array} agreed
 * @param {Uint8Array} use
 */
function derive(agreed, use) {
  return hkdf(sha256, agreed, undefined, use, KEY_BYTES);
}
