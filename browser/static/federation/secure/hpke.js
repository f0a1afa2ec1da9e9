// One message in HPKE's base mode (RFC 9180), with DHKEM(X25519, HKDF-SHA256), HKDF-SHA256 and ChaCha20Poly1305.

import { chacha20poly1305 } from "../../runtime/@noble/ciphers/chacha.js";
import { x25519 } from "../../runtime/@noble/curves/ed25519.js";
import { expand, extract } from "../../runtime/@noble/hashes/hkdf.js";
import { sha256 } from "../../runtime/@noble/hashes/sha2.js";
import { concatBytes, randomBytes, utf8ToBytes } from "../../runtime/@noble/hashes/utils.js";

const KEM = concatBytes(utf8ToBytes("HPKE-v1KEM"), Uint8Array.of(0, 0x20));
const SUITE = concatBytes(utf8ToBytes("HPKE-v1HPKE"), Uint8Array.of(0, 0x20, 0, 1, 0, 3));
const NOTHING = new Uint8Array();
const KEY_BYTES = 32;

/**
 * The encapsulated key, and then the ciphertext.
 * @type {(plaintext: Uint8Array, recipient: Uint8Array, info: Uint8Array) => Uint8Array}
 */
export function encrypt(plaintext, recipient, info) {
  const ephemeral = randomBytes(KEY_BYTES), encapsulated = x25519.getPublicKey(ephemeral);
  const agreed = x25519.getSharedSecret(ephemeral, recipient);
  return concatBytes(encapsulated, cipher(agreed, concatBytes(encapsulated, recipient), info).encrypt(plaintext));
}

/** @type {(sealed: Uint8Array, secret: Uint8Array, info: Uint8Array) => Uint8Array} */
export function decrypt(sealed, secret, info) {
  const encapsulated = sealed.subarray(0, KEY_BYTES), agreed = x25519.getSharedSecret(secret, encapsulated);
  const keys = concatBytes(encapsulated, x25519.getPublicKey(secret));
  return cipher(agreed, keys, info).decrypt(sealed.subarray(KEY_BYTES));
}

/**
 * Sections 4.1 and 5.1.
 * @param {Uint8Array} agreed
 * @param {Uint8Array} keys
 * @param {Uint8Array} info
 */
function cipher(agreed, keys, info) {
  const shared = expanded(KEM, extracted(KEM, NOTHING, "eae_prk", agreed), "shared_secret", keys, KEY_BYTES);
  const hashes = [extracted(SUITE, NOTHING, "psk_id_hash", NOTHING), extracted(SUITE, NOTHING, "info_hash", info)];
  const [secret, context] = [extracted(SUITE, shared, "secret", NOTHING), concatBytes(Uint8Array.of(0), ...hashes)];
  const nonce = expanded(SUITE, secret, "base_nonce", context, 12);
  return chacha20poly1305(expanded(SUITE, secret, "key", context, KEY_BYTES), nonce);
}

/** @type {(suite: Uint8Array, salt: Uint8Array, label: string, material: Uint8Array) => Uint8Array} */
const extracted = (suite, salt, label, material) =>
  extract(sha256, concatBytes(suite, utf8ToBytes(label), material), salt);

/** @type {(suite: Uint8Array, key: Uint8Array, label: string, info: Uint8Array, length: number) => Uint8Array} */
const expanded = (suite, key, label, info, length) =>
  expand(sha256, key, concatBytes(Uint8Array.of(0, length), suite, utf8ToBytes(label), info), length);
