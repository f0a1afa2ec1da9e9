// Follows device_app/store/accounts.py: what each text has spent of its privacy budget.

import { leftOf, NEW_ACCOUNT } from "../models/budgets.js";

/** @import { Account } from "../models/budgets.js" */
/** @import { Allowance, Task } from "../protocol/messages.js" */
/** @import { Change } from "./database.js" */
/** @typedef {import("./facts.js").Facts["accounts"]} Accounts */

/** Rounding may take a sum of costs this far past what it was cut to. */
const SLACK = 1e-9;

/**
 * The accounts after any rest since the last task. Joining another run counts as one, and a restored backup does not.
 * @type {(before: Accounts, task: Task, allowance: Allowance) => Accounts}
 */
export function followed(before, { run, bundle }, { rests }) {
  const [hasRested, isUnseen] = [run !== before.run || rests > before.rests, run !== before.run || bundle !== before.bundle];
  /** @type {(entry: [string, Account]) => [string, Account]} */
  const renewed = ([text, { spent, rested, surveyed }]) => [
    text,
    { spent, rested: hasRested ? spent : rested, surveyed: isUnseen ? 0 : surveyed },
  ];
  return { run, rests, bundle, byText: new Map([...before.byText].map(renewed)) };
}

/**
 * Count the costs of these texts. Throws if another tab has spent their budgets meanwhile.
 * @param {Change} change
 * @param {Task & { allowance: Allowance }} task
 * @param {{ texts: string[], mu: number, costs: Float64Array, surveyed?: number[] }} spending
 */
export async function charge(change, task, { texts, mu, costs, surveyed = [] }) {
  const [accounts, counted] = [followed(await change.fact("accounts"), task, task.allowance), new Set(surveyed)];
  texts.forEach((text, place) => {
    const account = accounts.byText.get(text) ?? NEW_ACCOUNT;
    if (!(costs[place] <= leftOf(account, mu) + SLACK)) throw new RangeError("A text would go over its budget.");
    const last = counted.has(place) ? task.allowance.survey : account.surveyed;
    if (costs[place]) accounts.byText.set(text, { ...account, spent: account.spent + costs[place], surveyed: last });
  });
  await change.save("accounts", accounts);
}

/**
 * A text that gets another label is new to the next survey. One that is erased, or with null all, starts afresh.
 * @type {(change: Change, texts: string[] | null, how: "labelled" | "erased") => Promise<void>}
 */
export async function renewAccounts(change, texts, how) {
  const byText = new Map(texts ? (await change.fact("accounts")).byText : []);
  const known = (texts ?? []).filter((text) => byText.has(text));
  for (const text of known) {
    if (how === "erased") byText.delete(text);
    else byText.set(text, { ...(byText.get(text) ?? NEW_ACCOUNT), surveyed: 0 });
  }
  if (!texts || known.length) await change.amend("accounts", { byText });
}
