// The order in which the texts that wait to be rated are offered.

import { hasSettled, SETTLED_AFTER, worthLabelling } from "../models/evaluation/teaching.js";
import { rowsOf, sum } from "../models/matrices.js";
import { objectiveFor } from "../models/objective.js";
import { evenly } from "../models/personal/anchors.js";
import { ofOptions } from "../models/personal/part.js";
import { at } from "../models/shard.js";

const [ENCODED_FIRST, ENCODED_AT_ONCE, MOST_LABELLED, VARIED] = [32, 8, 256, 8];

export class Teaching {
  /** @type {{ revision: number, order: string[] }} */
  #known = { revision: -1, order: [] };
  /** @type {Map<string, string>[]} */
  #predicted = [];
  #skipped = new Set();
  #isEncoding = false;
  #library;
  #model;

  /**
   * @param {import("../store/library.js").Library} library
   * @param {import("./model.js").Model} model
   */
  constructor(library, model) {
    this.#library = library;
    this.#model = model;
  }

  /** Whether the latest ratings have together changed hardly any prediction. */
  get hasSettled() {
    return this.#predicted.length > SETTLED_AFTER && hasSettled(this.#predicted[0], this.#predicted[SETTLED_AFTER]);
  }

  /** Drop all that was made from texts. */
  forget() {
    [this.#known, this.#predicted] = [{ revision: -1, order: [] }, []];
    this.#skipped.clear();
  }

  /**
   * The next to rate in place of `text`, or nothing. Texts take part once they are encoded, which goes on meanwhile.
   * @param {string} text
   */
  async after(text) {
    const { revision } = await this.#library.snapshot((await this.#model.served()).head);
    if (revision !== this.#known.revision) this.#known = { revision, order: await this.#order() };
    const { order } = this.#known;
    if (order.includes(text)) this.#skipped.add(text);
    if (order.every((each) => this.#skipped.has(each))) this.#skipped.clear();
    return order.find((each) => !this.#skipped.has(each)) ?? "";
  }

  async #order() {
    const { head, personal } = await this.#model.current();
    const before = await this.#library.waiting(head.featureId);
    if (!before.texts.length) await this.#model.encodeAndSave(at(before.unencoded, evenly(before.unencoded.length, ENCODED_FIRST)));
    const [{ texts, features, unencoded }, { shard }] = [await this.#library.waiting(head.featureId), await this.#library.snapshot(head)];
    this.#encode(unencoded).catch(() => {}); // the next rating tries again
    if (!texts.length) return unencoded;
    const options = ofOptions(personal, head, features, texts), objective = objectiveFor(head);
    const ranked = options.map((row) => rowsOf(row, head.multiLabel ? row.length / 2 : 1).map((each) => each.slice().sort().subarray(-2)));
    const doubts = ranked.map((choices) => sum(choices.map(([second, first]) => second / first)));
    const given = options.map((row) => objective.given(objective.byLabel(row).map((chance) => chance - 0.5)).join());
    this.#predicted = [...this.#predicted.slice(-SETTLED_AFTER), new Map(texts.map((each, i) => [each, given[i]]))];
    const labelled = at(shard.features, evenly(shard.features.length, MOST_LABELLED));
    return [...at(texts, worthLabelling(doubts, features, labelled, head, VARIED)), ...unencoded];
  }

  /** A few at a time, so that a prediction never waits long. */
  async #encode(/** @type {string[]} */ texts) {
    if (this.#isEncoding) return;
    this.#isEncoding = true;
    try {
      for (let start = 0; start < texts.length; start += ENCODED_AT_ONCE) await this.#model.encodeAndSave(texts.slice(start, start + ENCODED_AT_ONCE));
    } finally {
      this.#isEncoding = false;
    }
  }
}
