// What the views use. People's text reaches the page only as text nodes.

export const byId = (id) => document.getElementById(id);
export const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

/** A message as nodes, with its `commands` set as code. */
export const prose = (message) => message.split("`").map((part, place) => (place % 2 ? element("code", {}, part) : part));

const drawn = new WeakMap();

/** Fill `parent` only when `data` has changed, and keep the keyboard's place in it. */
export function redraw(parent, data, draw) {
  const key = JSON.stringify(data);
  if (drawn.get(parent) === key) return;
  drawn.set(parent, key);
  const controls = () => [...parent.querySelectorAll("button")];
  const place = controls().indexOf(document.activeElement);
  parent.replaceChildren(...draw(data));
  controls()[place]?.focus();
}

/** Move the key out of the address, so that it is not bookmarked or shown. */
export function takeKey() {
  const key = new URLSearchParams(location.hash.slice(1)).get("key");
  if (!key) return;
  sessionStorage.setItem("key", key);
  history.replaceState(null, "", "/");
}

export async function call(route, message) {
  const response = await fetch(`/api/${route}`, {
    method: message ? "POST" : "GET",
    headers: { Authorization: `Bearer ${sessionStorage.getItem("key") ?? ""}`, "Content-Type": "application/json" },
    body: message && JSON.stringify(message),
  }).catch(() => {
    throw new Error("The device does not answer. Is `edgewit device ui` still running?");
  });
  if (response.ok) return response;
  const problem = await response.json().catch(() => ({}));
  throw new Error(problem.error ?? `The device answered with status ${response.status}.`);
}

export const ask = async (route, message) => (await call(route, message)).json();
