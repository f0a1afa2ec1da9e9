// What a browser says of its hardware and its latency. It times the bundled sample, and never the owner's texts.

import { parseManifest } from "../models/bundle.js";
import { asLine } from "../protocol/messages.js";
import { readPasted } from "../texts/reading.js";

/** @import { Client } from "./client.js" */
/** @import { Parts } from "./loop.js" */

const [LEAST_CALLS, MOST_CALLS, ENOUGH_MS] = [30, 300, 2000];
/** @type {[string, RegExp][]} */
const SYSTEMS = [
  ["Android", /Android/],
  ["iOS", /iPhone|iPad/],
  ["Windows", /Windows/],
  ["macOS", /Mac OS/],
  ["Linux", /Linux/],
];
/** @type {[string, RegExp][]} */
const ENGINES = [
  ["Firefox", /Firefox\//],
  ["Chromium", /Chrome\//],
  ["Safari", /Safari\//],
];

/** The wire's `Hardware`. It is too coarse to tell one phone from another. */
export function describeHardware() {
  const among = (/** @type {[string, RegExp][]} */ kinds) =>
    kinds.find(([, mark]) => mark.test(navigator.userAgent))?.[0];
  const { hardwareConcurrency, deviceMemory } = /** @type {Navigator & { deviceMemory?: number }} */ (navigator);
  return {
    system: among(SYSTEMS) ?? "unknown",
    machine: "wasm32",
    processor: `${among(ENGINES) ?? "Unknown"} browser`,
    cores: hardwareConcurrency,
    memory_mb: deviceMemory ? Math.round(deviceMemory * 1000) : null,
  };
}

/**
 * Time predictions with the served bundle, and tell the coordinator.
 * @param {Parts} parts
 * @param {Client} client
 * @param {<T>(work: () => Promise<T>) => Promise<T>} charged
 */
export async function sendBench({ store, model }, client, charged) {
  const { bundle } = await model.served();
  const sample = await (await fetch(new URL("../sample.csv", import.meta.url))).text();
  const texts = readPasted(sample, []).examples.map(({ text }) => text);
  const { times, textsPerS } = await charged(async () => {
    await model.predict(texts[0]);
    const times = [];
    const until = performance.now() + ENOUGH_MS;
    for (const text of texts.slice(0, MOST_CALLS)) {
      if (times.length >= LEAST_CALLS && performance.now() > until) break;
      times.push(await timedMs(() => model.predict(text)));
    }
    const batch = texts.slice(-Math.ceil(times.length / 3));
    return {
      times,
      textsPerS: (1000 * batch.length) / Math.max(await timedMs(() => model.encode(bundle, batch)), 0.1),
    };
  });
  times.sort((one, other) => one - other);
  const percentile = (/** @type {number} */ share) => times[Math.ceil(share * times.length) - 1];
  await client.post("bench", {
    bundle: asLine(parseManifest(await store.blob(bundle)).name, 64),
    threads: 1,
    cold_start_s: null,
    predict_p50_ms: percentile(0.5),
    predict_p95_ms: percentile(0.95),
    predict_p99_ms: percentile(0.99),
    encode_texts_per_s: textsPerS,
    train_s: null,
    feedback_ms: null,
    peak_rss_mb: null,
    predict_energy: null,
    round_energy: null,
  });
  await store.change((change) => change.save("bench", { bundle, predictMs: percentile(0.5) }), { durable: false });
}

/** @param {() => Promise<unknown>} work */
async function timedMs(work) {
  const started = performance.now();
  await work();
  return performance.now() - started;
}
