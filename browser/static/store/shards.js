// Follows device_app/store/shards.py: from stored rows to examples, as training and fitting take them.

import { labelsOf } from "../models/head.js";
import { UNKNOWN } from "../models/objective.js";
import { NO_TAGS } from "../texts/text.js";

/** @import { Head } from "../models/head.js" */
/** @import { Labels } from "../models/objective.js" */
/** @import { Example } from "./examples.js" */

/**
 * Each example's newest row and its labels, oldest first. With `ownLabels` on the head, they are for the personal part.
 * In those that the fleet learns from, no text's labels depend on another's.
 * @param {Example[]} rows Oldest first.
 * @param {Head} head
 * @param {Map<string, number>} offered
 * @returns {{ row: Example, labels: Labels }[]}
 */
export function examplesFor(rows, head, offered) {
  const names = labelsOf(head), places = new Map(names.map((label, place) => [label, place]));
  if (!head.multiLabel) return rows.flatMap((row) => (places.has(row.label) ? [{ row, labels: Number(places.get(row.label)) }] : []));
  const firstUses = new Map([...rows].reverse().map(({ label, id }) => [label, id]));
  /** @type {Map<string, Example[]>} */
  const byText = new Map();
  for (const row of rows) if (row.label) byText.set(row.text, [...(byText.get(row.text) ?? []), row]);
  const found = [...byText.values()].flatMap((own) => {
    const [tags, complete] = [own.filter(({ label }) => places.has(label)), own.find(({ label }) => label === NO_TAGS)];
    if (!tags.length && own.some((row) => row !== complete)) return []; // its tags are all of others' concern
    const goesByUse = head.ownLabels && !complete?.given;
    const since = (/** @type {string} */ tag) => Math.max(offered.get(tag) ?? Infinity, goesByUse ? (firstUses.get(tag) ?? Infinity) : 0);
    const labels = Int8Array.from(names, (tag) => (complete && since(tag) <= complete.id ? 0 : UNKNOWN));
    for (const { label } of tags) labels[Number(places.get(label))] = 1;
    if (!head.ownLabels && labels.every((option) => option === UNKNOWN)) return [];
    return [{ row: /** @type {Example} */ (own.findLast((row) => row === complete || tags.includes(row))), labels }];
  });
  return found.sort((one, other) => one.row.id - other.row.id);
}
