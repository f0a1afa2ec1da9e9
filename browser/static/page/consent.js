// Asking the owner first, and then joining. The link's token is after the #, so it is in no request but the enrolment.

import { acting, device, part } from "./dom.js";
import { leadElsewhere } from "./elsewhere.js";
import { joinIfAgreed } from "./joining.js";
import { OWN_ADDRESS, parseLink, tokenIn } from "./links.js";

const form = /** @type {HTMLFormElement} */ (document.getElementById("consent"));

/** A link's token leaves the address bar once the device is enrolled, but that may turn out to be in an earlier run. */
let offered = "";

form.onsubmit = acting(async () => {
  part("elsewhere").replaceChildren();
  const link = offered ? { address: OWN_ADDRESS, token: offered } : parseLink(form.link.value);
  if (link.address !== OWN_ADDRESS) return leadElsewhere(link);
  await device.call("consent", { anyBudget: form.anyBudget.checked, ownNoise: form.ownNoise.checked });
  if (!(await joinIfAgreed(link.token, form.device.value, form.secure.checked))) return;
  history.replaceState(null, "", location.pathname);
  offered = "";
  form.reset();
});

/** @param {import("./dom.js").Status} status */
export function showConsent({ isEnrolled, refusal, bundle, wasSecure, consent }) {
  offered = tokenIn(location.hash) || offered;
  if (isEnrolled && location.hash) history.replaceState(null, "", location.pathname);
  const hasToken = offered !== "";
  form.hidden = isEnrolled || (bundle !== "" && !hasToken && part("training").hidden);
  part("host").textContent = location.host;
  part("refusal").textContent =
    refusal && "The coordinator has ended this device's enrolment. Its examples are still here.";
  form.secure.defaultChecked = wasSecure;
  form.ownNoise.defaultChecked = consent.ownNoise;
  part("link-field").hidden = hasToken;
}
