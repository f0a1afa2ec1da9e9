// The stored examples and their features in memory, read again only where the store has changed.

import { examplesFor } from "./shards.js";

/** @import { Head } from "../models/head.js" */
/** @import { Shard } from "../models/shard.js" */
/** @import { Store } from "./database.js" */
/** @import { Example } from "./examples.js" */

/**
 * The examples that have one of a head's labels, oldest first. `shard` has those that are encoded, which are `rows`.
 * Texts of the owner's own labels are among the `unencoded` in any case.
 * Two snapshots with one `key` are the same.
 * @typedef {{ key: string, revision: number, erasures: number, rows: Example[], shard: Shard, unencoded: string[] }} Snapshot
 */

export class Library {
  #store;
  /** @type {{ revision: number, erasures: number, all: Example[] } | null} */
  #read = null;
  /** @type {Map<string, Float32Array>} */
  #features = new Map();
  #featuresKey = "";

  /** @param {Store} store */
  constructor(store) {
    this.#store = store;
  }

  /** All of them, oldest first. */
  async examples() {
    return (await this.#current()).all;
  }

  /** @type {(text: string) => Promise<Example[]>} */
  async examplesOf(text) {
    return (await this.#store.open()).getAllFromIndex("examples", "text", text);
  }

  /** @type {(head: Head) => Promise<Snapshot>} */
  async snapshot(head) {
    const [{ featureId }, { since }, own] = [head, await this.#store.fact("offered"), await this.#store.fact("own")];
    const [{ revision, erasures, all }, { name }] = [await this.#current(), await this.#store.fact("link")];
    const examples = examplesFor(all, head, since), ownNames = new Set(own.labels.map((each) => each.name));
    const usable = [...examples.map(({ row }) => row), ...all.filter(({ label }) => ownNames.has(label))].sort((one, other) => one.id - other.id);
    const features = await this.#featuresOf(usable, featureId, erasures);
    const encoded = examples.filter(({ row }) => features.has(row.text)), rows = encoded.map(({ row }) => row);
    const shard = {
      device: name,
      features: rows.flatMap(({ text }) => [features.get(text) ?? new Float32Array()]),
      labels: encoded.map(({ labels }) => labels),
      validation: rows.map(({ validation }) => validation),
      texts: rows.map(({ text }) => text),
    };
    const unencoded = [...new Set(usable.map(({ text }) => text).filter((text) => !features.has(text)))];
    return { key: `${revision} ${rows.length} ${featureId} ${name}`, revision, erasures, rows, shard, unencoded };
  }

  /** The texts that wait to be rated: those that are encoded, with their features, and the others. */
  async waiting(/** @type {string} */ featureId) {
    const { erasures, all } = await this.#current(), rows = all.filter(({ label }) => !label);
    const known = await this.#featuresOf(rows, featureId, erasures);
    const [texts, unencoded] = [true, false].map((isEncoded) => rows.map(({ text }) => text).filter((text) => known.has(text) === isEncoded));
    return { texts, features: texts.map((text) => known.get(text) ?? new Float32Array()), unencoded };
  }

  /**
   * Those of a text that was erased meanwhile are dropped.
   * @param {string} featureId
   * @param {[string, Float32Array][]} vectors
   */
  async saveFeatures(featureId, vectors) {
    await this.#store.change(
      async (change) => {
        if ((await change.fact("served"))?.head.featureId !== featureId) return;
        const save = async (/** @type {[string, Float32Array]} */ [text, vector]) => {
          if (await change.examples.index("text").getKey(text)) await change.features.put(vector, [featureId, text]);
        };
        await Promise.all(vectors.map(save));
      },
      { durable: false },
    );
  }

  async #current() {
    if (this.#read?.revision !== (await this.#store.fact("revision")).examples) {
      const reading = (await this.#store.open()).transaction(["facts", "examples"]);
      const [revision, all] = await Promise.all([
        reading.objectStore("facts").get("revision"),
        reading.objectStore("examples").getAll(),
      ]);
      this.#read = { revision: revision?.examples ?? 0, erasures: revision?.erasures ?? 0, all };
    }
    return /** @type {{ revision: number, erasures: number, all: Example[] }} */ (this.#read);
  }

  /** @type {(examples: Example[], featureId: string, erasures: number) => Promise<Map<string, Float32Array>>} */
  async #featuresOf(examples, featureId, erasures) {
    const key = `${featureId} ${erasures}`;
    if (key !== this.#featuresKey) [this.#features, this.#featuresKey] = [new Map(), key];
    const features = this.#features;
    const missing = examples.map(({ text }) => text).filter((text) => !features.has(text));
    if (missing.length) {
      const { store } = (await this.#store.open()).transaction("features");
      const vectors = await Promise.all(missing.map((text) => store.get([featureId, text])));
      vectors.forEach((vector, place) => vector && features.set(missing[place], vector));
    }
    return features;
  }
}
