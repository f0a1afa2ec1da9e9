// Joining from the page, which asks first if the stored examples would go to another run.

import { confirmed, device, plural } from "./dom.js";
import { OWN_ADDRESS } from "./links.js";

/**
 * Returns whether the device has joined.
 * @type {(token: string, name: string, insists: boolean) => Promise<boolean>}
 */
export async function joinIfAgreed(token, name, insists) {
  let question = await device.call("join", token, name, insists);
  while (question) {
    if (!(await confirmed("Train another run with your examples?", describe(question), "Join this run"))) {
      await device.call("decline", question.token);
      return false;
    }
    question = await device.call("join", token, name, insists, question.digest); // its labels may have changed since
  }
  return true;
}

/** @param {import("../agent/participation.js").Participation} participation */
function describe({ labels, stored }) {
  const taking = labels.reduce((sum, { examples }) => sum + examples, 0);
  const counts = labels.map(({ name, examples }) => `${name} (${examples.toLocaleString("en")})`).join(", ");
  return [
    `The run at ${OWN_ADDRESS} may not be the one that you gave your examples to.`,
    `${taking.toLocaleString("en")} of your ${plural(stored, "example")} would take part, under its labels: ${counts}.`,
    taking < stored && "The others take part only if it gains their labels.",
    "To keep any out, cancel, and erase them under Examples.",
  ]
    .filter(Boolean)
    .join(" ");
}
