// For models/tokens.py's offsets: text that knows, through every change, where its characters came from.

/**
 * Each UTF-16 unit of `text` came from the original's units `starts[i]` to `ends[i]`.
 * @typedef {{ text: string, starts: number[], ends: number[] }} Aligned
 */

/**
 * @param {string} text
 * @returns {Aligned}
 */
export function align(text) {
  /** @type {number[][]} */
  const [starts, ends] = [[], []];
  for (const character of text) {
    const start = starts.length;
    for (let unit = 0; unit < character.length; unit++) {
      starts.push(start);
      ends.push(start + character.length);
    }
  }
  return { text, starts, ends };
}

/**
 * The matches of a global pattern.
 * @param {Aligned} aligned
 * @param {RegExp} pattern
 * @returns {Aligned[]}
 */
export function matches({ text, starts, ends }, pattern) {
  return Array.from(text.matchAll(pattern), ({ 0: found, index }) => ({
    text: found,
    starts: starts.slice(index, index + found.length),
    ends: ends.slice(index, index + found.length),
  }));
}

/**
 * @param {string} mark
 * @param {Aligned} aligned
 * @returns {Aligned}
 */
export function prepend(mark, aligned) {
  const { text, starts, ends } = aligned;
  if (!text) return aligned;
  const before = (/** @type {number[]} */ places) => Array(mark.length).fill(places[0]).concat(places);
  return { text: mark + text, starts: before(starts), ends: before(ends) };
}

/**
 * Replace each match of a global pattern. What is put in stands for the match's last character.
 * @param {Aligned} aligned
 * @param {RegExp} pattern
 * @param {(found: string) => string} change
 */
export function replace(aligned, pattern, change) {
  return rewrite(aligned, aligned.text.matchAll(pattern), change, Infinity);
}

/**
 * Respell each cluster of characters. The new ones stand for the old ones in step.
 * @param {Aligned} aligned
 * @param {Iterable<{ 0: string, index: number }>} clusters
 * @param {(cluster: string) => string} change
 */
export function respell(aligned, clusters, change) {
  return rewrite(aligned, clusters, change, 0);
}

/**
 * @param {Aligned} aligned
 * @param {Iterable<{ 0: string, index: number }>} parts
 * @param {(part: string) => string} change
 * @param {number} skip How far into a part the source of its first new unit is.
 * @returns {Aligned}
 */
function rewrite(aligned, parts, change, skip) {
  /** @type {number[]} */
  const sources = [];
  let text = "", done = 0;
  const keep = (/** @type {number} */ end) => {
    text += aligned.text.slice(done, end);
    while (done < end) sources.push(done++);
  };
  for (const { 0: old, index } of parts) {
    keep(index);
    const changed = change(old);
    text += changed;
    done += old.length;
    for (let unit = 0; unit < changed.length; unit++) sources.push(Math.min(index + skip + unit, done - 1));
  }
  if (!done && !text) return aligned;
  keep(aligned.text.length);
  const moved = (/** @type {number[]} */ places) => sources.map((at) => places[at] ?? 0);
  return { text, starts: moved(aligned.starts), ends: moved(aligned.ends) };
}
