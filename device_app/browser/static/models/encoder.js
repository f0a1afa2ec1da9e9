// Follows models/encoder.py: a bundle run by onnxruntime-web, from text to standardised features.

import { EdgewitError } from "../protocol/errors.js";
import { unpack } from "../protocol/tensors.js";
import { InferenceSession, Tensor, env } from "../runtime/onnxruntime-web/dist/ort.wasm.bundle.min.mjs";
import { GRAPH, SCALING, TOKENIZER } from "./bundle.js";
import { TextReader } from "./tokens.js";

/**
 * @typedef {object} Encoder
 * @property {(text: string) => Promise<{ features: Float32Array, isLegible: boolean }>} encode
 * @property {() => Promise<void>} close Texts that are waiting are encoded first.
 */

const OUTPUT = "last_hidden_state";
const PAGE_BYTES = 2 ** 16;
const USUAL_MEMORY_BYTES = 2 ** 30, LEAST_MEMORY_BYTES = 2 ** 28;
const MEMORY_A_GRAPH_BYTE = 4; // the file, its parsed copy, and the weights as they are repacked

env.wasm.numThreads = 1;
env.logLevel = "error";

/** @type {Promise<unknown>} */
let lastTurn = Promise.resolve();

/**
 * The runtime is one for all encoders, and does one thing at a time.
 * @template T
 * @param {() => Promise<T>} work
 */
function inTurn(work) {
  const turn = lastTurn.then(work);
  lastTurn = turn.catch(() => {});
  return turn;
}

/**
 * @param {import("./bundle.js").Manifest} manifest
 * @param {Record<string, Uint8Array>} files
 * @returns {Promise<Encoder>}
 */
export function openEncoder(manifest, files) {
  return inTurn(async () => {
    // The tokenizer is built while the runtime is on its way.
    const [graph, text] = await Promise.allSettled([
      openGraph(files[GRAPH]),
      Promise.resolve().then(() => new TextReader(files[TOKENIZER], manifest)),
    ]);
    try {
      if (text.status === "rejected") throw text.reason;
      if (graph.status === "rejected") throw graph.reason;
      return await encoderOf(graph.value, text.value, unpack(files[SCALING]), manifest.width);
    } catch (error) {
      if (graph.status === "fulfilled") await graph.value.release();
      if (text.status === "rejected" && error instanceof EdgewitError) throw error;
      throw new EdgewitError(
        `The bundle cannot be run in this browser (${causeOf(error)}). Close other tabs and reload the page. ` +
          "If that does not help, ask the operator for a smaller bundle, or to export this one again.",
        { cause: error },
      );
    }
  });
}

/**
 * @param {InferenceSession} session
 * @param {TextReader} reader
 * @param {Record<string, { data: any }>} scaling
 * @param {number} width
 * @returns {Promise<Encoder>}
 */
async function encoderOf(session, reader, scaling, width) {
  const mean = Float32Array.from(scaling.mean?.data ?? []), deviation = Float32Array.from(scaling.deviation?.data ?? []);
  const blank = await pool(session, reader.read(""));
  if ([blank, mean, deviation].some((each) => each.length !== width)) {
    throw new Error(`its graph and scaling do not both have ${width} features`);
  }
  if (![...blank, ...mean, ...deviation].every(Number.isFinite) || deviation.some((each) => each <= 0)) {
    throw new Error("its features are not finite");
  }
  let isOpen = true;
  return {
    encode: (text) =>
      inTurn(async () => {
        if (!isOpen) throw new EdgewitError("The encoder was closed before it read the text. Try again.");
        const tokens = reader.read(text);
        const pooled = await pool(session, tokens).catch((error) => {
          throw new EdgewitError(`The text could not be encoded (${causeOf(error)}). Reload the page.`, { cause: error });
        });
        return { features: pooled.map((value, at) => (value - mean[at]) / deviation[at]), isLegible: tokens.isLegible };
      }),
    close: () =>
      inTurn(async () => {
        if (isOpen) await session.release();
        isOpen = false;
      }),
  };
}

/**
 * The runtime reserves 4 GB when it starts, which iPhones are reported to refuse, and it has no setting for that.
 * So for that while, a request for memory is cut down to what the graph may need, and further if that is refused.
 * @param {Uint8Array} graph
 */
async function openGraph(graph) {
  const { Memory } = WebAssembly;
  const enough = Math.ceil(Math.max(USUAL_MEMORY_BYTES, MEMORY_A_GRAPH_BYTE * graph.length) / PAGE_BYTES);
  WebAssembly.Memory = new Proxy(Memory, {
    construct(_, [asked]) {
      for (let maximum = Math.min(asked.maximum ?? enough, enough); ; maximum = Math.ceil(maximum / 2)) {
        try {
          return new Memory({ ...asked, maximum });
        } catch (error) {
          if (maximum * PAGE_BYTES <= LEAST_MEMORY_BYTES) throw error;
        }
      }
    },
  });
  try {
    return await InferenceSession.create(graph, { executionProviders: ["wasm"], logSeverityLevel: 3 });
  } finally {
    WebAssembly.Memory = Memory;
  }
}

/**
 * A text's features before scaling.
 * @param {InferenceSession} session
 * @param {import("./tokens.js").Tokens} tokens
 */
async function pool(session, { ids, types, weights }) {
  /** @type {Record<string, number[]>} */
  const inputs = { input_ids: ids, attention_mask: ids.map(() => 1), token_type_ids: types };
  const tensorOf = (/** @type {string} */ name) => new Tensor("int64", inputs[name], [1, ids.length]);
  const feed = Object.fromEntries(session.inputNames.map((name) => [name, tensorOf(name)]));
  const output = (await session.run(feed, [OUTPUT]))[OUTPUT]; // [1, tokens, hidden]
  const hidden = /** @type {Float32Array} */ (output.data), size = output.dims[2];
  const pooled = new Float32Array(weights.length * size);
  weights.forEach((row, span) => {
    row.forEach((weight, token) => {
      for (let at = 0; weight && at < size; at++) pooled[span * size + at] += weight * hidden[token * size + at];
    });
  });
  return pooled;
}

/** @param {unknown} error */
function causeOf(error) {
  return (error instanceof Error ? error.message : String(error)).trim().slice(0, 300);
}
