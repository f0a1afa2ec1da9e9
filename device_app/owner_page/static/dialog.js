// Asking before a change.

import { hold, isHeld } from "./hold.js";
import { element, prose } from "./page.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {Node[]} body
 * @property {string} verb
 * @property {boolean} [danger]
 * @property {() => Promise<void>} act The dialog stays open, with the error, if this fails.
 */

/**
 * Resolves, once the dialog has closed, to whether the act was done.
 * @param {Question} question
 * @returns {Promise<boolean>}
 */
export function askFirst({ title, body, verb, danger, act }) {
  const problem = element("p", { className: "notice bad", role: "alert" });
  const confirm = element("button", { className: danger ? "primary bad" : "primary" }, verb);
  const form = element("form", { className: "stack", onsubmit: submit },
    element("h2", {}, title), ...body, problem,
    element("div", { className: "row end" },
      element("button", { type: "button", onclick: () => dialog.close() }, "Cancel"),
      confirm));
  /** @type {HTMLDialogElement} */
  const dialog = element("dialog", { ariaLabel: title }, form);
  /** @type {Promise<boolean> | null} */
  let acting = null;

  /** @param {SubmitEvent} event */
  async function submit(event) {
    event.preventDefault();
    if (acting || isHeld(dialog)) return;
    confirm.textContent = "Working…"; // erasing rewrites the whole store, which may take seconds
    acting = act().then(() => true, (error) => {
      problem.replaceChildren(...prose(error.message));
      return false;
    });
    if (await acting) dialog.close();
    else [acting, confirm.textContent] = [null, verb];
  }

  document.body.append(dialog);
  dialog.showModal();
  hold(dialog);
  return new Promise((resolve) => dialog.addEventListener("close", () => {
    dialog.remove();
    resolve(acting ?? false);
  }));
}

/** What a dialog says may be out of date, or erased. */
export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}
