// Changing the stored examples, by the rules of device_app/store/. Each function is a part of one transaction.

import { isValidation } from "../models/shard.js";
import { EdgewitError } from "../protocol/errors.js";
import { renewAccounts } from "./accounts.js";

/** @import { Change } from "./database.js" */

/**
 * A text may have several labels. `given` marks the owner's own rating, which overrules files.
 * One with an empty `label` waits to be rated. Ids rise with time, and are never reused.
 * @typedef {{ id: number, text: string, label: string, given: boolean, validation: boolean }} Example
 */

export const MAX_EXAMPLES = 20_000;

/**
 * Add each that is new, unless the owner has rated that text. A text gets the label that most of its rows have, or all
 * that tie, in place of those from earlier files.
 * @param {Change} change
 * @param {{ text: string, label: string | null }[]} examples
 * @param {string[]} labels The run's. Ratings from other runs do not count.
 */
export async function addExamples(change, examples, labels) {
  const winners = elected(examples);
  /** @type {Map<string, Omit<Example, "id" | "validation">[]>} */
  const held = new Map();
  for (const example of await change.examples.getAll())
    held.set(example.text, [...(held.get(example.text) ?? []), example]);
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
  const changed = new Set(outdated.map(({ text }) => text));
  const added = kept.filter(({ text, label }) => label && !changed.has(text)).length;
  return { added, toRate, changed: changed.size, known: examples.length - kept.length };
}

/**
 * For each labelled text, the labels that have the most rows.
 * @param {{ text: string, label: string | null }[]} examples
 */
function elected(examples) {
  /** @type {Map<string, Map<string, number>>} */
  const votes = new Map();
  for (const { text, label } of examples) {
    const own = votes.get(text) ?? new Map();
    if (label) votes.set(text, own.set(label, (own.get(label) ?? 0) + 1));
  }
  const winners = (/** @type {Map<string, number>} */ own) => [...own.keys()].filter((label) => own.get(label) === Math.max(...own.values()));
  return new Map([...votes].map(([text, own]) => [text, winners(own)]));
}

/**
 * Make `label` the text's only one.
 * @param {Change} change
 * @param {string} text
 * @param {string} label
 */
export async function setLabel(change, text, label) {
  await deleteRows(change, text);
  await checkRoom(change, 1);
  await change.examples.add({ text, label, given: true, validation: isValidation(text) });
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
async function checkRoom(change, more) {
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
