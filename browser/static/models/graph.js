// Follows `OnnxGraph` in models/encoder.py: an encoder's ONNX graph, run by onnxruntime-web on one thread.

import { InferenceSession, Tensor, env } from "../runtime/onnxruntime-web/dist/ort.wasm.bundle.min.mjs";

const OUTPUT = "last_hidden_state";
const PAGE_BYTES = 2 ** 16;
const USUAL_MEMORY_BYTES = 2 ** 30, LEAST_MEMORY_BYTES = 2 ** 28;
const MEMORY_A_GRAPH_BYTE = 4; // the file, its parsed copy, and the weights as they are repacked

env.wasm.numThreads = 1;
env.logLevel = "error";

/**
 * @param {Uint8Array} file
 * @returns {Promise<import("./encoder.js").Graph>}
 */
export async function openGraph(file) {
  const session = await withLessMemory(Math.max(USUAL_MEMORY_BYTES, MEMORY_A_GRAPH_BYTE * file.length), () =>
    InferenceSession.create(file, { executionProviders: ["wasm"], logSeverityLevel: 3 }),
  );
  return {
    async run({ ids, types }) {
      /** @type {Record<string, number[]>} */
      const inputs = { input_ids: ids, attention_mask: ids.map(() => 1), token_type_ids: types };
      const feed = session.inputNames.map((name) => [name, new Tensor("int64", inputs[name], [1, ids.length])]);
      const outputs = await session.run(Object.fromEntries(feed), [OUTPUT]);
      return /** @type {Float32Array} */ (outputs[OUTPUT].data);
    },
    close: () => session.release(),
  };
}

/**
 * The runtime reserves 4 GB when it starts, which iPhones are reported to refuse, and it has no setting for that.
 * So while it may be starting, a request for memory is cut down to `bytes`, and further if that is refused.
 * @template T
 * @param {number} bytes
 * @param {() => Promise<T>} work
 */
async function withLessMemory(bytes, work) {
  const { Memory } = WebAssembly, pages = Math.ceil(bytes / PAGE_BYTES);
  WebAssembly.Memory = new Proxy(Memory, {
    construct(_, [asked]) {
      for (let maximum = Math.min(asked.maximum ?? pages, pages); ; maximum = Math.ceil(maximum / 2)) {
        try {
          return new Memory({ ...asked, maximum });
        } catch (error) {
          if (maximum * PAGE_BYTES <= LEAST_MEMORY_BYTES) throw error;
        }
      }
    },
  });
  try {
    return await work();
  } finally {
    WebAssembly.Memory = Memory;
  }
}
