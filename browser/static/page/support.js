// What this browser, at this address, can and cannot do.

import { device, element, part } from "./dom.js";

/** A WebAssembly module that only declares a function on 128-bit vectors. */
const VECTOR_MODULE = Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 0, 1, 123);

const PLAIN_HTTP =
  "This page is on plain HTTP, so others on the network can read what it sends, and could change its code. " +
  "It will not open offline, see the battery or keep the screen on. An https address mends all of that.";
const NOT_OFFLINE =
  "This page will not open offline. That takes a certificate that the browser trusts, outside private mode.";
const MAY_BE_DELETED =
  "The browser may delete your examples: when space is short, when a private window closes or, in Safari, after seven " +
  "days without a visit unless the page is on the Home Screen. They also belong to this address alone. Export them now and then.";

/** Why the page cannot work at all, or nothing. */
export function whyUnable() {
  const needs = {
    "WebAssembly with SIMD, to run the model": "WebAssembly" in self && WebAssembly.validate(VECTOR_MODULE),
    "Web Workers, to train": "Worker" in self,
    "IndexedDB, to keep examples": Boolean(self.indexedDB),
    "BroadcastChannel, to keep tabs in step": "BroadcastChannel" in self,
  };
  const lacking = Object.entries(needs).flatMap(([need, isMet]) => (isMet ? [] : [need]));
  if (!lacking.length) return "";
  return `This browser cannot join. It lacks ${lacking.join("; and ")}. Update it, leave Lockdown Mode, or use another.`;
}

export async function showCautions() {
  caution("http", isSecureContext ? "" : PLAIN_HTTP);
  caution("storage", (await navigator.storage?.persisted?.()) ? "" : MAY_BE_DELETED);
}

/** Once the owner has joined: ask the browser to keep the store, and the page for offline use. */
export async function settleIn() {
  if (!isSecureContext) return;
  navigator.storage?.persist?.().then(showCautions);
  const code = new URL("..", import.meta.url).pathname.split("/").at(-2);
  try {
    await navigator.serviceWorker.register(`service-worker.js?code=${code}`);
    navigator.serviceWorker.ready.then(() => device.call("noteKept"));
  } catch {
    if (!navigator.serviceWorker?.controller) caution("offline", NOT_OFFLINE);
  }
}

/** @type {(name: string, words: string) => void} */
function caution(name, words) {
  const id = `caution-${name}`;
  if (!part(id)) part("cautions").append(element("p", { id, className: "notice warn" }));
  part(id).textContent = words;
}
