// Scoring the owner's classifier on their examples.

import { ask, byId, element } from "./page.js";
import { versionOf } from "./state.js";
import { evaluationCards } from "./trust.js";

const view = /** @type {HTMLElement} */ (byId("scores-view"));
let shownFor = "";

/**
 * @param {import("./state.js").State | null} state With null they go, since they quote texts that may be erased meanwhile.
 * @param {(text: string) => void} review
 */
export async function drawScores(state, review) {
  const key = state ? JSON.stringify([versionOf(state), state.labels]) : "";
  if (key === shownFor) return;
  shownFor = key;
  if (!state) return view.replaceChildren();
  const notice = (/** @type {string} */ words) => [element("p", { className: "notice", role: "status" }, words)];
  view.replaceChildren(...notice("Scoring your examples. With many, this takes a while."));
  const cards = await ask("v1/evaluation").then((found) => evaluationCards(found, review), (error) => notice(error.message));
  if (key === shownFor) view.replaceChildren(...cards);
}
