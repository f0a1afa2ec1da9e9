// Rating texts and showing the picks.

import { closeDialogs } from "./dialog.js";
import { download, drawExamples, startExamples } from "./examples.js";
import { hold, isHeld, release } from "./hold.js";
import { drawOwnLabels } from "./labels.js";
import { drawEnrolment } from "./leave.js";
import { clearMessage, followState, onUndo, showChanges, showError } from "./outcome.js";
import { ask, byId, counted, element, prose, redraw, takeKey } from "./page.js";
import { drawScores } from "./scores.js";
import { drawSent } from "./sent.js";
import { renamed, versionOf } from "./state.js";
import { inWords, TagPicker } from "./tags.js";
import { advice } from "./trust.js";

const REFRESH_MS = 3000;
const MOST_BUTTONS = 8;
const AGENT_TONES = { ready: "good", done: "good", resting: "good", preparing: "accent", sitting_out: "warn", retrying: "warn", refused: "bad" };

const box = byId("text");
const choices = byId("choices");
const skipped = new Set(); // candidates that the owner has passed over
let known = null; // the last state that was drawn
let picks = null;
let ranking = localStorage.getItem("ranked-by") ?? "";
let untouched = true; // whether the box holds only what the page put there
let labelChosen = false; // whether the owner has used the menu of labels for this text
let newest; // the refresh that an overtaken one waits for, so that its caller finds the page drawn
let moves = new Map(); // places gained by each pick when the order last changed
let offered = ""; // the candidate that was last put in the box
let listed = 10;
let refreshes = 0;
let rating = false;
let typing;
let picker = null; // where a text may have any number of labels

const percent = (score) => `${Math.round(100 * score)}%`;
const badge = (label) => element("bdi", { className: label === picks.ranked_by ? "badge accent" : "badge" }, label);

function refresh() {
  newest = load(++refreshes);
  return newest;
}

async function load(mine) {
  const view = ["#sent", "#examples", "#scores"].includes(location.hash) ? location.hash.slice(1) : "picks";
  try {
    const state = await ask(`state?${new URLSearchParams({ label: ranking, listed })}`);
    if (mine !== refreshes) return newest;
    const followed = renamed(ranking, known?.labels ?? [], state.labels);
    if (followed !== ranking) return rankBy(followed);
    if (view === "sent") await drawSent(state.device);
    if (view === "examples") await drawExamples(state);
    if (mine !== refreshes) return newest;
    const before = known;
    known = state;
    ranking = state.picks.ranked_by;
    drawDevice(state.device);
    drawLabels(state.labels, state.picks.ranked_by, before?.labels);
    drawPicks(state.picks);
    redraw(byId("unreadable"), state.warnings.join(" "), prose);
    byId("advice").textContent = advice(state.needs, state.has_settled);
    drawScores(view === "scores" ? state : null, review);
    drawEnrolment(state, refresh);
    drawOwnLabels(state, refresh);
    followState(state);
    dropWhatIsStale(before, state);
    for (const link of document.querySelectorAll("nav a")) {
      link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
      byId(`${link.hash.slice(1)}-view`).hidden = !link.ariaCurrent;
    }
    const place = byId(`${view}-outcome`);
    if (place && !place.firstChild) place.append(byId("outcome"));
    redraw(byId("trouble"), "", prose);
    byId("content").hidden = false;
  } catch (error) {
    if (mine !== refreshes) return newest;
    redraw(byId("trouble"), error.message, prose);
    followState(null);
    closeDialogs();
    byId("content").hidden = true;
  }
}

function rankBy(label) {
  ranking = label;
  localStorage.setItem("ranked-by", label);
  return refresh();
}

function dropWhatIsStale(before, state) {
  if (!before) return offerNext();
  const erased = before.revision.erasures !== state.revision.erasures;
  if (erased) skipped.clear();
  if (erased || `${before.labels}` !== `${state.labels}`) closeDialogs();
  const wantsAnother = box.value ? erased && !picks.queue.includes(box.value) : picks.queue.length > 0;
  if (untouched && !rating && wantsAnother) {
    offerNext();
    hold(choices);
  } else if (versionOf(before) !== versionOf(state) || byId("content").hidden) guess();
}

function drawDevice(device) {
  document.title = `${device.name || "Your device"} · Edgewit`;
  byId("name").textContent = device.name || "Your device";
  byId("agent").textContent = { left: "Left its run", alone: "No fleet" }[device.state] ?? `Agent: ${device.state.replaceAll("_", " ")}`;
  byId("agent").className = `badge ${AGENT_TONES[device.state] ?? ""}`;
  const doing = device.state === "not running" ? "Start `edgewit device run` to train with the fleet." : device.reason;
  const unused = device.other_labels ? `, ${device.other_labels.toLocaleString("en")} with labels that this run lacks` : "";
  const head = device.state === "alone" ? "" : device.head_round ? `Head of round ${device.head_round}.` : "No round has trained its head.";
  redraw(byId("summary"), `${counted(device.examples, "example")} on this device${unused}. ${head} ${doing}`, prose);
}

function drawLabels(labels, rankedBy, before = labels) {
  const options = () => labels.map((label) => new Option(label, label));
  const button = (text, label) => element("button", { type: "button", className: "primary", onclick: () => rate(label()) }, text);
  redraw(byId("ranked-by"), labels, options);
  byId("ranked-by").value = rankedBy;
  const chosen = renamed(choices.querySelector("select")?.value, before, labels);
  redraw(choices, [labels, known.device.multi_label], () => {
    picker = known.device.multi_label && labels.length ? new TagPicker(labels, picker) : null;
    if (picker) return [picker.node, button("Save these tags", () => picker.value)];
    if (labels.length <= MOST_BUTTONS) return labels.map((label) => button(label, () => label));
    const menu = element("select", { ariaLabel: "Label", onchange: () => (labelChosen = true) }, ...options());
    if (labels.includes(chosen)) menu.value = chosen;
    return [menu, button("Save rating", () => menu.value)];
  });
  if (`${before}` !== `${labels}`) hold(choices);
  if (picker && `${before}` !== `${labels}`) guess();
}

function preselect(label, scores) {
  if (picker) return Array.isArray(label) && picker.suggest(label, scores);
  const menu = choices.querySelector("select");
  if (menu && !labelChosen && known.labels.includes(label)) menu.value = label;
}

function drawPicks(next) {
  const before = picks;
  picks = next;
  if (before?.ranked_by !== next.ranked_by) moves = new Map();
  else if (JSON.stringify(before.best) !== JSON.stringify(next.best)) {
    const places = new Map(before.best.map((pick, place) => [pick.text, place]));
    moves = new Map(next.best.map((pick, place) => [pick.text, places.get(pick.text) - place]));
  }
  const texts = `${counted(next.unrated, "text")} that you have ${next.own ? "added but " : ""}not rated`;
  const tally = `Of ${texts}, your model calls ${next.matching.toLocaleString("en")} “${next.ranked_by}”.`;
  const none = next.own
    ? "There are no texts to rank. Type one to rate it, add some with `edgewit device add FILE`, or start the page with `--file`."
    : "You have rated every text. Type your own, or start the page with another `--file`.";
  byId("tally").replaceChildren(...(!next.ranked_by ? ["There are no labels yet. Make one with “New label”."] : next.unrated ? [tally] : prose(none)));
  if (next.best.length > 1 && next.best[0].score === next.best.at(-1).score) {
    byId("tally").append(" It cannot tell them apart yet, so their order means nothing until it has trained.");
  }
  redraw(byId("best"), [next.best, next.ranked_by], () => next.best.map(pickRow));
  redraw(byId("latest"), [next.latest, next.ranked_by], () => next.latest.map((item) => textRow(item, "Change")));
  redraw(byId("teachers"), [next.teachers, next.ranked_by], () => next.teachers.map((item) => textRow(item, "Rate")));
  byId("teachers-card").hidden = !next.teachers.length;
  byId("latest-card").hidden = !next.latest.length;
  byId("more-picks").hidden = !next.best.length || next.best.length === next.unrated;
  byId("export-picks").hidden = !next.best.length;
  byId("skip").hidden = !next.queue.length;
}

function pickRow(pick) {
  const gain = moves.get(pick.text) ?? 0;
  const move = Number.isNaN(gain) ? "new" : gain && `${gain > 0 ? "up" : "down"} ${Math.abs(gain)}`;
  const figure = (label, score) => element("span", { className: "figure" }, badge(label), " ", element("span", { className: "muted small" }, percent(score)));
  return textRow(pick, "Rate",
    figure(picks.ranked_by, pick.score),
    element("meter", { value: pick.score, ariaHidden: "true" }),
    ...(picker ? pick.labels.filter((label) => label !== picks.ranked_by).map(badge) : [pick.label !== picks.ranked_by && figure(pick.label, pick.label_score)]),
    move && element("span", { className: gain < 0 ? "badge warn" : "badge good" }, move));
}

/** A text with its label, or else with `details`, and a button that takes it to the rating box. */
function textRow({ text, label, labels, unsure }, action, ...details) {
  if (picker) label = labels ?? label;
  const onclick = () => {
    offer(text, label);
    release(choices);
    clearMessage();
    box.focus();
  };
  return element("li", {},
    element("div", {}, element("p", { dir: "auto" }, text), element("div", { className: "row" },
      ...(details.length ? details : (label.length ? [label].flat() : [inWords(label)]).map(badge)), unsure ? element("span", { className: "badge warn" }, "unsure") : "")),
    element("button", { type: "button", className: "quiet", ariaLabel: `${action}: ${text.slice(0, 200)}`, onclick }, action));
}

function offer(text, label) {
  box.value = text;
  [untouched, labelChosen] = [true, false];
  byId("guess").textContent = "";
  picker?.reset();
  preselect(label);
  guess();
}

function review(text) {
  offer(text);
  release(choices);
  location.hash = "#picks";
}

function offerNext() {
  if (picks.queue.every((text) => skipped.has(text))) skipped.clear();
  offered = picks.queue.find((text) => !skipped.has(text)) ?? "";
  offer(offered);
}

async function guess() {
  const text = box.value;
  const [words, label, scores] = !text.trim() ? [""] : !known.labels.length ? ["Make a label to rate this text with."] : await ask("predictions", { text }).then(opinion, (error) => [error.message]);
  if (text !== box.value) return;
  byId("guess").textContent = words;
  preselect(label, scores);
}

function opinion({ label, labels, scores, unsure, own }) {
  if (picker) {
    const [had, suggested] = [Object.keys(own), labels.map((each) => `“${each}” at ${percent(scores[each])}`).join(", ") || "no tags"];
    const says = `Your model suggests ${suggested}${unsure ? ", but it is unsure" : ""}.`;
    return [had.length ? `You tagged this ${inWords(had)}. ${says}` : says, [...new Set([...had, ...labels])], scores];
  }
  if (own[label] === true) return [`You rated this “${label}”.`, label];
  const names = Object.keys(own);
  const says = `Your model says “${label}”, at ${percent(scores[label])}${unsure ? ", but it is unsure" : ""}.`;
  if (!names.length) return [says, label];
  return [`You labelled this ${names.map((name) => `“${name}”`).join(" and ")}. ${says}`, names.includes(label) ? label : names[0]];
}

async function rate(label) {
  if (rating || isHeld(choices)) return;
  rating = true;
  const text = box.value;
  try {
    const changes = await ask("ratings", { text, label });
    await refresh();
    if (box.value === text) {
      offerNext();
      hold(choices);
    } else if (picker) {
      picker.reset();
      guess();
    }
    showChanges(changes);
  } catch (error) {
    await refresh();
    showError(error);
  } finally {
    rating = false;
  }
}

function arrive() {
  takeKey();
  clearMessage();
  refresh();
}

async function keepFresh() {
  if (!document.hidden && !rating) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}

box.addEventListener("input", () => {
  untouched = false;
  if (!box.value) picker?.reset();
  release(choices);
  clearMessage();
  clearTimeout(typing);
  typing = setTimeout(guess, 150);
});
choices.addEventListener("keydown", (event) => event.repeat && event.key === "Enter" && event.preventDefault());
byId("skip").addEventListener("click", () => {
  skipped.add(offered);
  offerNext();
  clearMessage();
});
byId("more-picks").addEventListener("click", () => {
  listed *= 5;
  refresh();
});
byId("export-picks").addEventListener("click", () => download(`picks.csv?${new URLSearchParams({ label: ranking })}`, "edgewit-picks.csv").catch(showError));
byId("ranked-by").addEventListener("change", (event) => rankBy(event.target.value));
onUndo(async ({ text }) => {
  await refresh();
  if (!untouched) return;
  if (picks.queue.includes(text)) offered = text;
  offer(text);
  hold(choices);
});
startExamples(refresh);
addEventListener("hashchange", arrive);
arrive();
setTimeout(keepFresh, REFRESH_MS);
