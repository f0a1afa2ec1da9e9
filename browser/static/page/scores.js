// Scoring the owner's classifier on their examples.

import { evaluationCards } from "../trust.js";
import { device, element, part } from "./dom.js";
import { startRating } from "./rating.js";

let shownFor = "";

/** @param {import("./dom.js").Status} status */
export async function showScores({ revision, head, labels }) {
  const key = JSON.stringify([revision, head, labels]);
  if (key === shownFor) return;
  shownFor = key;
  const notice = (/** @type {string} */ words) => [element("p", { className: "notice", role: "status" }, words)];
  part("scores").replaceChildren(...notice("Scoring your examples. With many, this takes a while."));
  const cards = await device.call("evaluate").then((found) => evaluationCards(found, startRating), (error) => notice(error.message));
  if (key === shownFor) part("scores").replaceChildren(...cards);
}

/** They quote texts, which may be erased while they are out of sight. */
export function dropScores() {
  shownFor = "";
  part("scores").replaceChildren();
}
