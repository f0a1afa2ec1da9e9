// For models/tokens.py: a tokenizer file's model, which spells a word in the vocabulary's pieces.

import { BPE, WordPiece } from "../../runtime/@huggingface/tokenizers/dist/tokenizers.min.mjs";
import { UnsupportedError } from "./unsupported.js";

/**
 * @typedef {{ id: number, length: number }} Piece It stands for the word's next `length` UTF-16 units.
 * @typedef {{ pieces: string[], spell: (word: string) => Piece[] }} Vocabulary `pieces` is by id.
 */

const UNKNOWN_PENALTY = 10;
const RARE_BPE_OPTIONS = ["dropout", "continuing_subword_prefix", "end_of_word_suffix", "fuse_unk"];

/**
 * @param {any} config
 * @returns {Vocabulary}
 */
export function vocabularyOf(config) {
  if (config.byte_fallback) throw new UnsupportedError("pieces for single bytes");
  if (config.type === "WordPiece") return wordPiece(config);
  if (config.type === "BPE") return bytePairs(config);
  if (config.type === "Unigram") return unigram(config);
  throw new UnsupportedError(`a ${config.type} vocabulary`);
}

/**
 * @param {any} config
 * @returns {Vocabulary}
 */
function wordPiece(config) {
  const model = new WordPiece(config), mark = config.continuing_subword_prefix.length;
  return {
    pieces: model.vocab,
    spell: (word) =>
      model.encode([word]).map((piece, at) => ({
        id: /** @type {number} */ (model.tokens_to_ids.get(piece)),
        length: piece === config.unk_token ? word.length : piece.length - (at ? mark : 0),
      })),
  };
}

/**
 * @param {any} config
 * @returns {Vocabulary}
 */
function bytePairs(config) {
  const option = RARE_BPE_OPTIONS.find((name) => config[name]);
  if (option) throw new UnsupportedError(`BPE with ${option}`);
  const model = new BPE(config), ids = model.tokens_to_ids, unknown = ids.get(config.unk_token);
  return {
    pieces: model.vocab,
    spell(word) {
      // With no piece for the unknown, such characters are dropped, and their neighbours may merge.
      const kept = unknown === undefined ? [...word].filter((character) => ids.has(character)).join("") : word;
      const pieces = config.ignore_merges && ids.has(word) ? [word] : model.bpe(kept);
      return pieces.map((piece) => ({ id: /** @type {number} */ (ids.get(piece) ?? unknown), length: piece.length }));
    },
  };
}

/**
 * The likeliest spelling (Kudo 2018). The library's own first builds a trie with a Map for every node, which is
 * too slow and too large for a phone with a multilingual vocabulary.
 * @param {{ vocab: [string, number][], unk_id: number | null }} config
 * @returns {Vocabulary}
 */
function unigram({ vocab, unk_id: unknown }) {
  if (unknown === null) throw new UnsupportedError("no piece for what is unknown");
  const pieces = vocab.map(([piece]) => piece), scores = Float64Array.from(vocab, ([, score]) => score);
  const ids = new Map(pieces.map((piece, id) => [piece, id]));
  const longest = pieces.reduce((most, piece) => Math.max(most, piece.length), 2);
  const unknownScore = scores.reduce((least, score) => Math.min(least, score)) - UNKNOWN_PENALTY;

  /** @type {Vocabulary["spell"]} */
  const spell = (word) => {
    const best = [{ score: 0, start: 0, id: unknown }]; // by where it ends: the last piece of the best spelling so far
    /** @type {(start: number, end: number, id: number, own: number) => void} */
    const offer = (start, end, id, own) => {
      const score = best[start].score + own;
      if (!best[end] || score > best[end].score) best[end] = { score, start, id };
    };
    let start = 0;
    for (const character of word) {
      for (let end = start + character.length; end <= Math.min(word.length, start + longest); end++) {
        const id = ids.get(word.slice(start, end));
        if (id !== undefined) offer(start, end, id, scores[id]);
      }
      if (!ids.has(character)) offer(start, start + character.length, unknown, unknownScore);
      start += character.length;
    }
    /** @type {Piece[]} */
    const found = [];
    for (let end = word.length; end > 0; end = best[end].start) {
      const { id } = best[end], length = end - best[end].start, after = found.at(-1);
      if (id === unknown && after?.id === unknown) after.length += length;
      else found.push({ id, length });
    }
    return found.reverse();
  };
  return { pieces, spell };
}
