// Keeps the page and its code, so that it opens offline. Requests to the coordinator's API pass it by.

const worker = /** @type {any} */ (self); // the checker's library describes a page, not a service worker
const PAGE = new URL("./", location.href).href;
const CODE = `${PAGE}${new URL(location.href).searchParams.get("code")}/`;
const PATIENCE_MS = 1500;

async function keepAll() {
  const cache = await caches.open(CODE);
  /** @type {string[]} */
  const names = await (await fetch(`${CODE}files.json`)).json();
  await cache.addAll([PAGE, ...names.map((name) => CODE + name)]);
}

async function dropOtherReleases() {
  for (const name of await caches.keys()) {
    if (name.startsWith(PAGE) && name !== CODE) await caches.delete(name);
  }
  await worker.clients.claim();
}

/** The coordinator's page if it answers soon, since that may name newer code. */
async function page() {
  const fresh = await fetch(PAGE, { signal: AbortSignal.timeout(PATIENCE_MS) }).catch(() => null);
  return fresh?.ok ? fresh : ((await caches.match(PAGE, { cacheName: CODE })) ?? fetch(PAGE));
}

/** @param {Request} request */
async function code(request) {
  return (await caches.match(request.url, { cacheName: CODE, ignoreVary: true })) ?? fetch(request);
}

worker.oninstall = (/** @type {any} */ event) => event.waitUntil(keepAll().then(() => worker.skipWaiting()));
worker.onactivate = (/** @type {any} */ event) => event.waitUntil(dropOtherReleases());
worker.onfetch = (/** @type {any} */ event) => {
  if (event.request.url.startsWith(CODE)) event.respondWith(code(event.request));
  else if (event.request.mode === "navigate" && new URL(event.request.url).pathname === new URL(PAGE).pathname) {
    event.respondWith(page());
  }
};
