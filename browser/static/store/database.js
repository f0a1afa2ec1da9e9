// A browser device's private store, in IndexedDB. Any number of tabs and workers may have it open at once.

import { EdgewitError } from "../protocol/errors.js";
import { openDB, unwrap } from "../runtime/idb/build/index.js";
import { FACTS } from "./facts.js";

/** @import { Facts } from "./facts.js" */

/** The coordinator's address, with any proxy's path prefix. Several may share an origin. */
export const COORDINATOR = new URL("../../../", import.meta.url);

const NAME = `edgewit ${COORDINATOR.pathname}`;
const TABLES = ["facts", "examples", "features", "blobs"];

/** @type {((database: import("idb").IDBPDatabase) => void)[]} */
const MIGRATIONS = [
  (database) => {
    database.createObjectStore("facts");
    database.createObjectStore("examples", { keyPath: "id", autoIncrement: true }).createIndex("text", "text");
    database.createObjectStore("features"); // by [feature id, text]
    database.createObjectStore("blobs"); // a bundle's files, by their hashes
  },
];

/** One transaction. It ends by itself as soon as anything but its own requests is awaited. */
export class Change {
  /** @type {Set<string>} */
  saved = new Set();

  /** @param {import("idb").IDBPTransaction<unknown, string[], "readwrite">} transaction */
  constructor(transaction) {
    this.facts = transaction.objectStore("facts");
    this.examples = transaction.objectStore("examples");
    this.features = transaction.objectStore("features");
    this.blobs = transaction.objectStore("blobs");
  }

  /** @type {<Name extends keyof Facts>(name: Name) => Promise<Facts[Name]>} */
  async fact(name) {
    return (await this.facts.get(name)) ?? FACTS[name];
  }

  /** @type {<Name extends keyof Facts>(name: Name, value: Facts[Name]) => Promise<void>} */
  async save(name, value) {
    this.saved.add(name);
    await this.facts.put(value, name);
  }

  /** @type {<Name extends keyof Facts>(name: Name, changes: Partial<Facts[Name]>) => Promise<void>} */
  async amend(name, changes) {
    await this.save(name, Object.assign({}, await this.fact(name), changes));
  }

  /** @param {(keyof Facts)[]} names */
  async reset(...names) {
    for (const name of names) await this.save(name, FACTS[name]);
  }
}

export class Store {
  /** @type {ReturnType<typeof openDB<unknown>> | null} */
  #database = null;
  #others = new BroadcastChannel(NAME);
  /** @type {Map<string, Promise<any>>} */
  #known = new Map();
  /** @type {((names: string[]) => void)[]} */
  #watchers = [];
  /** @type {Set<{ abort: () => void }>} */
  #inFlight = new Set();
  /** @type {IDBDatabase | null} */
  #connection = null;
  #isClosed = false;

  constructor() {
    this.#others.onmessage = ({ data }) => this.#noteSaved(data);
  }

  /** @param {(names: string[]) => void} watcher Gets the names of the facts that any tab has saved. */
  watch(watcher) {
    this.#watchers.push(watcher);
  }

  /** @type {<Name extends keyof Facts>(name: Name) => Promise<Facts[Name]>} */
  async fact(name) {
    if (!this.#known.has(name)) {
      this.#known.set(
        name,
        this.open().then((database) => database.get("facts", name)),
      );
    }
    try {
      return (await this.#known.get(name)) ?? FACTS[name];
    } catch (error) {
      this.#known.delete(name);
      throw error;
    }
  }

  /** @type {(digest: string) => Promise<Uint8Array>} */
  async blob(digest) {
    const data = await (await this.open()).get("blobs", digest);
    if (!data) throw new EdgewitError("A part of the model is missing from this browser. Reload the page to fetch it.");
    return data;
  }

  /**
   * Do all of `work` or none of it. Unless `durable` is false, it is on the disk when this resolves.
   * @template T
   * @param {(change: Change) => Promise<T>} work
   */
  async change(work, { durable = true } = {}) {
    const transaction = (await this.open()).transaction(TABLES, "readwrite", {
      durability: durable ? "strict" : "relaxed",
    });
    const change = new Change(transaction);
    const working = work(change).catch((error) => {
      if (!transaction.error) transaction.abort();
      throw error;
    });
    const [result] = await Promise.all([working, transaction.done]);
    if (change.saved.size) {
      this.#others.postMessage([...change.saved]);
      this.#noteSaved([...change.saved]);
    }
    return result;
  }

  /** For good, because the page is being left. No transaction of it may hold up a later page. */
  close() {
    this.#isClosed = true;
    for (const transaction of this.#inFlight) {
      try {
        transaction.abort();
      } catch {
        // It is being committed.
      }
    }
    this.#connection?.close();
  }

  /** @returns {ReturnType<typeof openDB<unknown>>} */
  open() {
    if (this.#isClosed) return new Promise(() => {});
    const forget = () => {
      this.#database = null;
      this.#noteSaved(Object.keys(FACTS));
    };
    this.#database ??= openDB(NAME, MIGRATIONS.length, {
      upgrade: (database, version) => MIGRATIONS.slice(version).forEach((migrate) => migrate(database)),
      blocking: (_version, _wanted, event) => {
        /** @type {IDBDatabase} */ (event.target).close();
        forget();
      },
      terminated: forget,
    }).then((database) => this.#followed(database)).catch((error) => {
      this.#database = null;
      throw new EdgewitError(
        error.name === "VersionError"
          ? "A newer Edgewit wrote this browser's store, so it is left untouched. Reload the page while online."
          : `This browser will not let the page store anything (${error.message}). Allow site data, outside private mode.`,
      );
    });
    return this.#database;
  }

  /** @param {import("idb").IDBPDatabase} database */
  #followed(database) {
    const connection = (this.#connection = unwrap(database)), begin = connection.transaction.bind(connection);
    connection.transaction = (...given) => {
      const transaction = begin(...given);
      this.#inFlight.add(transaction);
      for (const end of ["complete", "abort"]) transaction.addEventListener(end, () => this.#inFlight.delete(transaction));
      return transaction;
    };
    return database;
  }

  /** @param {string[]} names */
  #noteSaved(names) {
    for (const name of names) this.#known.delete(name);
    for (const watcher of this.#watchers) watcher(names);
  }
}
