// Asking the owner first, and then joining. The link's token is after the #, so it is in no request but the enrolment.

import { acting, device, part } from "./dom.js";

const form = /** @type {HTMLFormElement} */ (document.getElementById("consent"));

/** @param {string} link */
const tokenOf = (link) => /(?:^|#token=)(\w+)$/.exec(link.trim())?.[1] ?? "";

form.onsubmit = acting(async () => {
  await device.call("join", tokenOf(location.hash) || tokenOf(form.link.value), form.device.value);
  form.reset();
});

/** @param {import("./dom.js").Status} status */
export function showConsent({ isEnrolled, refusal, bundle }) {
  if (isEnrolled && location.hash) history.replaceState(null, "", location.pathname);
  const hasToken = tokenOf(location.hash) !== "";
  form.hidden = isEnrolled || (bundle !== "" && !hasToken && part("training").hidden);
  part("host").textContent = location.host;
  part("refusal").textContent =
    refusal && "The coordinator has ended this device's enrolment. Its examples are still here.";
  part("link-field").hidden = hasToken;
}
