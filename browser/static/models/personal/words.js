// Follows models/personal/words.py: comparing texts by the words that they share.

import { firstCharacters } from "../../texts/text.js";

/**
 * @typedef {Map<string, number>} Words A text's distinct words, with their weights.
 * @typedef {Map<string, number[]>} WordIndex For each word, the place and the weight at unit length in each text that has it.
 */

const MOST_CHARS = 10_000;
const LONG_WORD_BYTES = 8;
/** Thai, Lao, Burmese, Khmer, Japanese and Chinese, where each pair of characters stands for a word. */
const UNSPACED = String.raw`[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]`;
const WORD = new RegExp(String.raw`(${UNSPACED}+)|((?:(?!${UNSPACED})[\p{L}\p{N}\p{M}_])+|\S)`, "gu");
const UTF8 = new TextEncoder();

/**
 * A longer word weighs more, since it tends to be rarer. A symbol is a word too.
 * @param {string} text
 * @returns {Words}
 */
export function wordsOf(text) {
  const found = new Map();
  for (const [, run, word] of firstCharacters(text, MOST_CHARS).toLowerCase().matchAll(WORD)) {
    const words = run ? Array.from({ length: Math.max(run.length - 1, 1) }, (_, at) => run.slice(at, at + 2)) : [word];
    for (const each of words) found.set(each, Math.min(UTF8.encode(each).length, LONG_WORD_BYTES));
  }
  return found;
}

/** @type {(words: Words) => number} */
const lengthOf = (words) => Math.hypot(...words.values());

/**
 * @param {Words[]} texts
 * @returns {WordIndex}
 */
export function indexOf(texts) {
  const index = new Map();
  texts.forEach((words, place) => {
    const length = lengthOf(words);
    for (const [word, weight] of words) (index.get(word) ?? index.set(word, []).get(word)).push(place, weight / length);
  });
  return index;
}

/**
 * Of one text, to each of the `count` in the index.
 * @param {WordIndex} index
 * @param {number} count
 * @param {Words} words
 */
export function wordCosines(index, count, words) {
  const cosines = new Float32Array(count), length = lengthOf(words);
  for (const [word, weight] of words) {
    const pairs = index.get(word) ?? [];
    for (let at = 0; at < pairs.length; at += 2) cosines[pairs[at]] += (weight / length) * pairs[at + 1];
  }
  return cosines;
}
