// A figure by round, personal against shared, each as a median with a band for its spread.

import { drawMarks, MarkList, useMarks } from "./marks.js";
import { Card, Empty, Note } from "./parts.js";
import { broken } from "./scores.js";
import { html, useEffect, useRef, useState } from "./vendor/htm-preact.js";

const HEIGHT = 220;
const MOST = 100; // of F1; no loss comes near it
const PARTS = ["median", "high", "low"];
const darkness = matchMedia("(prefers-color-scheme: dark)");

const token = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();

function options(width, point, marks, shown) {
  const axis = {
    stroke: () => token("muted"),
    font: `12px ${token("sans")}`,
    ticks: { show: false },
    grid: { stroke: () => token("line"), width: 1 },
  };
  const lines = (colour, dash) => [
    { stroke: () => token(colour), width: 2, dash, ...broken(() => shown.current) },
    ...[1, 2].map(() => ({ ...broken(() => shown.current), stroke: "transparent", points: { show: false } })),
  ];
  const band = (series, colour) => ({ series, fill: () => `${token(colour)}22` });
  const wholeSteps = [0, 1, 2, 3, 4, 5, 6].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power));
  return {
    width,
    height: HEIGHT,
    padding: [8, 20, 0, 0],
    legend: { show: false },
    cursor: { y: false, points: { show: false }, drag: { x: false, y: false } },
    scales: {
      x: { time: false, range: (_, low, high) => (low < high ? [low, high] : [low - 1, high + 1]) },
      y: { range: (_, low, high) => uPlot.rangeNum(low, high, 0.1, true).map((end) => end && Math.min(end, MOST)) },
    },
    axes: [{ ...axis, size: 26, grid: { show: false }, incrs: wholeSteps }, { ...axis, size: 46 }],
    series: [{}, ...lines("accent"), ...lines("second", [5, 4])],
    bands: [band([2, 3], "accent"), band([5, 6], "second")],
    hooks: { setCursor: [(plot) => point(plot.cursor.idx)], draw: [(plot) => drawMarks(plot, marks.current, (round) => round)] },
  };
}

function Plot({ title, points, write }) {
  const [element, plot, drawn] = [useRef(), useRef(), useRef()];
  const [marks, shown] = [useRef(), useRef()];
  shown.current = points;
  marks.current = useMarks();
  const [pointed, setPointed] = useState(null);
  useEffect(() => {
    plot.current = new uPlot(options(element.current.clientWidth, setPointed, marks, shown), [], element.current);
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
  useEffect(() => {
    const columns = ["personal", "shared"].flatMap((model) => PARTS.map((part) => points.map((p) => p[model]?.[part] ?? null)));
    const data = [points.map((p) => p.round), ...columns];
    const state = `${data} ${marks.current.at(-1)?.id}`;
    if (state !== drawn.current) plot.current.setData(data);
    drawn.current = state;
  }, [points, marks.current]);

  const place = Math.min(pointed ?? Infinity, points.length - 1);
  function walk(event) {
    const to = { ArrowLeft: place - 1, ArrowRight: place + 1, Home: 0, End: points.length - 1 }[event.key];
    if (!points[to]) return;
    event.preventDefault();
    plot.current.setCursor({ left: plot.current.valToPos(points[to].round, "x"), top: 0 });
    setPointed(to);
  }
  const key = (model, name) => {
    const { median, low, high } = points[place][model];
    return html`
      <span class="key ${model}">
        ${name} <b>${write(median)}</b> ${low !== high && html`<span class="muted">${write(low)}–${write(high)}</span>`}
      </span>`;
  };
  return html`
    <div class="plot" ref=${element} tabindex="0" role="img" onKeyDown=${walk}
      aria-label="${title}. The arrow keys move between rounds."></div>
    <div class="row legend small" aria-live=${pointed == null ? "off" : "polite"}>
      <span class="muted">Round ${points[place].round}, on ${points[place].about}</span>${points[place].personal && key("personal", "Personal")}${key("shared", "Shared")}
    </div>
    <${MarkList} marks=${marks.current} />`;
}

/** `points` are { round, personal, shared, follows, about }, each model's figure as { median, low, high }. */
export const Chart = ({ title, aside, points, note, write }) => html`
  <${Card} title=${title} aside=${aside}>
    ${points.length
      ? html`<${Plot} title=${title} points=${points} write=${write} />`
      : html`<${Empty}>No round has been validated yet.<//>`}
    ${note && html`<${Note}>${note}<//>`}
  <//>`;
