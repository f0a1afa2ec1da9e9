// Making a label of the owner's own, and asking whether to share one that the fleet has come to have too.

import { askFirst } from "./dialog.js";
import { ask, byId, element, redraw } from "./page.js";

/** @import { State } from "./state.js" */

/**
 * @param {State} state
 * @param {() => Promise<void>} refresh
 */
export function drawOwnLabels({ device }, refresh) {
  Object.assign(byId("new-label") ?? {}, { onclick: () => make(refresh) });
  const questions = Object.entries(device.labels_to_share);
  redraw(byId("questions"), questions, () => questions.map(([ours, theirs]) => question(ours, theirs, refresh)));
  Object.assign(byId("questions") ?? {}, { hidden: !questions.length });
}

/** @param {() => Promise<void>} refresh */
async function make(refresh) {
  const name = element("input", { type: "text", maxLength: 64, dir: "auto", autocomplete: "off", autofocus: true });
  const body = [
    element("label", {}, element("span", { className: "muted" }, "Its name"), name),
    element("p", {}, "It is yours alone. Neither its name nor its examples leave this device."),
  ];
  const act = () => ask("v1/labels", { label: name.value });
  if (await askFirst({ title: "A new label", body, verb: "Make it", act })) await refresh();
}

/** @type {(ours: string, theirs: string, refresh: () => Promise<void>) => HTMLElement} */
function question(ours, theirs, refresh) {
  const button = (/** @type {string} */ verb, /** @type {boolean} */ share, /** @type {string} */ effect) => {
    const act = () => ask("share-label", { label: ours, share });
    const onclick = async () => (await askFirst({ title: `${verb}?`, body: [element("p", {}, effect)], verb, act })) && refresh();
    return element("button", { type: "button", onclick }, `${verb}…`);
  };
  return element("div", { className: "notice warn stack" },
    element("p", {}, "The fleet now has the label “", element("bdi", {}, theirs), "” too. Your own is kept apart as “", element("bdi", {}, ours), "”."),
    element("div", { className: "row" },
      button("Share my examples", true, "The two labels become one, and your examples of it train the fleet."),
      button("Keep them apart", false, "Your label and its examples stay on this device, and you are not asked again.")));
}
