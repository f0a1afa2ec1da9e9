// Follows federation/secure/noise.py: the discrete Gaussian (Canonne et al. 2020, algorithm 3), from secure randomness.

/** From here up, a sum of discrete Gaussians is as private as one, to within a double's precision. */
export const LEAST_SPREAD = 16;

const WORDS_A_CALL = 2 ** 14; // the most that getRandomValues gives

/**
 * Whole numbers, each with a chance in proportion to exp(-x^2 / (2 spread^2)).
 * @param {number} spread
 * @param {number} count
 */
export function discreteGaussian(spread, count) {
  if (!(spread > 0 && spread < Infinity)) throw new RangeError(`Noise cannot have a spread of ${spread}.`);
  const scale = Math.floor(spread) + 1, draws = uniforms(), drawn = new Float64Array(count);
  const geometric = () => Math.floor(-scale * Math.log(draws.next().value));
  for (let done = 0; done < count; ) {
    // The difference of two geometric draws is a discrete Laplace one.
    const laplace = geometric() - geometric();
    const chance = Math.exp(-((Math.abs(laplace) - spread ** 2 / scale) ** 2) / (2 * spread ** 2));
    if (draws.next().value <= chance) drawn[done++] = laplace;
  }
  return drawn;
}

/**
 * Standard normal draws, by the method of Box and Muller.
 * @param {number} count
 */
export function normal(count) {
  const draws = uniforms();
  return new Float64Array(count).map(() => Math.sqrt(-2 * Math.log(draws.next().value)) * Math.cos(2 * Math.PI * draws.next().value));
}

/**
 * Above 0 and at most 1, with 53 bits each.
 * @returns {Generator<number, never>}
 */
function* uniforms() {
  for (;;) {
    const words = crypto.getRandomValues(new Uint32Array(WORDS_A_CALL));
    for (let at = 0; at < words.length; at += 2) yield (words[at] * 2 ** 21 + (words[at + 1] >>> 11) + 1) / 2 ** 53;
  }
}
