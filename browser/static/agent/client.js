// Follows device_app/client.py: the only code that sends anything to the coordinator.

import { EdgewitError } from "../protocol/errors.js";
import { decodeMessage, PATIENCE_MS } from "../protocol/messages.js";
import { sha256 } from "../runtime/@noble/hashes/sha2.js";
import { bytesToHex } from "../runtime/@noble/hashes/utils.js";
import { COORDINATOR } from "../store/database.js";

/** @import { Receipt } from "../protocol/messages.js" */

/** The version of the wire, as in protocol/version.py. */
const [PROTOCOL, PROTOCOL_HEADER] = [2, "Edgewit-Protocol"];
const LEAST_BYTES_PER_MS = 2;

/** The coordinator gave no usable answer. Trying again later may work. */
export class Unreachable extends EdgewitError {}

/** The coordinator has been upgraded since this page was loaded, so only a reload helps. */
export class Superseded extends Unreachable {}

/** The coordinator itself said no. */
export class Refused extends EdgewitError {
  /**
   * @param {number} status
   * @param {string} reason
   */
  constructor(status, reason) {
    super(reason);
    this.status = status;
  }
}

export class Client {
  bytesUp = 0;
  bytesDown = 0;
  /** Time spent on uploads and downloads. A held check-in is waiting, not transfer. */
  transferMs = 0;
  /** What has arrived of the last download that was cut short. */
  #partial = { digest: "", data: new Uint8Array(), size: 0 };
  #token;
  #signal;

  /**
   * @param {string} token
   * @param {AbortSignal} [signal] It calls off the requests that have none of their own.
   */
  constructor(token, signal = new AbortController().signal) {
    this.#token = token;
    this.#signal = signal;
  }

  /**
   * @param {string} route
   * @param {object} message
   * @param {AbortSignal} [signal]
   */
  post(route, message, signal) {
    return this.#exchange("POST", route, new TextEncoder().encode(JSON.stringify(message)), "application/json", signal);
  }

  /** @type {(route: string) => Promise<any>} */
  get(route) {
    return this.#request(route, { headers: {} }, (response) => response.json());
  }

  /**
   * Send a task's answer. It has a count of `examples` if it is weighed by that.
   * @type {(task: string, examples: number | null, body: Uint8Array) => Promise<Receipt>}
   */
  upload(task, examples, body) {
    const route = examples === null ? `answers/${task}` : `answers/${task}?examples=${examples}`;
    return this.#timed(() => this.#exchange("PUT", route, body, "application/octet-stream"));
  }

  /**
   * A blob of at most `cap` bytes, checked against its hash. After a failure, the next try goes on from there.
   * @param {string} digest
   * @param {number} cap
   * @param {(bytes: number) => void} [progress]
   */
  async download(digest, cap, progress) {
    if (this.#partial.digest !== digest) this.#partial = { digest, data: new Uint8Array(cap), size: 0 };
    const partial = this.#partial;
    /** @type {(response: Response, stillComing: () => void) => Promise<void>} */
    const read = async (response, stillComing) => {
      if (response.status !== 206) partial.size = 0; // a proxy may pass over the range
      const reader = /** @type {ReadableStream<Uint8Array>} */ (response.body).getReader();
      for (let block = await reader.read(); !block.done; block = await reader.read()) {
        if (partial.size + block.value.length > cap) return reader.cancel();
        partial.data.set(block.value, partial.size);
        partial.size += block.value.length;
        this.bytesDown += block.value.length;
        stillComing();
        progress?.(partial.size);
      }
    };
    /** @type {Record<string, string>} */
    const headers = partial.size ? { Range: `bytes=${partial.size}-` } : {};
    if (partial.size < cap) await this.#timed(() => this.#request(`blobs/${digest}`, { headers }, read));
    const data = partial.size === cap ? partial.data : partial.data.slice(0, partial.size);
    this.#partial = { digest: "", data: new Uint8Array(), size: 0 };
    if (bytesToHex(sha256(data)) !== digest) throw new Unreachable("A download arrived damaged.");
    return data;
  }

  /** @type {(method: string, route: string, body: Uint8Array, type: string, signal?: AbortSignal) => Promise<any>} */
  #exchange(method, route, body, type, signal) {
    this.bytesUp += body.length;
    const options = {
      method,
      body: /** @type {Uint8Array<ArrayBuffer>} */ (body),
      headers: { "Content-Type": type },
      signal,
    };
    return this.#request(route, options, async (response) => {
      const text = await response.text();
      this.bytesDown += text.length;
      if (text.startsWith("{")) checkVersion(response); // and so it is not the page of a proxy or a captive portal
      return decodeMessage(text);
    });
  }

  /**
   * @template T
   * @param {string} route
   * @param {{ method?: string, body?: Uint8Array<ArrayBuffer>, headers: Record<string, string>, signal?: AbortSignal }} options
   * @param {(response: Response, stillComing: () => void) => Promise<T>} read
   */
  async #request(route, { signal = this.#signal, ...options }, read) {
    signal.throwIfAborted();
    const attempt = new AbortController();
    const giveUp = () => attempt.abort();
    let timer = setTimeout(giveUp, PATIENCE_MS + (options.body?.length ?? 0) / LEAST_BYTES_PER_MS);
    signal.addEventListener("abort", giveUp);
    try {
      const response = await fetch(new URL(`v1/${route}`, COORDINATOR), {
        ...options,
        headers: { ...options.headers, Authorization: `Bearer ${this.#token}`, [PROTOCOL_HEADER]: String(PROTOCOL) },
        cache: "no-store",
        redirect: "error",
        signal: attempt.signal,
      });
      if (!response.ok) throw await failureOf(response);
      return await read(response, () => {
        clearTimeout(timer);
        timer = setTimeout(giveUp, PATIENCE_MS);
      });
    } catch (error) {
      signal.throwIfAborted();
      throw error instanceof EdgewitError ? error : new Unreachable("The coordinator cannot be reached.");
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", giveUp);
    }
  }

  /** @type {<T>(transfer: () => Promise<T>) => Promise<T>} */
  async #timed(transfer) {
    const started = performance.now();
    try {
      return await transfer();
    } finally {
      this.transferMs += performance.now() - started;
    }
  }
}

/** @param {Response} response */
async function failureOf(response) {
  const [{ status }, { error, lapsed }] = [response, await response.json().catch(() => ({}))];
  if (typeof error !== "string")
    return new Unreachable(`The answer had status ${status}, and was not the coordinator's.`);
  // It keeps its token, since the coordinator's clock may be wrong.
  if (lapsed) return new Unreachable(`${error} Before you join again, leave the run.`);
  if (status >= 500 || status === 408 || status === 429) return new Unreachable(`The coordinator is busy: ${error}`);
  checkVersion(response);
  return status === 426 ? new Superseded(error) : new Refused(status, error);
}

/** @param {Response} response */
function checkVersion(response) {
  if (!(Number(response.headers.get(PROTOCOL_HEADER)) >= PROTOCOL)) {
    throw new Unreachable("The coordinator runs an older Edgewit than this page. Ask its operator to upgrade it.");
  }
}
