// The notice of what the owner has just done. It names the text, and goes when it stops being true.

import { ask, byId, counted, element, prose, redraw } from "./page.js";
import { versionOf } from "./state.js";
import { inWords } from "./tags.js";

/** @import { Rating, State } from "./state.js" */
/** @typedef {{ count: number, some: Rating[] }} Changes */

const QUOTED_CHARACTERS = 60;

const box = /** @type {HTMLElement} */ (byId("outcome"));

/** @type {State | null} */
let state = null;
/** @type {{ before: string, text: string, tone: string } | null} */
let message = null;
/** @type {Changes | null} */
let changes = null;
/** @type {(rating: Rating) => Promise<void>} */
let afterUndo = async () => {};
let undoing = false;

/** @param {string} text */
function quoted(text) {
  const characters = [...text];
  return element("bdi", {}, `“${characters.slice(0, QUOTED_CHARACTERS).join("")}${characters.length > QUOTED_CHARACTERS ? "…" : ""}”`);
}

/** @param {typeof afterUndo} act */
export function onUndo(act) {
  afterUndo = act;
}

/**
 * With null, the device is out of reach, and nothing is known to be true.
 * @param {State | null} next
 */
export function followState(next) {
  if (!next || !state || versionOf(next) !== versionOf(state)) message = changes = null;
  state = next;
  draw();
}

/** @param {Changes} made */
export function showChanges(made) {
  [message, changes] = [null, made];
  draw();
}

/** @param {unknown} error */
export function showError(error) {
  message = { before: error instanceof Error ? error.message : String(error), text: "", tone: "bad" };
  draw();
}

/**
 * @param {string} before
 * @param {string} text
 */
export function showDone(before, text) {
  message = { before, text, tone: "good" };
  draw();
}

export function clearMessage() {
  message = null;
  draw();
}

function draw() {
  const saved = state?.undoable;
  redraw(box, [message, saved, changes, undoing], () => {
    if (!state) return [];
    const told = message && element("p", { className: `notice ${message.tone}` }, ...prose(message.before), message.text && quoted(message.text));
    return [told, saved && savedNotice(saved)].filter(Boolean);
  });
}

/** @param {Rating} saved */
function savedNotice(saved) {
  return element("div", { className: "notice good" },
    element("div", { className: "saved" },
      element("p", {}, "Saved as ", quoted(inWords(saved.label)), ": ", quoted(saved.text)),
      element("button", { type: "button", onclick: () => undo(saved) }, undoing ? "Undoing…" : "Undo")),
    changes?.count && changeList(changes));
}

/** @param {Changes} made */
function changeList({ count, some }) {
  const rows = some.map(({ text, label }) =>
    element("li", {}, element("div", {}, element("p", { dir: "auto" }, text), element("bdi", { className: "badge" }, inWords(label)))));
  return element("details", {},
    element("summary", { className: "small" }, `That changed the label of ${counted(count, "other text")}`),
    element("ul", { className: "texts" }, ...rows));
}

/** @param {Rating} saved */
async function undo(saved) {
  if (undoing) return;
  undoing = true;
  draw();
  try {
    await ask("undo", saved);
    await afterUndo(saved);
    showDone("Took back the rating of ", saved.text);
    box.focus();
  } catch (error) {
    showError(error);
  } finally {
    undoing = false;
    draw();
  }
}
