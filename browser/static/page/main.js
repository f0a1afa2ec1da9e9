// The page: it shows what the device's worker says, whenever that changes.

import { showConsent } from "./consent.js";
import { currentView, device, openView, part, showProblem } from "./dom.js";
import { showExamples } from "./examples.js";
import { showOwnLabels } from "./labels.js";
import { showRating } from "./rating.js";
import { dropScores, showScores } from "./scores.js";
import { settleIn, showCautions, whyUnable } from "./support.js";
import { showState, showTraining, watchConditions } from "./training.js";

const VIEWS = { rate: showRating, examples: showExamples, scores: showScores, training: showTraining };

let [isShowing, isOutdated, warmedUp] = [false, false, ""];

/** News that comes while it is at work is shown afterwards, once. */
async function keepShown() {
  isOutdated = true;
  if (isShowing) return;
  isShowing = true;
  while (isOutdated) {
    isOutdated = false;
    await device.call("status").then(show).catch(showProblem);
  }
  isShowing = false;
  part("starting").hidden = true;
}

/** @param {import("./dom.js").Status} status */
function show(status) {
  const hasModel = status.bundle !== "";
  part("views").hidden = !hasModel;
  part("state").hidden = !hasModel && !status.isEnrolled;
  for (const [name, showView] of Object.entries(VIEWS)) {
    part(name).hidden = !hasModel || name !== currentView();
    if (!part(name).hidden) showView(status);
  }
  if (part("scores").hidden) dropScores();
  showOwnLabels(status);
  showState(status);
  showConsent(status);
  if (status.bundle !== warmedUp) {
    warmedUp = status.bundle;
    device.call("warmUp").then(settleIn, showProblem);
  }
}

if (whyUnable()) {
  part("starting").hidden = true;
  part("problem").textContent = whyUnable();
} else {
  device.onNews = keepShown;
  addEventListener("hashchange", keepShown);
  // A page that the browser kept while it was away may have lost its store or its workers. It takes no input
  // until it has loaded anew.
  addEventListener("pagehide", () => (document.body.inert = true));
  addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
  for (const button of part("views").querySelectorAll("button")) button.onclick = () => openView(button.value);
  keepShown();
  showCautions();
  watchConditions().catch(showProblem);
}
