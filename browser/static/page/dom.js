// What the page's views share. All text goes in as text, never as markup.

import { explained } from "../workers/calls.js";
import { device } from "./device.js";

export { device };

/** @typedef {Awaited<ReturnType<import("./device.js").Functions["status"]>>} Status */

/** @type {(id: string) => HTMLInputElement} */
export const part = (id) => /** @type {any} */ (document.getElementById(id));

/** @type {(count: number, noun: string) => string} */
export const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {object} properties
 * @param {(Node | string)[]} children
 * @returns {HTMLElementTagNameMap[Tag]}
 */
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

/** @param {unknown} error */
export function showProblem(error) {
  part("problem").textContent = explained(error);
  part("problem").scrollIntoView({ block: "nearest" });
}

/**
 * An event's handler that runs once at a time, and shows why it failed.
 * @param {() => Promise<unknown>} act
 */
export function acting(act) {
  let isBusy = false;
  return async (/** @type {Event} */ event) => {
    if (event.type === "submit") event.preventDefault();
    if (isBusy) return;
    isBusy = true;
    part("problem").textContent = "";
    await act().catch(showProblem);
    isBusy = false;
  };
}

/** @type {(title: string, body: string, verb: string) => Promise<boolean>} */
export function confirmed(title, body, verb) {
  const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("question"));
  part("question-title").textContent = title;
  part("question-body").textContent = body;
  part("question-verb").textContent = verb;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      part("question-body").textContent = ""; // it may quote a text that is about to be erased
      resolve(dialog.returnValue === "yes");
    };
  });
}

/** @param {string} name */
export function openView(name) {
  for (const button of part("views").querySelectorAll("button"))
    button.ariaCurrent = button.value === name ? "page" : null;
  device.onNews();
}

export const currentView = () => part("views").querySelector("[aria-current]")?.getAttribute("value");
