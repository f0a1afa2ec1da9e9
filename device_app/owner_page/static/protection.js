// What a secure run's device holds its coordinator to.

/** @typedef {{ floor: number, budget: number | null, spent: number, delta: number }} Protection */

/**
 * The sentences for the owner.
 * @param {Protection} secure
 */
export function promises({ floor, budget, spent, delta }) {
  return [
    "All that follows from your examples is masked before it leaves, so the coordinator sees only sums. " +
      "This device sends nothing of that kind unmasked, whatever it is asked.",
    `It takes part in no sum of fewer than ${floor} devices.`,
    budget == null
      ? "It adds no noise, so a sum can still show that someone in it holds a given text."
      : `It adds noise, and has spent ε ${spent.toFixed(2)} of its budget of ${budget}, at δ ${delta.toExponential()}. It stops at that budget.`,
  ];
}
