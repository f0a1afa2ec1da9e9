// Follows models/tokens.py: from a text to token ids and pooling weights.

import { firstCharacters, strip, wellFormed } from "../texts/text.js";
import { Tokenizer } from "./tokenizer/tokenizer.js";

/**
 * @typedef {import("./tokenizer/tokenizer.js").Token} Token
 * @typedef {{ text: string, start: number, end: number, old: string }} Edit The new word is `start` to `end` of `text`.
 * @typedef {object} Tokens
 * @property {number[]} ids
 * @property {number[]} types
 * @property {Float32Array[]} weights A row for each span, which sums to one over the tokens.
 * @property {boolean} isLegible False when most of the text is unknown, or spelled out letter by letter.
 * @property {number} length How much of the text they stand for, in UTF-16 units.
 * @typedef {{ tokens: Tokens, share: number }} Window As much as the model takes at once, and its share of the features.
 */

const EDIT = /<([^<>/]*)\/([^<>/]*)>/g;
const ACCENTS = /^\p{Mn}+/u;
const ASCII = /^\p{ASCII}*$/u;
const CHARS_A_TOKEN = 8, CHARS_A_TOKEN_IF_CUT = 32;
const LEAST_PIECES = 200;
const LOST_LETTERS = 3;

// Python goes by a letter's Unicode name, which JavaScript lacks. These scripts are scattered over several blocks,
// or share one. Any other is known by its block of 128.
const SCRIPTS = ["Latin", "Greek", "Cyrillic", "Armenian", "Hebrew", "Arabic", "Georgian", "Ethiopic", "Hangul"]
  .concat("Katakana", "Hiragana")
  .map((name) => ({ name, pattern: new RegExp(`\\p{Script_Extensions=${name}}`, "u") }));
const NAMED_FOR_THEIR_FORM = /[ªºµ\u02b0-\u02ff\u1d2c-\u1d61\u2071\u207f\u2100-\u214f\uff00-\uffef]/u;
const IDEOGRAPH = /[\p{Unified_Ideograph}\uf900-\ufaff\u{2f800}-\u{2fa1f}]/u;

export class TextReader {
  #tokenizer;
  #pooling;
  #maxLength;
  #maxChars;
  #readsWholeTexts;
  #frame;
  #prompt;
  #unpooled;
  #legibility;

  /**
   * @param {Uint8Array} tokenizerFile
   * @param {Pick<import("./bundle.js").Manifest, "format" | "pooling" | "max_length" | "prompt">} manifest
   */
  constructor(tokenizerFile, { format, pooling, max_length: maxLength, prompt }) {
    this.#tokenizer = new Tokenizer(JSON.parse(new TextDecoder().decode(tokenizerFile)), maxLength);
    this.vocabularySize = this.#tokenizer.size;
    this.#pooling = pooling;
    this.#maxLength = maxLength;
    this.#readsWholeTexts = format >= 3;
    this.#maxChars = maxLength * (this.#readsWholeTexts ? CHARS_A_TOKEN : CHARS_A_TOKEN_IF_CUT);
    this.#prompt = prompt?.text ?? "";
    this.#frame = this.#tokenizer.encode(this.#prompt).length;
    // As in sentence-transformers, the opening mark is left out with the prompt.
    this.#unpooled = prompt && !prompt.pooled ? this.#frame - 1 : 0;
    this.#legibility = new Legibility(this.#tokenizer);
  }

  /**
   * The parts of a text, in order. The k-th counts a k-th, and less for tokens that earlier ones had.
   * @param {string} text
   * @returns {Window[]}
   */
  windows(text) {
    const found = [], seen = new Map();
    for (let start = 0; !found.length || (this.#readsWholeTexts && start < text.length); ) {
      const tokens = this.read(text.slice(start, start + 2 * this.#maxChars));
      start += tokens.length;
      start += ACCENTS.exec(text.slice(start))?.[0].length ?? 0; // they belong to the last letter
      if (found.length && tokens.ids.length <= this.#frame) continue;
      let weight = 0;
      for (const id of new Set(tokens.ids)) weight += 1 / seen.set(id, (seen.get(id) ?? 0) + 1).get(id);
      found.push({ tokens, share: weight / (found.length + 1) });
    }
    const total = found.reduce((sum, { share }) => sum + share, 0);
    return found.map(({ tokens, share }) => ({ tokens, share: share / total }));
  }

  /**
   * A text's first window.
   * @param {string} text
   * @returns {Tokens}
   */
  read(text) {
    const cut = wellFormed(firstCharacters(text, this.#maxChars));
    const edit = this.#pooling === "edit" ? findEdit(cut, this.#prompt) : null;
    const tokens = edit ? this.#tokenizer.encode(edit.text, edit.old) : this.#tokenizer.encode(this.#prompt + cut);
    const isPrompt = (/** @type {Token} */ { side, end }) => side === 0 && 0 < end && end <= this.#prompt.length;
    const typed = tokens.filter((token) => token.side !== null && !isPrompt(token));
    return {
      ids: tokens.map((token) => token.id),
      types: tokens.map((token) => token.type),
      weights: this.#weights(tokens, edit),
      isLegible: ASCII.test(cut) || this.#legibility.isMostlyRead(typed.map((token) => token.id)),
      length: tokens.length < this.#maxLength ? cut.length : this.#lengthRead(cut, tokens, edit),
    };
  }

  /**
   * @param {string} part
   * @param {Token[]} tokens As many as fit.
   * @param {Edit | null} edit
   */
  #lengthRead(part, tokens, edit) {
    const end = Math.max(0, ...tokens.filter(({ side }) => side === 0).map((token) => token.end));
    // The mark is longer than the new word that stands in its place.
    if (edit && end > edit.start) return end + part.length - edit.text.length;
    return Math.max(end - this.#prompt.length, firstCharacters(part, 1).length);
  }

  /**
   * @param {Token[]} tokens
   * @param {Edit | null} edit
   */
  #weights(tokens, edit) {
    /** @param {(token: Token, at: number) => boolean} isInside */
    const meanOf = (isInside) => {
      const size = tokens.filter(isInside).length;
      return size ? Float32Array.from(tokens, (token, at) => (isInside(token, at) ? 1 / size : 0)) : null;
    };
    const unpooled = Math.min(this.#unpooled, tokens.length - 1);
    const whole = meanOf((_, at) => (this.#pooling === "cls" ? at === 0 : at >= unpooled)) ?? new Float32Array(0);
    if (this.#pooling !== "edit") return [whole];
    // A span with no tokens (plain text, or an edit past the cut) keeps the whole text's weights.
    const newWord = edit && meanOf(({ side, start, end }) => side === 0 && start < edit.end && end > edit.start);
    return [whole, newWord ?? whole, meanOf(({ side }) => side === 1) ?? whole];
  }
}

/**
 * Read the first `<old/new>` that has something on both sides.
 * @param {string} text
 * @param {string} prompt
 * @returns {Edit | null}
 */
function findEdit(text, prompt) {
  for (const match of text.matchAll(EDIT)) {
    const old = strip(match[1]), word = strip(match[2]);
    if (old && word) {
      const before = prompt + text.slice(0, match.index), after = text.slice(match.index + match[0].length);
      return { text: before + word + after, start: before.length, end: before.length + word.length, old };
    }
  }
  return null;
}

/** Letters are lost in an unknown piece, or when read singly in a script that has no longer pieces. */
class Legibility {
  #tokenizer;
  /** @type {Map<string, number> | null} By script: its pieces of several letters. */
  #words = null;

  /** @param {Tokenizer} tokenizer */
  constructor(tokenizer) {
    this.#tokenizer = tokenizer;
  }

  /** @param {number[]} ids A text's tokens, less the model's own marks. */
  isMostlyRead(ids) {
    return ids.reduce((sum, id) => sum + this.#readLessLost(id), 0) >= 0;
  }

  /** @param {number} id */
  #readLessLost(id) {
    if (this.#tokenizer.special.has(id)) return -LOST_LETTERS;
    const piece = this.#tokenizer.decode(id), letters = lettersOf(piece);
    // An ideograph is a word, and cannot be read in any other way.
    if (letters.length !== 1 || ASCII.test(piece) || IDEOGRAPH.test(letters[0])) return letters.length;
    this.#words ??= this.#countWords();
    return (this.#words.get(scriptOf(letters[0])) ?? 0) >= LEAST_PIECES ? 1 : -1;
  }

  #countWords() {
    const byLetter = new Map(), byScript = new Map();
    for (let id = 0; id < this.#tokenizer.size; id++) {
      const [first, second] = lettersOf(this.#tokenizer.decode(id));
      if (second) byLetter.set(first, (byLetter.get(first) ?? 0) + 1);
    }
    for (const [letter, count] of byLetter) {
      const script = scriptOf(letter);
      byScript.set(script, (byScript.get(script) ?? 0) + count);
    }
    return byScript;
  }
}

/**
 * @param {string} piece
 * @returns {string[]}
 */
function lettersOf(piece) {
  return piece.match(/\p{L}/gu) ?? [];
}

/** @param {string} letter */
function scriptOf(letter) {
  if (NAMED_FOR_THEIR_FORM.test(letter)) return letter;
  const named = SCRIPTS.find(({ pattern }) => pattern.test(letter));
  return named?.name ?? `block ${(letter.codePointAt(0) ?? 0) >> 7}`;
}
