// Predicting a text as it is typed, and taking the owner's label for it.

import { acting, device, element, openView, part, plural, showProblem } from "./dom.js";
import { inWords, TagPicker } from "../tags.js";
import { advice } from "../trust.js";

/** @import { Prediction } from "../device/model.js" */

const MOST_BUTTONS = 12;
const LIKELY_BUTTONS = 4;
const QUOTED_CHARS = 60;
/** After a rating the next text appears, which a double tap must not rate unread. */
const HOLD_MS = 700;

const field = part("text");
/** @type {string[]} */
let labels = [];
/** @type {TagPicker | null} */
let picker = null;
let [shownFor, queued, heldUntil, asked] = ["", "", 0, 0];
/** The stored text that the owner is changing. An edit replaces it, unless the field is emptied first. */
let changing = "";

field.oninput = () => {
  heldUntil = 0;
  if (!field.value) {
    picker?.reset();
    changing = "";
  }
  predict();
};
part("next").onclick = acting(() => takeNext(0));

/** @param {import("./dom.js").Status} status */
export function showRating(status) {
  part("advice").textContent = advice(status.needs, status.hasSettled);
  part("queue").hidden = !status.toRate;
  part("queue-words").textContent = `${plural(status.toRate, "text")} to rate`;
  const key = JSON.stringify([status.labels, status.model, status.taught, status.revision, status.multiLabel]);
  if (key === shownFor) return;
  if (!status.multiLabel) picker = null;
  else if (!picker || JSON.stringify(labels) !== JSON.stringify(status.labels)) showPicker(status.labels);
  [shownFor, labels] = [key, status.labels];
  predict();
}

/** @param {string[]} tags */
function showPicker(tags) {
  const own = (picker = new TagPicker(tags, picker));
  part("choices").replaceChildren(own.node, element("button", { type: "button", className: "primary", onclick: () => rate(own.value) }, "Save these tags"));
  part("choices").classList.remove("many");
  delete part("choices").dataset.shown;
}

/** @param {string} text */
export function startRating(text, isStored = false) {
  picker?.reset();
  changing = isStored ? text : "";
  field.value = queued = text;
  openView("rate");
  predict();
}

/** What the view says may be about a text that has been erased. */
export function clearRating() {
  field.value = changing = "";
  showSaved("");
  predict();
}

async function predict() {
  const [text, number] = [field.value, ++asked];
  const prediction = text.trim() ? await device.call("predict", text).catch(showProblem) : null;
  if (number !== asked) return;
  if (prediction) part("problem").textContent = "";
  showGuess(prediction ?? null);
  if (!picker) showChoices(prediction ?? null);
  else if (prediction) picker.suggest([...new Set([...prediction.own, ...prediction.labels])], Object.fromEntries(prediction.scores));
}

/** @param {Prediction | null} prediction */
function showGuess(prediction) {
  if (!prediction)
    return part("guess").replaceChildren(
      element("span", { className: "muted" }, "Its prediction for you shows here. Tap a label to teach it."),
    );
  const { label, scores, unsure, own } = prediction;
  const percent = (/** @type {number} */ chance) => `${Math.round(100 * chance)}%`;
  if (picker) {
    const suggested = scores.slice(0, prediction.labels.length).map(([name, chance]) => `${isolated(name)} ${percent(chance)}`);
    return part("guess").replaceChildren(
      element("b", {}, `${inWords(suggested)} `),
      element("span", { className: "badge warn", hidden: !unsure }, "unsure"),
      element("span", { className: "small muted" }, own.length ? ` You tagged it ${inWords(own)}.` : ""),
    );
  }
  const others = scores
    .slice(1, 3)
    .map(([name, chance]) => `${name} ${percent(chance)}`)
    .join(", ");
  const isClose = scores[0][1] < 2 * scores[1][1];
  part("guess").replaceChildren(
    element("b", {}, element("bdi", {}, label), ` ${percent(scores[0][1])} `),
    element("span", { className: "badge warn", hidden: !unsure }, isClose ? "unsure" : "unlike what it has learned"),
    " ",
    element("span", { className: "small muted" }, own.length ? `You labelled it ${own.join(", ")}.` : others),
  );
}

/**
 * A few labels keep their places. Of many, the likeliest get buttons, and all are in a list.
 * @param {Prediction | null} prediction
 */
function showChoices(prediction) {
  const isFew = labels.length <= MOST_BUTTONS;
  const named = isFew ? labels : (prediction?.scores.slice(0, LIKELY_BUTTONS).map(([label]) => label) ?? []);
  const key = JSON.stringify([named, labels]);
  if (part("choices").dataset.shown === key) return;
  part("choices").dataset.shown = key;
  const list = element("select", { ariaLabel: "All labels" }, new Option("All labels…", ""));
  list.append(...labels.map((label) => new Option(label, label)));
  list.onchange = () => rate(list.value).finally(() => (list.value = ""));
  const buttons = named.map((label) => element("button", { type: "button", onclick: () => rate(label) }, label));
  part("choices").replaceChildren(...(isFew ? [] : [list]), ...buttons);
  part("choices").classList.toggle("many", !isFew);
}

/** @param {string | string[]} label */
async function rate(label) {
  const typed = field.value;
  if (performance.now() < heldUntil) return;
  if (!typed.trim()) return field.focus();
  field.value = "";
  try {
    const rating = await device.call("rate", typed, label, changing);
    changing = "";
    picker?.reset();
    const start = [...rating.text].slice(0, QUOTED_CHARS).join("");
    showSaved(`Saved as ${isolated(inWords(label))}${rating.earlier ? ", in place of its old wording" : ""}: ${isolated(start)}${start === rating.text ? "" : "…"}`, async () => {
      await device.call("restore", rating);
      showSaved("");
      startRating(rating.earlier ?? rating.text, Boolean(rating.earlier));
    });
    await takeNext(HOLD_MS);
  } catch (error) {
    field.value ||= typed;
    showProblem(error);
  }
}

/**
 * A text of the owner's own that is in the field stays there.
 * @param {number} holdMs
 */
async function takeNext(holdMs) {
  const before = field.value;
  const next = await device.call("waitingAfter", before);
  if (field.value === before && (!before.trim() || before === queued)) {
    field.value = queued = next;
    changing = "";
    picker?.reset();
    heldUntil = next ? performance.now() + holdMs : 0;
  }
  predict();
}

/** @param {string} text It keeps its own direction, whatever is around it. */
const isolated = (text) => `\u2068${text}\u2069`;

/** @type {(words: string, undo?: () => Promise<void>) => void} */
function showSaved(words, undo) {
  part("saved").hidden = !words;
  part("saved-words").textContent = words;
  part("undo").onclick = undo ? acting(undo) : null;
}
