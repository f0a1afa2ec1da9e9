// The page's link to the device, which as a rule runs in a worker.
//
// When a page is left, WebKit stops its workers without ending their transactions, and the store then hangs for every
// later page (its pull requests 67039 and 73930). Only the page itself is told in time. So there the device runs in the
// page, and leaves just the encoder and the learning to workers.

import { Remote } from "../workers/calls.js";

/** @typedef {typeof import("../workers/device.js").functions} Functions */
/** @typedef {Pick<Remote<Functions>, "call" | "onNews">} Device */

/** @returns {Device} */
function inThePage() {
  const loading = import("../workers/device.js");
  /** @type {Device} */
  const own = {
    onNews: () => {},
    call: async (name, ...given) => /** @type {any} */ ((await loading).functions)[name](...given),
  };
  loading.then(({ store }) => {
    store.watch(() => own.onNews());
    addEventListener("pagehide", () => store.close());
  }, () => {});
  return own;
}

/** @type {Device} */
export const device = navigator.vendor.startsWith("Apple") ? inThePage() : new Remote("device.js", null);
