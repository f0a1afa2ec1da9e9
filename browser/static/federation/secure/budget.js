// Follows federation/secure/budget.py: the privacy that noisy sums cost, as concentrated differential privacy.

const ORDERS = Array.from({ length: 3000 }, (_, at) => 1 + 10 ** (-4 + (11 * at) / 2999));
const LEAST_NOISE = 1e-9; // far less than any budget affords, and its square is not zero

/**
 * What one sum costs each device in it (Kairouz et al. 2021). Costs add.
 * @param {number} noise
 */
export function rhoOf(noise) {
  return 1 / (2 * Math.max(noise, LEAST_NOISE) ** 2);
}

/**
 * By the bound of Canonne et al. 2020, which holds at every order.
 * @param {number} rho
 * @param {number} delta
 */
export function epsilonOf(rho, delta) {
  if (rho === 0) return 0;
  const bounds = ORDERS.map((order) => order * rho + Math.log1p(-1 / order) - Math.log(delta * order) / (order - 1));
  return Math.max(Math.min(...bounds), 0);
}
