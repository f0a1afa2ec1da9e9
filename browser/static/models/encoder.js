// Follows models/encoder.py: the frozen encoder, from text to standardised features.

import { EdgewitError } from "../protocol/errors.js";
import { unpack } from "../protocol/tensors.js";
import { GRAPH, SCALING, TOKENIZER } from "./bundle.js";
import { openTable, tableLayoutOf } from "./table.js";
import { UnsupportedError } from "./tokenizer/unsupported.js";
import { TextReader } from "./tokens.js";

/**
 * @typedef {import("./tokens.js").Tokens} Tokens
 * @typedef {{ run: (tokens: Tokens) => Promise<Float32Array>, close: () => Promise<void> }} Graph
 *   It gives [tokens, hidden].
 * @typedef {object} Encoder
 * @property {(text: string) => Promise<{ features: Float32Array, isLegible: boolean }>} encode
 * @property {() => Promise<void>} close Texts that are waiting are encoded first.
 */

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
    let graph;
    try {
      const scaling = unpack(files[SCALING]), layout = tableLayoutOf(files[SCALING]);
      const reader = new TextReader(files[TOKENIZER], manifest);
      // A bundle with no layers does without the runtime's download, its start and its memory.
      graph = layout
        ? openTable(files[GRAPH], layout, manifest.precision, reader.vocabularySize)
        : await (await import("./graph.js")).openGraph(files[GRAPH]);
      return await encoderOf(graph, reader, scaling, manifest.width);
    } catch (error) {
      await graph?.close();
      if (error instanceof UnsupportedError) throw error;
      throw new EdgewitError(
        `The bundle cannot be run in this browser (${causeOf(error)}). Check the connection, close other tabs and ` +
          "reload the page. If that does not help, ask the operator for a smaller bundle, or to export this one again.",
        { cause: error },
      );
    }
  });
}

/**
 * @param {Graph} graph
 * @param {TextReader} reader
 * @param {Record<string, { data: any }>} scaling
 * @param {number} width
 * @returns {Promise<Encoder>}
 */
async function encoderOf(graph, reader, scaling, width) {
  const [mean, deviation] = ["mean", "deviation"].map((name) => Float32Array.from(scaling[name]?.data ?? []));
  const blank = await pool(graph, reader.windows(""));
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
        const windows = reader.windows(text);
        const pooled = await pool(graph, windows).catch((cause) => {
          throw new EdgewitError(`The text could not be encoded (${causeOf(cause)}). Reload the page.`, { cause });
        });
        const legible = windows.reduce((sum, { tokens, share }) => sum + (tokens.isLegible ? share : 0), 0);
        return { features: pooled.map((value, at) => (value - mean[at]) / deviation[at]), isLegible: legible >= 0.5 };
      }),
    close: () =>
      inTurn(async () => {
        if (isOpen) await graph.close();
        isOpen = false;
      }),
  };
}

/**
 * A text's features before scaling.
 * @param {Graph} graph
 * @param {import("./tokens.js").Window[]} windows
 */
async function pool(graph, windows) {
  let pooled = new Float32Array(0);
  for (const { tokens, share } of windows) {
    const hidden = await graph.run(tokens), size = hidden.length / tokens.ids.length;
    if (!pooled.length) pooled = new Float32Array(tokens.weights.length * size);
    tokens.weights.forEach((row, span) => {
      row.forEach((weight, token) => {
        for (let at = 0; weight && at < size; at++) pooled[span * size + at] += share * weight * hidden[token * size + at];
      });
    });
  }
  return pooled;
}

/** @param {unknown} error */
function causeOf(error) {
  return (error instanceof Error ? error.message : String(error)).trim().slice(0, 300);
}
