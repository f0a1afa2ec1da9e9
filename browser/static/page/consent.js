// Asking the owner first, and then joining. The link's token is after the #, so it is in no request but the enrolment.

import { acting, device, part } from "./dom.js";

const form = /** @type {HTMLFormElement} */ (document.getElementById("consent"));

/** @param {string} link */
const tokenOf = (link) => /(?:^|#token=)(\w+)$/.exec(link.trim())?.[1] ?? "";

/** A link's token leaves the address bar once the device is enrolled, but that may turn out to be in an earlier run. */
let offered = "";

form.onsubmit = acting(async () => {
  await device.call("join", offered || tokenOf(form.link.value), form.device.value, form.secure.checked);
  history.replaceState(null, "", location.pathname);
  offered = "";
  form.reset();
});

/** @param {import("./dom.js").Status} status */
export function showConsent({ isEnrolled, refusal, bundle, wasSecure }) {
  offered = tokenOf(location.hash) || offered;
  if (isEnrolled && location.hash) history.replaceState(null, "", location.pathname);
  const hasToken = offered !== "";
  form.hidden = isEnrolled || (bundle !== "" && !hasToken && part("training").hidden);
  part("host").textContent = location.host;
  part("refusal").textContent =
    refusal && "The coordinator has ended this device's enrolment. Its examples are still here.";
  form.secure.defaultChecked = wasSecure;
  part("link-field").hidden = hasToken;
}
