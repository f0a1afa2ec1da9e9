// The operator's changes, such as rollbacks and rollouts, marked on charts and in lists.

import { useLive } from "./api.js";
import * as format from "./format.js";
import { html } from "./vendor/htm-preact.js";

/** @typedef {{ id: number, kind: string, round: number, text: string, at: number }} RunEvent */

const NAMED = 3;
const JUMPS = ["rollback", "rollout"];

/** @type {RunEvent[]} */
const NONE = [];

/** @param {string} name */
export const styleToken = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

/** @returns {RunEvent[]} */
export const useMarks = () => useLive("marks").data ?? NONE;

/**
 * An upright line for each mark, with its kind where there is room.
 * @param {any} plot A uPlot.
 * @param {RunEvent[]} marks
 * @param {(round: number) => number | undefined} xOf
 */
export function drawMarks(plot, marks, xOf) {
  const { ctx, bbox, scales } = plot;
  /** @type {[number, number][]} */
  const taken = [];
  ctx.save();
  ctx.lineWidth = devicePixelRatio;
  ctx.setLineDash([3 * devicePixelRatio, 3 * devicePixelRatio]);
  ctx.font = `${11 * devicePixelRatio}px ${styleToken("sans")}`;
  ctx.textAlign = "left";
  ctx.textBaseline = "top";
  const jumpsFirst = marks.toSorted((a, b) => Number(JUMPS.includes(b.kind)) - Number(JUMPS.includes(a.kind)));
  const drawn = new Set();
  for (const { kind, round } of jumpsFirst) {
    const value = xOf(round);
    if (value === undefined || scales.x.max == null || value < scales.x.min) continue;
    const x = Math.round(plot.valToPos(Math.min(value, scales.x.max), "x", true));
    if (drawn.has(x)) continue;
    drawn.add(x);
    ctx.strokeStyle = ctx.fillStyle = styleToken(JUMPS.includes(kind) ? "warn" : "line-strong");
    ctx.beginPath();
    ctx.moveTo(x, bbox.top);
    ctx.lineTo(x, bbox.top + bbox.height);
    ctx.stroke();
    const [width, gap] = [ctx.measureText(kind).width, 4 * devicePixelRatio];
    const left = x + gap + width > bbox.left + bbox.width ? x - gap - width : x + gap;
    if (taken.some(([from, to]) => left < to + gap && from < left + width + gap)) continue;
    taken.push([left, left + width]);
    ctx.fillText(kind, left, bbox.top + gap);
  }
  ctx.restore();
}

/**
 * The latest marks in words, since a canvas has none.
 * @param {{ marks: RunEvent[] }} props
 */
export function MarkList({ marks }) {
  const named = [...new Set(marks.filter((mark) => mark.round > 0).map(({ kind, round }) => `${kind} after round ${format.count(round)}`))];
  const earlier = named.length > NAMED ? ", and earlier ones" : "";
  return named.length > 0 && html`<p class="small muted">Marked: <a href="#/history?only=changes">${named.slice(-NAMED).join(", ")}${earlier}</a></p>`;
}

/** @param {{ marks: RunEvent[], round: number }} props */
export function MarksAfter({ marks, round }) {
  const after = marks.filter((mark) => mark.round === round);
  return [...new Set(after.map((mark) => mark.kind))].map((kind) => {
    const title = after.filter((mark) => mark.kind === kind).map((mark) => mark.text).join(" ");
    return html` <a class="badge ${JUMPS.includes(kind) ? "warn" : ""}" href="#/history?only=changes" title=${title}>then ${kind}</a>`;
  });
}
