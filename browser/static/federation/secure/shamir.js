// Follows federation/secure/shamir.py: Shamir's secret sharing (1979), a byte at a time, in AES's field GF(256).

const MOST_SHARES = 255;

/**
 * The shares at the points 1 to `count`. Any `threshold` of them give the secret, and fewer nothing.
 * @param {Uint8Array} secret
 * @param {number} count
 * @param {number} threshold
 */
export function split(secret, count, threshold) {
  if (!(1 <= threshold && threshold <= count && count <= MOST_SHARES)) {
    throw new RangeError(`A secret cannot be split among ${count} with a threshold of ${threshold}.`);
  }
  const drawn = Array.from({ length: threshold - 1 }, () => crypto.getRandomValues(new Uint8Array(secret.length)));
  const coefficients = [...drawn, secret];
  return Array.from({ length: count }, (_, place) =>
    // Horner's rule
    secret.map((_, at) => coefficients.reduce((value, coefficient) => times(value, place + 1) ^ coefficient[at], 0)),
  );
}

/**
 * The product in the field. Nothing branches on `value`, which is secret.
 * @param {number} value
 * @param {number} point
 */
function times(value, point) {
  let product = 0;
  for (; point; point >>= 1) {
    if (point & 1) product ^= value;
    value = (value << 1) ^ (0x11b & -(value >> 7));
  }
  return product;
}
