// Calling a worker's functions as if they were local. Errors keep their message and their kind.

import { EdgewitError } from "../protocol/errors.js";

/** @typedef {Record<string, (...given: any[]) => unknown>} Functions */

/** The worker ended before it could answer. Trying again starts another. */
export class WorkerEnded extends EdgewitError {}

/**
 * In a worker, answer calls of these.
 * @param {Functions} functions
 */
export function answerCalls(functions) {
  addEventListener("message", async ({ data: { id, name, given } }) => {
    try {
      postMessage({ id, result: await functions[name](...given) });
    } catch (error) {
      if (!(error instanceof EdgewitError)) console.error(error);
      postMessage({ id, failure: explained(error) });
    }
  });
}

/** @param {unknown} error */
export function explained(error) {
  if (error instanceof EdgewitError) return error.message;
  if (error instanceof DOMException && error.name === "QuotaExceededError") {
    return "The browser has no room left for this page, so that was not saved. Free some storage, and try again.";
  }
  return `The browser could not do that (${error instanceof Error ? error.message : error}).`;
}

/**
 * A worker that starts when it is first called. It ends when it has been idle, so that its memory goes back.
 * @template {Functions} Its
 */
export class Remote {
  /** A script can be loaded again for sure only from a service worker. Without one, no worker ends for being idle. */
  static canReload = false;

  /** @type {Worker | null} */
  #worker = null;
  /** @type {Map<number, { resolve: (result: any) => void, reject: (error: Error) => void }>} */
  #waiting = new Map();
  #calls = 0;
  #timer = 0;
  #script;
  #idleMs;

  /** What the worker posts unasked goes here. */
  onNews = () => {};

  /**
   * @param {string} script A file in this folder.
   * @param {number | null} idleMs
   */
  constructor(script, idleMs) {
    this.#script = new URL(script, import.meta.url);
    this.#idleMs = idleMs;
  }

  /**
   * @template {keyof Its} Name
   * @param {Name} name
   * @param {Parameters<Its[Name]>} given
   * @returns {Promise<Awaited<ReturnType<Its[Name]>>>}
   */
  call(name, ...given) {
    clearTimeout(this.#timer);
    const id = ++this.#calls;
    (this.#worker ??= this.#start()).postMessage({ id, name, given });
    return new Promise((resolve, reject) => this.#waiting.set(id, { resolve, reject }));
  }

  close(why = "The work was called off. Try again.") {
    this.#worker?.terminate();
    this.#worker = null;
    for (const { reject } of this.#waiting.values()) reject(new WorkerEnded(why));
    this.#waiting.clear();
  }

  #start() {
    const worker = new Worker(this.#script, { type: "module" });
    worker.onerror = () => {
      this.close("A part of this page did not load. Try again once the coordinator can be reached.");
      // Under a certificate that the owner let pass, Chromium loads a worker only on a connection that is open.
      fetch(this.#script).catch(() => {});
    };
    worker.onmessage = ({ data: { id, result, failure } }) => {
      const call = this.#waiting.get(id);
      if (!call) return this.onNews();
      this.#waiting.delete(id);
      if (failure) call.reject(new EdgewitError(failure));
      else call.resolve(result);
      if (Remote.canReload && this.#idleMs && !this.#waiting.size)
        this.#timer = setTimeout(() => this.close(), this.#idleMs);
    };
    return worker;
  }
}
