// Follows device_app/store/accounts.py: what each text has spent of its privacy budget.

import { leftOf, NEW_ACCOUNT, UNMARKED } from "../models/budgets.js";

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
export function followed(before, { run }, { rests }) {
  const marks = run === before.run ? {} : UNMARKED;
  const hasRested = run !== before.run || rests > before.rests;
  /** @type {(entry: [string, Account]) => [string, Account]} */
  const renewed = ([text, account]) => [text, { ...account, ...marks, rested: hasRested ? account.spent : account.rested }];
  return { run, rests, byText: new Map([...before.byText].map(renewed)) };
}

/**
 * Count the costs of these texts. Throws if another tab has spent their budgets meanwhile.
 * @param {Change} change
 * @param {Task & { allowance: Allowance }} task
 * @param {{ texts: string[], mu: number, costs: Float64Array, surveyed?: number[], learned?: number[] }} spending
 */
export async function charge(change, task, { texts, mu, costs, surveyed = [], learned = [] }) {
  const accounts = followed(await change.fact("accounts"), task, task.allowance);
  const [counted, completed] = [new Set(surveyed), new Set(task.period ? learned : [])];
  texts.forEach((text, place) => {
    const account = accounts.byText.get(text) ?? NEW_ACCOUNT;
    if (!(costs[place] <= leftOf(account, mu) + SLACK)) throw new RangeError("A text would go over its budget.");
    const next = { ...account, spent: account.spent + costs[place] };
    if (counted.has(place)) next.surveyed = task.allowance.survey;
    if (completed.has(place) && account.surveyed) next.learned = task.period ?? 0; // unless it was labelled anew meanwhile
    next.firstSurveyed ||= next.surveyed;
    next.firstLearned ||= next.learned;
    if (next.spent) accounts.byText.set(text, next);
  });
  await change.save("accounts", accounts);
}

/**
 * A text that gets another label is new to the run. One that is erased, or with null all, starts afresh.
 * @type {(change: Change, texts: string[] | null, how: "labelled" | "erased") => Promise<void>}
 */
export async function renewAccounts(change, texts, how) {
  const byText = new Map(texts ? (await change.fact("accounts")).byText : []);
  const known = (texts ?? []).filter((text) => byText.has(text));
  for (const text of known) {
    if (how === "erased") byText.delete(text);
    else byText.set(text, { ...(byText.get(text) ?? NEW_ACCOUNT), ...UNMARKED });
  }
  if (!texts) await change.reset("holding");
  if (!texts || known.length) await change.amend("accounts", { byText });
}

/**
 * A new wording has most of the old one's words, so it goes on from what that has spent.
 * @type {(change: Change, old: string, text: string, isOldKept?: boolean) => Promise<void>}
 */
export async function inheritAccount(change, old, text, isOldKept = false) {
  const byText = new Map((await change.fact("accounts")).byText), account = byText.get(old);
  if (!account) return;
  if (!isOldKept) byText.delete(old);
  if (account.spent > (byText.get(text)?.spent ?? 0)) byText.set(text, { ...account, ...UNMARKED });
  await change.amend("accounts", { byText });
}
