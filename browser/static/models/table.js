// Follows models/layerless/table.py: a graph that only looks up rows in a table, run without onnxruntime.

import { objectFrom } from "../protocol/tensors.js";

/** @typedef {{ pieces: number, columns: number, rows_at: number, scales_at: number }} TableLayout */

/**
 * Null unless the bundle has no layers.
 * @param {Uint8Array} scaling The scaling file, which must be safetensors.
 * @returns {TableLayout | null}
 */
export function tableLayoutOf(scaling) {
  const length = new DataView(scaling.buffer, scaling.byteOffset).getUint32(0, true);
  const layout = objectFrom(scaling.subarray(8, 8 + length), Error).__metadata__?.table;
  return layout === undefined ? null : JSON.parse(layout);
}

/**
 * It reads the graph's own weights: `rows` [pieces, columns], and their `scales` [columns].
 * @param {Uint8Array} file
 * @param {TableLayout} layout
 * @param {"int8" | "fp32"} precision
 * @param {number} vocabularySize
 * @returns {import("./encoder.js").Graph}
 */
export function openTable(file, { pieces, columns, rows_at, scales_at }, precision, vocabularySize) {
  /** @type {(start: number, length: number) => ArrayBuffer} */
  const part = (start, length) => {
    if (!(start >= 0 && start + length <= file.length)) throw new Error("its table lies outside its graph");
    return file.slice(start, start + length).buffer;
  };
  if (!(pieces >= vocabularySize)) throw new Error("its table has fewer rows than its tokenizer has pieces");
  const Row = precision === "int8" ? Int8Array : Float32Array;
  const rows = new Row(part(rows_at, pieces * columns * Row.BYTES_PER_ELEMENT));
  const scales = new Float32Array(part(scales_at, columns * Float32Array.BYTES_PER_ELEMENT));
  return {
    async run({ ids }) {
      const hidden = new Float32Array(ids.length * columns);
      ids.forEach((id, token) => {
        for (let at = 0; at < columns; at++) hidden[token * columns + at] = rows[id * columns + at] * scales[at];
      });
      return hidden;
    },
    async close() {},
  };
}
