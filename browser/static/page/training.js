// What the agent is doing, and the owner's limits on it.

import { TEXT_PRIVACY } from "../protocol/messages.js";
import { acting, confirmed, device, element, part, plural } from "./dom.js";

/** @import { Status } from "./dom.js" */

/** @type {Record<string, [word: string, tone: string, words: string]>} */
const STATES = {
  "": ["Joining", "accent", ""],
  downloading: ["Downloading", "accent", "It is fetching the model."],
  preparing: ["Preparing", "accent", "It is reading your new examples."],
  no_examples: ["No examples", "", "Rate a few texts, and it trains with the others."],
  ready: ["Ready", "good", "It is waiting for the next round."],
  training: ["Training", "good", ""],
  resting: ["Resting", "good", "The run wakes when someone has new examples."],
  done: ["Done", "good", "The run has ended. Your ratings still shape your own predictions."],
  sitting_out: ["Sitting out", "warn", ""],
  unable: ["Left out", "warn", ""],
  offline: ["Offline", "warn", "Nothing is lost, and it keeps trying."],
  retrying: ["Trying again", "bad", ""],
  paused: ["Paused", "warn", "It still predicts and takes ratings."],
  halted: ["Run paused", "warn", "The operator has paused the run. It goes on when they resume it."],
  left: ["Left the run", "warn", "This device has left its run, and sends nothing. It still predicts. Join again under Training."],
  ended: ["Not in a run", "warn", "It still predicts. Join again under Training."],
};

let isPaused = false;
/** @type {WakeLockSentinel | null} */
let wakeLock = null;

part("pause").onclick = acting(() => device.call("limit", { paused: !isPaused }));
part("mains").onchange = acting(() => device.call("limit", { mainsOnly: part("mains").checked }));
part("awake").onchange = acting(keepAwake);
part("minutes").onchange = acting(async () => {
  if (part("minutes").reportValidity()) await device.call("limit", { dailyMinutes: part("minutes").valueAsNumber });
});
part("share").onclick = acting(() => device.call("share"));
part("cancel").onclick = acting(() => device.call("leave"));
part("leave").onclick = acting(async () => {
  const body = "This device stops training with the others. It keeps your examples, and goes on predicting.";
  if (await confirmed("Leave the run?", body, "Leave")) await device.call("leave");
});

/** @param {Status} status */
export function showState({ isEnrolled, isHeldBack, refusal, bundle, limits, activity: { state, reason, progress } }) {
  const shown = !isEnrolled ? (refusal ? "ended" : "left") : limits.paused ? "paused" : state;
  part("held").hidden = !(isEnrolled && isHeldBack);
  part("cancel").hidden = bundle !== "";
  const [word, tone, words] = STATES[shown];
  Object.assign(part("state-word"), { textContent: word, className: `badge ${tone}` });
  part("state-reason").textContent = `${shown === state && state !== "no_examples" ? reason : ""} ${words}`;
  Object.assign(part("progress"), { hidden: shown !== state || progress === null, value: progress ?? 0 });
}

/** @param {Status} status */
export function showTraining({ name, isEnrolled, limits, activity, uploads, spentS, predictMs, secure, consent, mostSpent }) {
  const mu = consent.anyBudget ? consent.textPrivacy : Math.min(consent.textPrivacy || TEXT_PRIVACY, TEXT_PRIVACY);
  const leave = consent.anyBudget ? ". You let the run use less noise or none, and then words can be read back" : "";
  isPaused = limits.paused;
  part("pause").textContent = isPaused ? "Resume" : "Pause";
  part("pause").disabled = part("leave").disabled = !isEnrolled;
  part("mains").checked = limits.mainsOnly;
  if (document.activeElement !== part("minutes")) part("minutes").valueAsNumber = limits.dailyMinutes;
  const budget = secure?.budget ? `, with noise. Epsilon spent: ${secure.spent.toFixed(2)} of ${secure.budget}` : "";
  const facts = {
    Name: name,
    Round: String(activity.round),
    Sent: plural(uploads, "answer"),
    "The coordinator sees": secure ? `Only sums over three devices or more${budget}` : mu ? "Sums, or in a small fleet this device's answers, always with noise" : "This device's own updates",
    "Text privacy": mu
      ? `No text has spent more than ${mostSpent.toFixed(1)} of its budget of ${mu}${leave}`
      : "None, so words of your texts can be read back from what is sent",
    "Work today": `${Math.round(spentS)} s`,
    "A prediction": predictMs ? `${predictMs.toFixed(1)} ms` : "Not measured yet",
    Energy: "Not measured",
  };
  part("facts").replaceChildren(
    ...Object.entries(facts).flatMap(([term, value]) => [element("dt", {}, term), element("dd", {}, value)]),
  );
}

/** Tell the agent of the battery, and when the screen or the network is back. */
export async function watchConditions() {
  const wake = () => device.call("noteConditions", {});
  addEventListener("online", wake);
  document.addEventListener("visibilitychange", () => document.hidden || Promise.allSettled([wake(), keepAwake()]));
  offer("awake", "wakeLock" in navigator);
  const battery = await /** @type {any} */ (navigator).getBattery?.();
  offer("mains", Boolean(battery));
  if (!battery) return;
  const tell = () => device.call("noteConditions", { charging: battery.charging, percent: 100 * battery.level });
  battery.onchargingchange = battery.onlevelchange = tell;
  await tell();
}

/** @type {(id: string, isPossible: boolean) => void} */
function offer(id, isPossible) {
  part(id).closest("label")?.toggleAttribute("hidden", !isPossible);
}

/** A browser lets go of the lock whenever the page is hidden. */
async function keepAwake() {
  await wakeLock?.release();
  wakeLock = part("awake").checked ? await navigator.wakeLock.request("screen") : null;
}
