// Follows device_app/own_labels.py: labels that the owner makes. Neither their names nor their examples leave the device.

import { MAX_LABELS } from "../models/head.js";
import { EdgewitError } from "../protocol/errors.js";
import { bytesToHex, randomBytes } from "../runtime/@noble/hashes/utils.js";
import { nameKey, quoted, tidyName } from "../texts/text.js";
import { renewAccounts } from "./accounts.js";
import { revise } from "./examples.js";
import { allLabels, knownLabels, offer } from "./labels.js";

/** @import { Change, Store } from "./database.js" */
/** @import { OwnLabel } from "./facts.js" */

/**
 * Examples that an earlier run left under its name now belong to it.
 * @type {(change: Change, typed: string) => Promise<void>}
 */
export async function makeLabel(change, typed) {
  const [name, { names }, known] = [tidyName(typed), await allLabels(change), await knownLabels(change)];
  const taken = names.find((each) => nameKey(each) === nameKey(name));
  if (!/^[^\p{Cc}\p{Cs}]{1,64}$/u.test(name)) throw new EdgewitError("A label is 1 to 64 printable characters.");
  if (taken) throw new EdgewitError(`The device already has the label ${quoted(taken)}. Nothing was changed.`);
  if (names.length >= MAX_LABELS) throw new EdgewitError(`A device can have up to ${MAX_LABELS.toLocaleString("en")} labels.`);
  const { labels } = await change.fact("own"), earlier = labels.find((each) => each.name === name);
  await change.save("labels", { ...known, ids: known.ids.filter((each) => each.name !== name) });
  await offer(change, [name]);
  await save(change, [...labels.filter((each) => each !== earlier), { id: bytesToHex(randomBytes(8)), name, ...earlier, isRemoved: false }]);
}

/**
 * Its examples are kept, and stay private.
 * @type {(change: Change, name: string) => Promise<void>}
 */
export async function removeLabel(change, name) {
  await save(change, (await change.fact("own")).labels.map((each) => (each.name === name ? { ...each, isRemoved: true } : each)));
}

/**
 * The owner's labels. One that the fleet has come to have too comes with `theirs`, until the owner answers.
 * @type {(store: Store | Change) => Promise<{ name: string, theirs?: string }[]>}
 */
export async function ownLabels(store) {
  const [{ ids, names }, { labels }] = [await knownLabels(store), await store.fact("own")];
  return labels.filter(({ isRemoved }) => !isRemoved).map(({ name, namesake }) => ({
    name,
    theirs: ids.find((each) => each.run === namesake?.run && each.id === namesake.id && names.includes(each.name))?.name,
  }));
}

/**
 * A name that the fleet has taken from an own label goes on meaning that label in files, so nothing is shared unasked.
 * Once the owner has answered, it does so only for the texts that have the own label already.
 * @type {<Row extends { text: string, label: string | null }>(change: Change, rows: Row[]) => Promise<Row[]>}
 */
export async function keptApart(change, rows) {
  for (const { name, former, namesake, isRemoved } of (await change.fact("own")).labels) {
    if (!former || isRemoved) continue;
    const held = new Set((await change.examples.getAll()).filter(({ label }) => label === name).map(({ text }) => text));
    const taken = [...new Set(rows.map(({ label }) => label))].filter((label) => label && nameKey(label) === nameKey(former));
    rows = rows.map((row) => (taken.includes(row.label) && (namesake || held.has(row.text)) ? { ...row, label: name } : row));
  }
  return rows;
}

/**
 * Give an own label's examples to the fleet's label of its name, or else keep them apart for good.
 * @type {(change: Change, name: string, shares: boolean) => Promise<void>}
 */
export async function answer(change, name, shares) {
  const [{ labels }, theirs] = [await change.fact("own"), (await ownLabels(change)).find((each) => each.name === name)?.theirs];
  if (!theirs) throw new EdgewitError(`The fleet has not added a label like ${quoted(name)}, so it stays here.`);
  if (!shares) return save(change, labels.map((each) => (each.name === name ? { ...each, namesake: undefined } : each)));
  const examples = await change.examples.getAll(), ours = examples.filter(({ label }) => label === name);
  const hasBoth = new Set(examples.filter(({ label }) => label === theirs).map(({ text }) => text));
  await Promise.all(ours.map((each) => (hasBoth.has(each.text) ? change.examples.delete(each.id) : change.examples.put({ ...each, label: theirs }))));
  await renewAccounts(change, ours.map(({ text }) => text), "labelled");
  await offer(change, [], new Map([[name, theirs]]));
  await save(change, labels.filter((each) => each.name !== name));
}

/** @type {(change: Change, labels: OwnLabel[]) => Promise<void>} */
async function save(change, labels) {
  await change.save("own", { labels });
  await change.reset("fitted");
  await revise(change);
}
