// The worker that holds onnxruntime and the bundle.

import { openEncoder } from "../models/encoder.js";
import { answerCalls } from "./calls.js";

/** @type {{ bundle: string, encoder: ReturnType<typeof openEncoder> } | null} */
let loaded = null;

/** @typedef {{ manifest: import("../models/bundle.js").Manifest, files: Record<string, Uint8Array> }} Contents */

/** @param {Contents} contents */
async function load({ manifest, files }) {
  await (await loaded?.encoder)?.close();
  return openEncoder(manifest, files);
}

export const functions = {
  /**
   * Null if it lacks the bundle's `contents`. It does not open the store itself, as page/device.js explains.
   * @param {string} bundle
   * @param {string[]} texts
   * @param {Contents} [contents]
   */
  async encode(bundle, texts, contents) {
    if (loaded?.bundle !== bundle) {
      if (!contents) return null;
      loaded = { bundle, encoder: load(contents) };
    }
    const encoder = await loaded.encoder;
    const encoded = [];
    for (const text of texts) encoded.push(await encoder.encode(text));
    return encoded;
  },
};

answerCalls(functions);
