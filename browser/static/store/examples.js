// Changing the stored examples, by the rules of device_app/store/. Each function is a part of one transaction.

import { isValidation } from "../models/shard.js";
import { EdgewitError } from "../protocol/errors.js";
import { NO_TAGS } from "../texts/text.js";
import { renewAccounts } from "./accounts.js";

/** @import { Change } from "./database.js" */

/**
 * A text may have several labels. `given` marks the owner's own rating, which overrules files.
 * One with an empty `label` waits to be rated. One with `NO_TAGS` says that its text has no other tags than those of its
 * other rows. Ids rise with time, and are never reused. `rejected` tags come only from an export, and are kept for the next.
 * @typedef {{ id: number, text: string, label: string, given: boolean, validation: boolean, rejected?: string[] }} Example
 */

export const MAX_EXAMPLES = 20_000;

/**
 * The rows that an owner sees. That with `NO_TAGS` is one only while its text has none.
 * @type {<Row extends { text: string, label: string | null }>(rows: Row[]) => Row[]}
 */
export function shown(rows) {
  const tagged = new Set(rows.filter(({ label }) => label !== NO_TAGS).map(({ text }) => text));
  return rows.filter(({ text, label }) => label !== NO_TAGS || !tagged.has(text));
}

/**
 * Add each that is new, unless the owner has rated that text. A text gets the label that most of its rows have, or all
 * that tie, in place of those from earlier files. A tag needs half as many rows as the text's leading one.
 * @param {Change} change
 * @param {{ text: string, label: string | null }[]} rows
 * @param {string[]} names The labels in use. Ratings from other runs do not count.
 */
export async function addExamples(change, rows, names, multiLabel = false) {
  const [winners, labels] = [elected(rows, multiLabel ? 0.5 : 1), multiLabel ? [...names, NO_TAGS] : names];
  const complete = multiLabel ? [...winners].filter(([, wanted]) => wanted.length) : [];
  for (const [, wanted] of complete) wanted.push(NO_TAGS);
  const examples = [...rows.filter(({ label }) => label !== NO_TAGS), ...complete.map(([text]) => ({ text, label: NO_TAGS }))];
  const newest = Math.max(0, ...(await change.fact("offered")).since.values());
  /** @type {Map<string, Omit<Example, "id" | "validation">[]>} */
  const held = new Map();
  const wereComplete = new Set();
  for (const example of await change.examples.getAll()) {
    const isRenewed = example.label === NO_TAGS && !example.given && winners.get(example.text)?.includes(NO_TAGS);
    if (isRenewed) wereComplete.add(example.text);
    if (isRenewed && example.id < newest) await change.examples.delete(example.id); // it is to speak for later tags too
    else held.set(example.text, [...(held.get(example.text) ?? []), example]);
  }
  const outdated = [...winners].flatMap(([text, wanted]) => {
    const inUse = (held.get(text) ?? []).filter(({ label }) => labels.includes(label));
    return inUse.some(({ given }) => given) ? [] : inUse.filter(({ label }) => !wanted.includes(label));
  });
  const fresh = [];
  for (const { text, label } of examples) {
    if (label && !winners.get(text)?.includes(label)) continue;
    const own = held.get(text) ?? [];
    if (own.some((each) => !label || each.label === label || (each.given && labels.includes(each.label)))) continue;
    const example = { text, label: label ?? "", given: false };
    held.set(text, [...own, example]);
    fresh.push(example);
  }
  const kept = fresh.filter(({ text, label }) => label || held.get(text)?.length === 1);
  await checkRoom(change, kept.length - outdated.length);
  const waiting = kept.flatMap(({ text }) => held.get(text) ?? []).filter((each) => !each.label && "id" in each);
  await Promise.all([
    ...[...waiting, ...outdated].map((each) => change.examples.delete(/** @type {Example} */ (each).id)),
    ...kept.map((example) => change.examples.add({ ...example, validation: isValidation(example.text) })),
  ]);
  if (kept.length || outdated.length) await revise(change);
  await renewAccounts(change, kept.map(({ text }) => text), "labelled");
  const toRate = kept.filter(({ label }) => !label).length;
  const news = shown(kept).filter(({ text, label }) => label !== NO_TAGS || !wereComplete.has(text));
  const changed = new Set([...outdated, ...news.filter(({ text }) => wereComplete.has(text))].map(({ text }) => text));
  const added = news.filter(({ text, label }) => label && !changed.has(text)).length;
  return { added, toRate, changed: changed.size, known: rows.length - news.length };
}

/**
 * For each text, the labels that have at least this `share` of the rows that its leading one has.
 * @param {{ text: string, label: string | null }[]} examples
 * @param {number} share
 */
function elected(examples, share) {
  /** @type {Map<string, Map<string, number>>} */
  const votes = new Map();
  for (const { text, label } of examples) {
    const own = votes.get(text) ?? new Map();
    if (label) votes.set(text, own.set(label, (own.get(label) ?? 0) + 1));
  }
  const winners = (/** @type {Map<string, number>} */ own) => 
    [...own].filter(([, count]) => count >= share * Math.max(...own.values())).map(([label]) => label);
  return new Map([...votes].map(([text, own]) => [text, winners(own)]));
}

/**
 * Make these `labels` the text's only ones.
 * @param {Change} change
 * @param {string} text
 * @param {string[]} labels
 */
export async function setLabels(change, text, labels) {
  await deleteRows(change, text);
  await checkRoom(change, labels.length);
  for (const label of labels) await change.examples.add({ text, label, given: true, validation: isValidation(text) });
  await renewAccounts(change, [text], "labelled");
  await revise(change);
}

/**
 * Erase one text or, with null, all of them, and all that was made from them.
 * @param {Change} change
 * @param {string | null} text
 */
export async function erase(change, text) {
  if (text === null) {
    await Promise.all([change.examples.clear(), change.features.clear()]);
  } else {
    await deleteRows(change, text);
    await change.features.delete([(await change.fact("served"))?.head.featureId ?? "", text]);
  }
  await change.reset("fitted", "outbox");
  const [served, { textPrivacy }] = [await change.fact("served"), await change.fact("consent")];
  // With no noise, a rare label's mean is one text's features.
  if (served && !textPrivacy) await change.save("served", { ...served, means: null, meansDigest: null });
  await revise(change, 1);
}

/** @type {(change: Change, text: string) => Promise<void>} */
async function deleteRows(change, text) {
  for (const id of await change.examples.index("text").getAllKeys(text)) await change.examples.delete(id);
}

/** @type {(change: Change, more: number) => Promise<void>} */
export async function checkRoom(change, more) {
  const total = (await change.examples.count()) + more;
  if (total > MAX_EXAMPLES) {
    throw new EdgewitError(
      `That would make ${total.toLocaleString("en")} examples, and a browser holds up to ` +
        `${MAX_EXAMPLES.toLocaleString("en")}. Nothing was added. Add fewer, or use the Python agent.`,
    );
  }
}

/** @type {(change: Change, erasures?: number) => Promise<void>} */
export async function revise(change, erasures = 0) {
  const before = await change.fact("revision");
  await change.save("revision", { examples: before.examples + 1, erasures: before.erasures + erasures });
}
