// Follows device_app/examples/exporting.py and restoring.py: all that is held of the owner's texts, as a file's rows.

import { NEW_ACCOUNT, UNMARKED } from "../models/budgets.js";
import { isValidation } from "../models/shard.js";
import { listed, matchLabel, nameKey, NO_TAGS } from "../texts/text.js";
import { checkRoom, revise } from "./examples.js";
import { allLabels, knownLabels } from "./labels.js";
import { keptApart, makeLabel, removeLabel } from "./own-labels.js";

/** @import { Change } from "./database.js" */
/** @import { Example } from "./examples.js" */

/**
 * @typedef {{ origins?: Record<string, string>, rated?: string[], rejected?: string[], partial?: boolean, unasked?: string[],
 *   spent?: number, rested?: number, periods?: [string, number, number, number, number], made?: string[] }} State
 * @typedef {{ text: string, labels: string[] | null, state: State }} Exported
 */

const [OWN, REMOVED] = ["own", "removed"];
const isPrivate = (/** @type {string} */ origin) => [OWN, REMOVED].includes(origin.split(" ")[0]);

/** @type {(examples: Example[]) => Map<string, Example[]>} */
function byText(examples) {
  const groups = new Map();
  for (const each of examples) groups.set(each.text, [...(groups.get(each.text) ?? []), each]);
  return groups;
}

/** From the oldest. */
export async function exported(/** @type {Change} */ change, multiLabel = false) {
  const [{ ids }, own, { since }] = [await knownLabels(change), (await change.fact("own")).labels, await change.fact("offered")];
  const [accounts, examples] = [await change.fact("accounts"), await change.examples.getAll()];
  const origins = new Map([
    ...ids.map(({ run, id, name }) => /** @type {const} */ ([name, `${run} ${id}`])),
    ...own.map(({ name, isRemoved, former = "" }) => /** @type {const} */ ([name, isRemoved ? REMOVED : `${OWN} ${former}`.trim()])),
  ]);
  const made = own.filter(({ isRemoved }) => !isRemoved).map(({ name }) => name);
  /** @type {Example[][]} */
  const groups = multiLabel ? [...byText(examples).values()] : examples.filter(({ label }) => label !== NO_TAGS).map((each) => [each]);
  return groups.map((rows, place) => {
    const [{ text, rejected = [] }, complete] = [rows[0], rows.find(({ label }) => label === NO_TAGS)];
    const labels = rows.map(({ label }) => label).filter((label) => label && label !== NO_TAGS);
    const { spent, rested, surveyed, learned, firstSurveyed, firstLearned } = accounts.byText.get(text) ?? NEW_ACCOUNT;
    const state = {
      origins: Object.fromEntries([...labels, ...rejected].map((label) => [label, origins.get(label) ?? ""])),
      rated: rows.filter(({ given }) => given).map(({ label }) => (label === NO_TAGS ? "" : label)),
      rejected,
      partial: multiLabel && !complete && labels.length + rejected.length > 0,
      unasked: [...since].filter(([, first]) => complete && first > complete.id).map(([tag]) => tag).sort(),
      spent,
      rested,
      periods: firstSurveyed && [accounts.run, surveyed, learned, firstSurveyed, firstLearned],
      made: place ? [] : made,
    };
    const filled = Object.entries(state).filter(([, value]) => (typeof value === "object" ? Object.keys(value).length : value));
    return { text, label: multiLabel && (complete || labels.length) ? labels : (labels[0] ?? null), edgewit: Object.fromEntries(filled) };
  });
}

/**
 * What each of the file's labels is called here, once its own ones have been made.
 * @type {(change: Change, rows: Exported[]) => Promise<Map<string, string>>}
 */
async function restoreLabels(change, rows) {
  const [known, fleets, made] = [await allLabels(change), (await knownLabels(change)).names, rows.flatMap(({ state }) => state.made ?? [])];
  // Where joined files differ on a label, it is private.
  const given = rows.flatMap(({ state }) => Object.entries(state.origins ?? {})).sort((one, other) => Number(isPrivate(one[1])) - Number(isPrivate(other[1])));
  const origins = new Map([...made.map((name) => /** @type {const} */ ([name, ""])), ...given]);
  const namesake = (/** @type {string} */ name, /** @type {string[]} */ among) => among.find((each) => nameKey(each) === nameKey(name));
  const names = new Map();
  for (const [name, origin] of origins) {
    const isTaken = isPrivate(origin) && namesake(name, fleets), followed = known.ids.find(({ run, id }) => `${run} ${id}` === origin)?.name;
    const called = isTaken ? `${[...name].slice(0, 52).join("")} (own)` : (followed ?? namesake(name, known.names) ?? name);
    names.set(name, called);
    if ((isPrivate(origin) || made.includes(name)) && !namesake(called, (await allLabels(change)).names)) {
      await makeLabel(change, called);
      if (origin === REMOVED) await removeLabel(change, called);
      const [former, { labels }] = [isTaken ? name : origin.startsWith(`${OWN} `) ? origin.slice(OWN.length + 1) : "", await change.fact("own")];
      if (former) await change.save("own", { labels: labels.map((each) => (each.name === called ? { ...each, former } : each)) });
    }
  }
  for (const name of rows.flatMap(({ labels }) => labels ?? [])) if (!names.has(name)) names.set(name, matchLabel(name, known.names));
  return names;
}

/**
 * A text that the owner has rated here stays as it is. Budgets are never given back.
 * @param {Change} change
 * @param {Exported[]} rows
 */
export async function restore(change, rows, multiLabel = false) {
  const [names, held] = [await restoreLabels(change, rows), byText(await change.examples.getAll())];
  const named = (/** @type {string} */ name) => names.get(name) ?? name;
  /** @type {Map<string, Map<string, boolean>>} */
  const wanted = new Map();
  const given = rows.flatMap(({ text, labels, state }) => {
    const isRated = (/** @type {string} */ label) => Boolean(state.rated?.includes(label));
    wanted.set(text, new Map());
    const own = (labels ?? []).map((label) => ({ text, label: named(label), isRated: isRated(label) }));
    return multiLabel && labels && !state.partial ? [...own, { text, label: NO_TAGS, isRated: isRated("") }] : own;
  });
  for (const { text, label, isRated } of await keptApart(change, given)) wanted.get(text)?.set(label, isRated);
  const isTaken = (/** @type {string} */ text, /** @type {Map<string, boolean>} */ verdicts, had = held.get(text)) =>
    !had || (verdicts.size > 0 && !had.some(({ given }) => given) && (had.length !== verdicts.size || had.some(({ label }) => verdicts.get(label) !== false)));
  const taken = new Map([...wanted].filter(([text, verdicts]) => isTaken(text, verdicts)));
  const [isFirst, since] = [![...held.values()].flat().some(({ label }) => label === NO_TAGS), new Map((await change.fact("offered")).since)];
  const accounts = await change.fact("accounts"), counts = { added: 0, toRate: 0, changed: 0, known: rows.filter(({ text }) => !taken.has(text)).length };
  let { run } = accounts;
  const [spending, done] = [new Map(accounts.byText), new Set()];
  for (const { text, labels, state } of rows) {
    const [verdicts, had, account] = [taken.get(text), held.get(text) ?? [], spending.get(text) ?? NEW_ACCOUNT];
    if (verdicts && !done.has(text)) {
      done.add(text);
      for (const { id } of had) await change.examples.delete(id);
      const rejected = multiLabel && state.rejected?.length ? { rejected: state.rejected.map(named) } : {};
      const adding = (verdicts.size ? [...verdicts] : [["", false]]).map(([label, given]) => change.examples.add({ text, label, given, validation: isValidation(text), ...rejected }));
      const last = Number((await Promise.all(adding)).at(-1));
      for (const tag of isFirst ? (state.unasked ?? []) : []) since.set(named(tag), last + 1);
      if (had.some(({ label }) => label)) counts.changed += 1;
      else if (verdicts.size) counts.added += Math.max(verdicts.size - Number(verdicts.has(NO_TAGS)), 1);
      else counts.toRate += 1;
    }
    // Unless its labels were edited, the run has seen this text as it is.
    const periods = verdicts && (labels ?? []).every((label) => Object.hasOwn(state.origins ?? {}, label)) ? state.periods : undefined;
    run ||= periods?.[0] ?? "";
    const marks = periods?.[0] === run ? { surveyed: periods[1], learned: periods[2], firstSurveyed: periods[3], firstLearned: periods[4] } : verdicts ? UNMARKED : {};
    const spent = Math.max(state.spent ?? 0, account.spent);
    if (spent) spending.set(text, { ...account, ...marks, spent, rested: spent > account.spent ? Math.min(Number(state.rested) || 0, spent) : account.rested });
  }
  await checkRoom(change, 0);
  await Promise.all([change.amend("accounts", { run, byText: spending }), change.save("offered", { since }), taken.size && revise(change)]);
  const inUse = [...(await allLabels(change)).names, NO_TAGS];
  const apart = [...new Set([...taken.values()].flatMap((verdicts) => [...verdicts.keys()]))].filter((name) => !inUse.includes(name));
  return { ...counts, warnings: apart.length ? [`Labels that are not in use here were kept apart, and train nothing: ${listed(apart)}.`] : [] };
}
