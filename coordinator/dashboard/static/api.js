// Talking to the coordinator. The token lives in this tab's sessionStorage and travels only as a header.

import { useEffect, useState } from "./vendor/htm-preact.js";

const POLL_MS = 1500;

/** The coordinator's address, with any proxy's path prefix. */
export const base = new URL("..", import.meta.url);

/** Carries "session" (signed in or out), "changed" (by an action) and "notice" (words for the operator). */
const events = new EventTarget();
export const emit = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

export function useEvent(name, listener) {
  useEffect(() => {
    const hear = (event) => listener(event.detail);
    events.addEventListener(name, hear);
    return () => events.removeEventListener(name, hear);
  }, []);
}

// Several coordinators may share an origin behind one proxy.
export const recall = (name) => sessionStorage.getItem(`${base.pathname}${name}`);
export const remember = (name, value) => sessionStorage.setItem(`${base.pathname}${name}`, value);
export const forget = (name) => sessionStorage.removeItem(`${base.pathname}${name}`);

export async function signIn(token) {
  if (!/^\w+$/.test(token)) throw new Error("That is not a token. One starts with ew_.");
  await send("status", undefined, token);
  remember("token", token);
  emit("session", "");
}

export function signOut(why = "") {
  forget("token");
  emit("session", why);
}

async function send(path, body, token = recall("token")) {
  const response = await fetch(new URL(`v1/operator/${path}`, base), {
    method: body ? "POST" : "GET",
    headers: { Authorization: `Bearer ${token}`, ...(body && { "Content-Type": "application/json" }) },
    body: body && JSON.stringify(body),
    signal: path.startsWith("classifier") ? null : AbortSignal.timeout(30_000),
  }).catch(() => {
    throw new Error("The coordinator does not answer. Check that it is running.");
  });
  if (response.ok) return response;
  const { error = `The answer was ${response.status}. Try again.` } = await response.json().catch(() => ({}));
  if (response.status === 401 && token === recall("token")) signOut(error);
  throw new Error(error);
}

export const get = async (path) => (await send(path)).json();

export async function post(path, body = {}) {
  const answer = await (await send(path, body)).json();
  emit("changed");
  return answer;
}

export async function download(path) {
  const response = await send(path);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = response.headers.get("Content-Disposition").match(/"(.+)"/)[1];
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** Keep `path` loaded while the tab shows. The last data stays through an error, and until a new path's is in. */
export function useLive(path, load = get) {
  const [state, setState] = useState({});
  const [changes, setChanges] = useState(0);
  useEvent("changed", () => setChanges((count) => count + 1));
  useEffect(() => {
    let timer;
    let wanted = true;
    async function poll(first) {
      if (first || !document.hidden) {
        const news = await load(path).then(
          (data) => ({ data, error: null }),
          (error) => ({ error: error.message }),
        );
        if (wanted) setState((old) => ({ ...old, ...news }));
      }
      if (wanted) timer = setTimeout(poll, POLL_MS);
    }
    poll(true);
    return () => {
      wanted = false;
      clearTimeout(timer);
    };
  }, [path, changes]);
  return state;
}
