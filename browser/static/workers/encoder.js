// The worker that holds onnxruntime and the bundle.

import { parseManifest } from "../models/bundle.js";
import { openEncoder } from "../models/encoder.js";
import { Store } from "../store/database.js";
import { answerCalls } from "./calls.js";

const store = new Store();
/** @type {{ bundle: string, encoder: ReturnType<typeof openEncoder> } | null} */
let loaded = null;

/** @param {string} bundle */
async function load(bundle) {
  await (await loaded?.encoder)?.close();
  const manifest = parseManifest(await store.blob(bundle));
  const files = Object.entries(manifest.files).map(async ([name, { sha256 }]) => [name, await store.blob(sha256)]);
  return openEncoder(manifest, Object.fromEntries(await Promise.all(files)));
}

export const functions = {
  /**
   * @param {string} bundle The hash of a stored manifest.
   * @param {string[]} texts
   */
  async encode(bundle, texts) {
    if (loaded?.bundle !== bundle) loaded = { bundle, encoder: load(bundle) };
    const encoder = await loaded.encoder;
    const encoded = [];
    for (const text of texts) encoded.push(await encoder.encode(text));
    return encoded;
  },
};

answerCalls(functions);
