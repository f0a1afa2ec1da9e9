// Follows device_app/store/labels.py: keeping the stored examples' labels in step with the run's.
// An example holds its label's name, and the fact `labels` says which ids each name stands for. Names follow ids.

import { nameKey, NO_TAGS } from "../texts/text.js";
import { renewAccounts } from "./accounts.js";
import { revise } from "./examples.js";

/** @import { Change, Store } from "./database.js" */
/** @import { Example } from "./examples.js" */
/** @import { KnownLabels } from "./facts.js" */

/**
 * As in protocol/labels.py.
 * @typedef {{ run: string, labels: { id: string, name: string, former_names?: string[], merged?: string[] }[] }} LabelList
 */

const [UNKNOWN_RUN, OWN] = ["", "the owner's"];

/** @type {(one: string[], other: string[]) => boolean} */
export const areSame = (one, other) => one.length === other.length && one.every((name, place) => name === other[place]);

/**
 * The served head's labels with their ids. Where those were stored without ids, the names stand in.
 * @type {(store: Store | Change) => Promise<KnownLabels>}
 */
export async function knownLabels(store) {
  const [known, served] = await Promise.all([store.fact("labels"), store.fact("served")]);
  const names = served?.head.labels ?? [];
  if (areSame(known.names, names)) return known;
  return { digest: null, names, ids: names.map((name) => ({ run: UNKNOWN_RUN, id: name, name })) };
}

/**
 * The same, and then the owner's own.
 * @type {(store: Store | Change) => Promise<KnownLabels>}
 */
export async function allLabels(store) {
  const [known, { labels }] = [await knownLabels(store), await store.fact("own")];
  const names = labels.filter(({ isRemoved }) => !isRemoved).map(({ name }) => name);
  return { ...known, names: [...known.names, ...names], ids: [...known.ids, ...labels.map(({ id, name }) => ({ run: OWN, id, name }))] };
}

/**
 * Note any of these labels that is new, after following some `renames`. Texts that were complete have said nothing of it.
 * @type {(change: Change, labels: string[], renames?: Map<string, string>) => Promise<void>}
 */
export async function offer(change, labels, renames = new Map()) {
  const [since, next] = [new Map(), Number((await change.examples.getAllKeys()).at(-1) ?? 0) + 1];
  for (const [old, first] of (await change.fact("offered")).since) {
    const name = renames.get(old) ?? old;
    since.set(name, Math.max(first, since.get(name) ?? 0));
  }
  await change.save("offered", { since: new Map([...labels.map((name) => /** @type {const} */ ([name, next])), ...since]) });
}

/**
 * The examples, which were labelled at an earlier time, with the names that their labels have now.
 * @type {<T extends { label: string | null }>(change: Change, earlier: KnownLabels, examples: T[]) => Promise<T[]>}
 */
export async function renamedSince(change, earlier, examples) {
  const now = new Map((await allLabels(change)).ids.map((each) => [keyOf(each), each.name]));
  const names = new Map(earlier.ids.map((each) => [each.name, now.get(keyOf(each))]));
  return examples.map((example) => ({ ...example, label: names.get(example.label ?? "") ?? example.label }));
}

/**
 * Rename the examples for the list with this hash. Save its head afterwards, in the same transaction.
 * Returns whether a label or an example has changed.
 * @type {(change: Change, list: LabelList, digest: string) => Promise<boolean>}
 */
export async function followLabels(change, list, digest) {
  /** @type {[KnownLabels, Example[]]} */
  const [stored, examples] = [await knownLabels(change), await change.examples.getAll()];
  const labels = list.labels.map(({ name }) => name);
  const used = examples.map(({ label }) => label).filter((label) => label && label !== NO_TAGS);
  const own = await apartFrom(change, list, used), known = { ...stored, ids: stored.ids.filter(({ name }) => !own.has(name)) };
  const names = new Map([...newNames(known, used.filter((name) => !own.has(name)), list, [...own.values()]), ...own]);
  await offer(change, labels, names);
  const renamed = (/** @type {string} */ name) => names.get(name) ?? name;
  const entries = [
    ...known.ids.map((each) => ({ ...each, name: renamed(each.name) })),
    ...list.labels.map(({ id, name }) => ({ run: list.run, id, name })),
  ];
  const ids = [...new Map(entries.map((each) => [keyOf(each), each])).values()];
  await change.save("labels", { digest, names: labels, ids });
  if (areSame(known.names, labels) && areSame(used, used.map(renamed))) return false;

  const returning = examples.filter(({ label }) => label && !known.names.includes(label) && labels.includes(renamed(label)));
  await renewAccounts(change, returning.map(({ text }) => text), "labelled");
  const tagged = new Set(examples.filter(({ label }) => label === NO_TAGS).map(({ text }) => text));
  const rated = new Map(examples.filter(({ given, text }) => given && !tagged.has(text)).map((example) => [example.text, example]));
  const seen = new Set();
  await Promise.all(
    examples.map((example) => {
      const [label, rating] = [renamed(example.label), rated.get(example.text)];
      const isOverruled = rating && rating !== example && labels.includes(renamed(rating.label));
      const pair = `${label}\n${example.text}`;
      if (isOverruled || seen.has(pair)) return change.examples.delete(example.id);
      seen.add(pair);
      return label === example.label ? null : change.examples.put({ ...example, label });
    }),
  );
  await revise(change);
  return true;
}

/**
 * An own label makes way for the fleet's label of its name, so that none of its examples is shared.
 * Returns the name that each own label then has, by the one that it had.
 * @type {(change: Change, list: LabelList, used: string[]) => Promise<Map<string, string>>}
 */
async function apartFrom(change, list, used) {
  const before = (await change.fact("own")).labels;
  const taken = new Set([...used, ...[...list.labels, ...before].map(({ name }) => name)].map(nameKey));
  const labels = before.map((label) => {
    const theirs = list.labels.find(({ name }) => nameKey(name) === nameKey(label.name));
    if (!theirs) return label;
    const start = [...label.name].slice(0, 52).join("");
    let name = `${start} (own)`;
    for (let number = 2; taken.has(nameKey(name)); number++) name = `${start} (own ${number})`;
    taken.add(nameKey(name));
    return { ...label, name, former: label.name, namesake: { run: list.run, id: theirs.id } };
  });
  if (labels.length) await change.save("own", { labels });
  return new Map(before.map(({ name }, place) => [name, labels[place].name]));
}

/**
 * What each of the device's labels is to be called. One whose id is not in the list joins the label that has its name,
 * or else one that had it. But two labels that have been in one run are different ones, and never become one.
 * @type {(known: KnownLabels, used: string[], list: LabelList, own: string[]) => Map<string, string>}
 */
function newNames(known, used, list, own) {
  const names = identified(known, list);
  /** @type {Map<string, string[]>} */
  const runsOf = new Map([...used, ...known.ids.map(({ name }) => name)].map((name) => [name, []]));
  for (const { run, name } of known.ids) runsOf.get(name)?.push(run);
  const runsIn = new Map([...names].map(([old, name]) => [name, runsOf.get(old)]));
  /** @type {(old: string, name: string | undefined) => void} */
  const join = (old, name) => {
    if (name === undefined || names.has(old)) return;
    const [its, others] = [runsOf.get(old) ?? [], runsIn.get(name) ?? []];
    if (its.some((run) => others.includes(run))) return;
    names.set(old, name);
    runsIn.set(name, [...its, ...others]);
  };

  const labels = list.labels.map(({ name }) => name);
  const keys = labels.map(nameKey);
  const namesake = (/** @type {string} */ name) => {
    const key = nameKey(name);
    const alike = labels.includes(name) ? [name] : labels.filter((_, place) => keys[place] === key);
    return alike.length === 1 ? alike[0] : undefined;
  };
  const others = [...runsOf.keys()].filter((name) => !names.has(name)).sort();
  for (const name of others) join(name, namesake(name));
  for (const label of list.labels) {
    for (const name of [...(label.former_names ?? [])].reverse()) {
      const runs = runsOf.get(name);
      if (runs?.includes(list.run) || runs?.every((run) => run === UNKNOWN_RUN)) join(name, label.name);
    }
  }
  const taken = new Set([...labels, ...others, ...own]);
  for (const old of others.filter((name) => !names.has(name) && namesake(name))) {
    let name = old;
    while (taken.has(name)) name += " (earlier)";
    names.set(old, name);
    taken.add(name);
  }
  return names;
}

/**
 * The new names of the device's labels that the list is sure to have.
 * @type {(known: KnownLabels, list: LabelList) => Map<string, string>}
 */
function identified(known, list) {
  const own = new Map(known.ids.filter(({ run }) => run === list.run).map(({ id, name }) => [id, name]));
  const names = new Map();
  list.labels.forEach(({ id, name, former_names: former = [], merged = [] }, place) => {
    // Without ids, a label is the one in its place, if that has ever had its name.
    const had = known.digest ? [id, ...merged].map((each) => own.get(each)) : [name, ...former].filter((each) => each === known.names[place]);
    // After a backup from before a merge, two labels have one name here. Its examples stay where they are.
    for (const old of had) if (old !== undefined && names.get(old) !== old) names.set(old, name);
  });
  return names;
}

/** @param {{ run: string, id: string }} label */
const keyOf = ({ run, id }) => `${run} ${id}`;
