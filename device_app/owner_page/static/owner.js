// Rating texts and showing the picks.

import { ask, byId, counted, element, prose, redraw, takeKey } from "./page.js";
import { drawSent } from "./sent.js";

const REFRESH_MS = 3000;
const MOST_BUTTONS = 8;
const AGENT_TONES = { ready: "good", done: "good", preparing: "accent", sitting_out: "warn", retrying: "warn", refused: "bad" };

const box = byId("text");
let picks = null;
let moves = new Map(); // places gained by each pick when the order last changed
let offered = ""; // the candidate that was last put in the box
let refreshes = 0;
let rating = false;
let typing;

const percent = (score) => `${Math.round(100 * score)}%`;
const badge = (label) => element("bdi", { className: label === picks.ranked_by ? "badge accent" : "badge" }, label);

async function refresh() {
  const mine = ++refreshes;
  const view = location.hash === "#sent" ? "sent" : "picks";
  try {
    const state = await ask(`state?${new URLSearchParams({ label: byId("ranked-by").value })}`);
    if (view === "sent") await drawSent(state.device);
    if (mine !== refreshes) return;
    drawDevice(state.device);
    drawLabels(state.labels, state.picks.ranked_by);
    drawPicks(state.picks);
    for (const link of document.querySelectorAll("nav a")) {
      link.ariaCurrent = link.hash === `#${view}` ? "page" : null;
      byId(`${link.hash.slice(1)}-view`).hidden = !link.ariaCurrent;
    }
    redraw(byId("trouble"), "", prose);
    byId("content").hidden = false;
  } catch (error) {
    redraw(byId("trouble"), error.message, prose);
  }
}

function drawDevice(device) {
  document.title = `${device.name} · Edgewit`;
  byId("name").textContent = device.name;
  byId("agent").textContent = `Agent: ${device.state.replaceAll("_", " ")}`;
  byId("agent").className = `badge ${AGENT_TONES[device.state] ?? ""}`;
  const doing = device.state === "not running" ? "Start `edgewit device run` to train with the fleet." : device.reason;
  redraw(byId("summary"), `${counted(device.examples, "example")} on this device. Round ${device.round}. ${doing}`, prose);
}

function drawLabels(labels, rankedBy) {
  const options = () => labels.map((label) => new Option(label, label));
  const button = (text, label) => element("button", { type: "button", className: "primary", onclick: () => rate(label()) }, text);
  redraw(byId("ranked-by"), labels, options);
  byId("ranked-by").value = rankedBy;
  redraw(byId("choices"), labels, () => {
    if (labels.length <= MOST_BUTTONS) return labels.map((label) => button(label, () => label));
    const menu = element("select", { ariaLabel: "Label" }, ...options());
    return [menu, button("Save rating", () => menu.value)];
  });
}

function drawPicks(next) {
  const before = picks;
  picks = next;
  if (before?.ranked_by !== next.ranked_by) moves = new Map();
  else if (JSON.stringify(before.best) !== JSON.stringify(next.best)) {
    const places = new Map(before.best.map((pick, place) => [pick.text, place]));
    moves = new Map(next.best.map((pick, place) => [pick.text, places.get(pick.text) - place]));
  }
  byId("tally").textContent = next.unrated
    ? `Of ${counted(next.unrated, "text")} that you have not rated, your model calls ${next.matching.toLocaleString("en")} “${next.ranked_by}”.`
    : "You have rated every text. Type your own, or start the page with another --file.";
  if (next.best.length > 1 && next.best[0].score === next.best.at(-1).score) {
    byId("tally").append(" It cannot tell them apart yet, so their order means nothing until it has trained.");
  }
  redraw(byId("best"), [next.best, next.ranked_by], () => next.best.map(pickRow));
  redraw(byId("latest"), [next.latest, next.ranked_by], () => next.latest.map((item) => textRow(item, "Change")));
  redraw(byId("teachers"), [next.teachers, next.ranked_by], () => next.teachers.map((item) => textRow(item, "Rate")));
  byId("teachers-card").hidden = !next.teachers.length;
  byId("latest-card").hidden = !next.latest.length;
  byId("skip").hidden = !next.queue.length;
  if (!before) offerNext();
}

function pickRow(pick) {
  const gain = moves.get(pick.text) ?? 0;
  const move = Number.isNaN(gain) ? "new" : gain && `${gain > 0 ? "up" : "down"} ${Math.abs(gain)}`;
  return textRow(pick, "Rate",
    element("meter", { value: pick.score, ariaHidden: "true" }),
    element("span", { className: "muted small" }, percent(pick.score)),
    move && element("span", { className: gain < 0 ? "badge warn" : "badge good" }, move));
}

/** A text with its label, and a button that takes it to the rating box. */
function textRow({ text, label, unsure }, action, ...details) {
  const onclick = () => {
    offer(text);
    box.focus();
  };
  return element("li", {},
    element("div", {}, element("p", { dir: "auto" }, text), element("div", { className: "row" }, badge(label),
      unsure ? element("span", { className: "badge warn" }, "unsure") : "", ...details)),
    element("button", { type: "button", className: "quiet", ariaLabel: `${action}: ${text.slice(0, 200)}`, onclick }, action));
}

function offer(text) {
  box.value = text;
  guess();
}

function offerNext(place = picks.queue.indexOf(offered) + 1) {
  offered = picks.queue[place] ?? picks.queue[0] ?? "";
  offer(offered);
}

async function guess() {
  const text = box.value;
  const words = !text.trim() ? "" : await ask("predictions", { text }).then(
    ({ label, scores, unsure }) => `Your model says “${label}”, at ${percent(scores[label])}${unsure ? ", but it is unsure" : ""}.`,
    (error) => error.message);
  if (text === box.value) byId("guess").textContent = words;
}

async function rate(label) {
  if (rating) return;
  rating = true;
  const [text, place] = [box.value, picks.queue.indexOf(offered)];
  try {
    const { count, some } = await ask("ratings", { text, label });
    await refresh();
    if (box.value === text) offerNext(Math.max(place, 0));
    byId("outcome").replaceChildren(
      element("p", { className: "notice good" },
        `Saved as “${label}”. ${count ? `That changed the label of ${counted(count, "other text")}${count > some.length ? ", such as" : ""}:` : "No other text changed its label."}`),
      count ? element("ul", { className: "texts" }, ...some.map((item) => textRow(item, "Rate"))) : "");
  } catch (error) {
    byId("outcome").replaceChildren(element("p", { className: "notice bad" }, error.message));
  } finally {
    rating = false;
  }
}

function arrive() {
  takeKey();
  refresh();
}

async function keepFresh() {
  if (!document.hidden && !rating) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}

box.addEventListener("input", () => {
  clearTimeout(typing);
  typing = setTimeout(guess, 150);
});
byId("skip").addEventListener("click", () => offerNext());
byId("ranked-by").addEventListener("change", refresh);
addEventListener("hashchange", arrive);
arrive();
setTimeout(keepFresh, REFRESH_MS);
