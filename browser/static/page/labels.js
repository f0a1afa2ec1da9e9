// Making and removing the owner's own labels, and asking whether to share one that the fleet has come to have too.

import { acting, confirmed, device, element, part } from "./dom.js";

const form = /** @type {HTMLFormElement} */ (document.getElementById("labelling"));
let shownFor = "";

form.onsubmit = acting(async () => {
  await device.call("makeLabel", form.label.value);
  form.reset();
});

/** @param {import("./dom.js").Status} status */
export function showOwnLabels({ ownLabels }) {
  if (JSON.stringify(ownLabels) === shownFor) return;
  shownFor = JSON.stringify(ownLabels);
  part("own-labels").replaceChildren(...ownLabels.map(({ name }) => row(name)));
  part("to-share").replaceChildren(...ownLabels.flatMap(({ name, theirs }) => (theirs ? [question(name, theirs)] : [])));
  part("to-share").hidden = !part("to-share").firstChild;
}

/** @type {(verb: string, effect: string, act: () => Promise<void>) => HTMLElement} */
const button = (verb, effect, act) =>
  element("button", { type: "button", onclick: acting(async () => (await confirmed(`${verb}?`, effect, verb)) && act()) }, verb);

/** @param {string} name */
const row = (name) =>
  element("li", {}, element("div", {}, element("bdi", {}, name)),
    button("Remove", "Its examples are kept, and count again if you make it anew.", () => device.call("removeLabel", name)));

/** @type {(ours: string, theirs: string) => HTMLElement} */
const question = (ours, theirs) =>
  element("div", { className: "notice warn stack" },
    element("p", {}, "The run now has the label “", element("bdi", {}, theirs), "” too. Yours is kept apart as “", element("bdi", {}, ours), "”."),
    element("div", { className: "row" },
      button("Share my examples", "The two labels become one, and your examples of it train the run.", () => device.call("shareLabel", ours, true)),
      button("Keep them apart", "Your label and its examples stay here, and you are not asked again.", () => device.call("shareLabel", ours, false))));
