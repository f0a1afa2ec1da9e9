// Follows device_app/protection.py: once a run has said that it is secure, the device holds it to that.

import { epsilonOf, rhoOf } from "../federation/secure/budget.js";
import { newKeyring, rotated } from "../federation/secure/keyring.js";
import { OWED, TEXT_PRIVACY } from "../protocol/messages.js";
import { bytesToHex, randomBytes } from "../runtime/@noble/hashes/utils.js";

/** @import { CheckInReply, PrivacyTerms, Task } from "../protocol/messages.js" */
/** @import { Keyring } from "../federation/secure/keyring.js" */
/** @import { Store } from "../store/database.js" */
/** @typedef {import("../store/facts.js").Facts["guard"]} Guard */

/**
 * A run may be made secure before it begins, when devices have already joined. What was spent stays spent.
 * @param {Store} store
 * @param {PrivacyTerms | undefined} terms
 */
export async function followTerms(store, terms) {
  const guard = await store.fact("guard");
  if (!terms || (guard.run && (guard.epsilon || !terms.epsilon))) return;
  await store.change(async (change) => {
    await change.reset("outbox");
    await change.amend("guard", {
      run: guard.run || terms.run,
      epsilon: terms.epsilon ?? 0,
      delta: terms.delta ?? 1e-5,
      secret: bytesToHex(randomBytes(32)),
    });
  });
}

/**
 * It is made on first use, and the store forgets it when the device leaves its run.
 * @param {Store} store
 */
export async function keyringOf(store) {
  return (await store.fact("keys")).keyring ?? changeKeyring(store, (keyring) => keyring);
}

/** @type {(store: Store, changed: (before: Keyring) => Keyring) => Promise<Keyring>} */
export function changeKeyring(store, changed) {
  return store.change(async (change) => {
    const keyring = changed((await change.fact("keys")).keyring ?? newKeyring());
    await change.amend("keys", { keyring });
    return keyring;
  });
}

/**
 * A key that has served gives way when the run rests or ends, and is erased once the run has the next.
 * @type {(store: Store, reply: CheckInReply) => Promise<void>}
 */
export async function renewKeys(store, { task, done, resting }) {
  /** @param {import("../store/facts.js").Facts["keys"]} keys */
  const renewed = ({ keyring, used }) => {
    if (!keyring) return null;
    const isMember = task?.sum?.committee.some((keys) => bytesToHex(keys) === bytesToHex(keyring.public));
    if (task?.sum || !(done || resting)) return isMember && !used ? { keyring, used: true } : null;
    if (used) return { keyring: rotated(keyring), used: false };
    return keyring.sealing.length > 1 ? { keyring: { ...keyring, sealing: keyring.sealing.slice(0, 1) }, used } : null;
  };
  if (!renewed(await store.fact("keys"))) return;
  await store.change(async (change) => {
    const keys = renewed(await change.fact("keys"));
    if (keys) await change.save("keys", keys);
  });
}

/**
 * Why the device will have no part in a task, or nothing.
 * @param {Guard} guard
 * @param {Task} task
 */
export function whyRefused(guard, task) {
  const noise = task.settings.dp_noise;
  if (!task.sum) return guard.run ? "It joined a secure run, and was asked for an unmasked answer." : whyUnsafe(guard);
  if (guard.epsilon && !noise) return "It joined a run with noise, and was asked for an answer without.";
  return noise && !OWED.includes(task.kind) ? whySpent(guard, rhoOf(noise)) : "";
}

/**
 * Why the device will not take part with this budget for each text, or nothing.
 * @type {(consent: { anyBudget: boolean }, mu: number) => string}
 */
export function whyExposed({ anyBudget }, mu) {
  if (anyBudget || (mu > 0 && mu <= TEXT_PRIVACY)) return "";
  return (
    `The run has ${mu ? "less than the usual" : "no"} text privacy, so texts could be read back from what this ` +
    "device sends. To allow that, leave, and join again with its box ticked."
  );
}

/** @type {(store: Store, textPrivacy: number) => Promise<void>} */
export async function followBudget(store, textPrivacy) {
  if ((await store.fact("consent")).textPrivacy === textPrivacy) return;
  await store.change((change) => change.amend("consent", { textPrivacy }));
}

/** @param {Guard} guard */
export function whyUnsafe(guard) {
  return guard.insists && !guard.run ? "It takes part only in secure runs, and this one is not." : "";
}

/**
 * Why the device can be in no more sums that cost `rho`, or nothing.
 * @param {Guard} guard
 */
export function whySpent(guard, rho = guard.lastRho) {
  if (!guard.epsilon || !rho || spentEpsilon(guard, rho) <= guard.epsilon) return "";
  return `One more sum would take it over its privacy budget, epsilon ${guard.epsilon} as fixed at join.`;
}

/** @param {Guard} guard */
export function spentEpsilon(guard, moreRho = 0) {
  return epsilonOf((guard.rho[guard.run] ?? 0) + moreRho, guard.delta);
}

/**
 * Count a noisy input on the disk, before it leaves. Returns why it must not, if another tab has spent the budget.
 * @param {Store} store
 * @param {number} noise
 */
export function charge(store, noise) {
  return store.change(async (change) => {
    const [guard, rho] = [await change.fact("guard"), rhoOf(noise)];
    const refusal = whySpent(guard, rho);
    const spent = { ...guard.rho, [guard.run]: (guard.rho[guard.run] ?? 0) + rho };
    if (!refusal) await change.amend("guard", { rho: spent, lastRho: rho });
    return refusal;
  });
}
