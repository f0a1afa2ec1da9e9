// For models/tokens.py: a tokenizer file run as Python's `tokenizers` runs it, with offsets and truncation.
// The JavaScript library has neither, and only comes near some steps, so it does just those that it has right.

import { ByteLevelDecoder } from "../../runtime/@huggingface/tokenizers/dist/tokenizers.min.mjs";
import { align } from "./aligned.js";
import { normalisersOf } from "./normalisers.js";
import { UnsupportedError } from "./unsupported.js";
import { vocabularyOf } from "./vocabularies.js";
import { splittersOf } from "./words.js";

/**
 * A token stands for the UTF-16 units `start` to `end` of the first text or the second, as `side` says.
 * The model's own marks have no side.
 * @typedef {{ id: number, type: number, side: number | null, start: number, end: number }} Token
 * @typedef {{ type: number } & ({ id: number } | { side: number })} Slot A mark, or the place of a text's tokens.
 */

export class Tokenizer {
  #maxLength;
  #normalisers;
  #splitters;
  #vocabulary;
  #templates;
  #trimming;
  #decode;

  /**
   * Typed text never gives a special token by its name.
   * @param {any} file
   * @param {number} maxLength
   */
  constructor(file, maxLength) {
    /** @type {{ id: number, special: boolean }[]} */
    const added = file.added_tokens;
    if (added.some((token) => !token.special)) throw new UnsupportedError("words that were added to its vocabulary");
    /** @type {any[]} */
    const processors = file.post_processor?.processors ?? (file.post_processor ? [file.post_processor] : []);
    this.special = new Set(added.map((token) => token.id));
    this.#maxLength = maxLength;
    this.#normalisers = normalisersOf(file.normalizer);
    this.#splitters = splittersOf(file.pre_tokenizer);
    this.#vocabulary = vocabularyOf(file.model);
    this.#templates = templatesOf(processors.filter((each) => each.type !== "ByteLevel"));
    this.#trimming = processors.filter((each) => each.trim_offsets);
    this.#decode = decoderOf(file.decoder);
  }

  get size() {
    return this.#vocabulary.pieces.length;
  }

  /**
   * The text that one token stands for.
   * @param {number} id
   */
  decode(id) {
    return this.special.has(id) ? "" : this.#decode(this.#vocabulary.pieces[id] ?? "");
  }

  /**
   * @param {string[]} texts One, or a pair.
   * @returns {Token[]}
   */
  encode(...texts) {
    const template = this.#templates[texts.length - 1];
    const sides = texts.map((text) => this.#pieces(text));
    const room = this.#maxLength - template.filter((slot) => "id" in slot).length;
    const kept = shareOut(room, sides[0].length, sides[1]?.length ?? 0);
    return template.flatMap(/** @returns {Token[]} */ (slot) =>
      "id" in slot
        ? [{ ...slot, side: null, start: 0, end: 0 }]
        : sides[slot.side].slice(0, kept[slot.side]).map((piece) => ({ ...piece, ...slot })),
    );
  }

  /** @param {string} text */
  #pieces(text) {
    const normal = this.#normalisers.reduce((soFar, step) => step(soFar), align(text));
    const words = this.#splitters.reduce((soFar, step) => soFar.flatMap(step), [normal]);
    const pieces = [];
    for (const word of words) {
      let at = 0;
      for (const { id, length } of this.#vocabulary.spell(word.text)) {
        pieces.push({ id, start: word.starts[at], end: word.ends[at + length - 1] });
        at += length;
      }
    }
    for (const config of this.#trimming) {
      pieces.forEach((piece, at) => this.#trim(piece, config.add_prefix_space && (at === 0 || piece.start === 0)));
    }
    return pieces;
  }

  /**
   * Leave a piece's outer spaces out of its offsets.
   * @param {{ id: number, start: number, end: number }} piece
   * @param {boolean} hasAddedSpace
   */
  #trim(piece, hasAddedSpace) {
    const spelling = this.#vocabulary.pieces[piece.id].replaceAll("Ġ", " ");
    const before = spelling.length - spelling.trimStart().length, after = spelling.length - spelling.trimEnd().length;
    if (!(hasAddedSpace && before === 1)) piece.start = Math.min(piece.start + before, piece.end);
    if (piece.end >= after) piece.end = Math.max(piece.end - after, piece.start);
  }
}

/**
 * How many tokens each of two texts keeps. The longer one is cut first, and gets an odd place.
 * @param {number} room
 * @param {number} first
 * @param {number} second
 */
function shareOut(room, first, second) {
  const shorter = Math.min(first, second, Math.floor(room / 2));
  return first > second ? [room - shorter, shorter] : [shorter, room - shorter];
}

/**
 * @param {any[]} processors
 * @returns {Slot[][]} For one text, and for a pair.
 */
function templatesOf([config, ...others]) {
  if (others.length) throw new UnsupportedError("several post-processors");
  const first = { side: 0, type: 0 };
  if (!config) return [[first], [first, { side: 1, type: 1 }]];
  if (config.type === "TemplateProcessing") {
    /** @type {(item: any) => Slot[]} */
    const slots = ({ SpecialToken: mark, Sequence: text }) =>
      mark
        ? config.special_tokens[mark.id].ids.map((/** @type {number} */ id) => ({ id, type: mark.type_id }))
        : [{ side: text.id === "A" ? 0 : 1, type: text.type_id }];
    return [config.single.flatMap(slots), config.pair.flatMap(slots)];
  }
  const open = { id: config.cls?.[1], type: 0 }, close = { id: config.sep?.[1], type: 0 };
  const single = [open, first, close];
  if (config.type === "BertProcessing") return [single, [...single, { side: 1, type: 1 }, { ...close, type: 1 }]];
  if (config.type === "RobertaProcessing") return [single, [...single, close, { side: 1, type: 0 }, close]];
  throw new UnsupportedError(`the post-processor ${config.type}`);
}

/**
 * @param {any} config
 * @returns {(piece: string) => string}
 */
function decoderOf(config) {
  if (!config || config.type === "WordPiece") return (piece) => piece;
  if (config.type === "Metaspace") return (piece) => piece.replaceAll(config.replacement, "");
  if (config.type !== "ByteLevel") throw new UnsupportedError(`the decoder ${config.type}`);
  const decoder = new ByteLevelDecoder(config);
  return (piece) => decoder.decode([piece]);
}
