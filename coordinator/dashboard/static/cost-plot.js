// Macro F1, personal and shared, against a cost that adds up over the rounds.

import * as format from "./format.js";
import { drawMarks, styleToken } from "./marks.js";
import { broken, range } from "./scores.js";
import { html, useEffect, useRef, useState } from "./vendor/htm-preact.js";

/** @typedef {{ round: number, cost: number, personal: number | null, shared: number, follows: boolean, about: string, pooled: import("./served.js").Pooled | null }} Point */
/** @typedef {(value: number) => string} Write */

const HEIGHT = 220;
const darkness = matchMedia("(prefers-color-scheme: dark)");

/** @type {(write: Write, pointsNow: () => Point[]) => object} */
function look(write, pointsNow) {
  const axis = {
    stroke: () => styleToken("muted"),
    font: `12px ${styleToken("sans")}`,
    ticks: { show: false },
    grid: { stroke: () => styleToken("line"), width: 1 },
  };
  /** @type {(colour: string, dash?: number[]) => object} */
  const line = (colour, dash) => ({
    stroke: () => styleToken(colour),
    width: 2,
    dash,
    ...broken(pointsNow),
  });
  /** @type {(plot: unknown, ticks: number[]) => string[]} */
  const values = (_, ticks) => ticks.map((tick) => (tick ? write(tick) : "0"));
  /** @type {(plot: unknown, low: number, high: number) => number[]} */
  const fromZero = (_, __, high) => [0, high || 1];
  /** @type {typeof fromZero} */
  const ofF1 = (_, low, high) => [Math.max(Math.floor(low) - 1, 0), Math.min(Math.ceil(high) + 1, 100)];
  return {
    height: HEIGHT,
    padding: [8, 28, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
    scales: { x: { time: false, range: fromZero }, y: { range: ofF1 } },
    axes: [{ ...axis, size: 26, space: 64, grid: { show: false }, values }, { ...axis, size: 46 }],
    series: [{}, line("accent"), line("second", [5, 4])],
  };
}

/** @param {{ title: string, points: Point[], marks: import("./marks.js").RunEvent[], write: Write }} props */
export function CostPlot({ title, points, marks, write }) {
  const [element, plot, shown] = [useRef(), useRef(), useRef()];
  const [pointed, setPointed] = useState(null);
  shown.current = { points, marks };
  useEffect(() => {
    /** @param {number} round */
    const costAt = (round) => shown.current.points.findLast((/** @type {Point} */ point) => point.round <= round)?.cost;
    const hooks = {
      setCursor: [(/** @type {any} */ drawn) => setPointed(drawn.cursor.idx)],
      draw: [(/** @type {any} */ drawn) => drawMarks(drawn, shown.current.marks, costAt)],
    };
    const { uPlot } = /** @type {any} */ (globalThis);
    plot.current = new uPlot({ ...look(write, () => shown.current.points), width: element.current.clientWidth, hooks }, [], element.current);
    const resizing = new ResizeObserver(([{ contentRect }]) => plot.current.setSize({ width: contentRect.width, height: HEIGHT }));
    const repaint = () => plot.current.redraw();
    resizing.observe(element.current);
    darkness.addEventListener("change", repaint);
    return () => {
      resizing.disconnect();
      darkness.removeEventListener("change", repaint);
      plot.current.destroy();
    };
  }, []);
  const data = [points.map((p) => p.cost), points.map((p) => p.personal), points.map((p) => p.shared)];
  useEffect(() => plot.current.setData(data), [String(data), marks.at(-1)?.id]);

  const place = Math.min(pointed ?? Infinity, points.length - 1);
  /** @param {KeyboardEvent} event */
  function walk(event) {
    const to = { ArrowLeft: place - 1, ArrowRight: place + 1, Home: 0, End: points.length - 1 }[event.key];
    if (to === undefined || !points[to]) return;
    event.preventDefault();
    plot.current.setCursor({ left: plot.current.valToPos(points[to].cost, "x"), top: 0 });
    setPointed(to);
  }
  const { round, cost, personal, shared, about, pooled } = points[place];
  return html`
    <div class="plot" ref=${element} tabindex="0" role="img" onKeyDown=${walk}
      aria-label="${title}. The arrow keys move between rounds."></div>
    <div class="row legend small" aria-live=${pointed == null ? "off" : "polite"}>
      <span class="muted">Round ${format.count(round)}, ${write(cost)}, ${about}</span>
      ${personal !== null && html`<span class="key personal">Personal <b>${format.f1(personal)}</b></span>`}
      <span class="key shared">Shared <b>${format.f1(shared)}</b></span>
      ${pooled && html`<span class="muted">${personal === null ? "" : `Pooled ${format.f1(pooled.macro_f1)}, `}${range(pooled.interval)}</span>`}
    </div>`;
}
