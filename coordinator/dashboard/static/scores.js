// What a run's validation scores are figures of. With masks or noise, it has only their means.

import * as format from "./format.js";
import { html } from "./vendor/htm-preact.js";

/** @import { Served, Validation } from "./served.js" */

/** @typedef {{ secure_aggregation: boolean, text_privacy: number | string }} Settings */

/** @param {{ settings: Settings }} status */
export const hasOnlySums = ({ settings }) => settings.secure_aggregation || settings.text_privacy !== "off";

/** @param {{ settings: Settings }} status */
export function aboutScores({ settings }) {
  if (settings.text_privacy !== "off") return "Scores are over all devices' validation shares, and have noise on them.";
  return settings.secure_aggregation
    ? "Scores are means over devices' own validation shares, from masked sums."
    : "Scores are the median device's, on its own validation share.";
}

/** @type {(interval: number[]) => string} */
export const range = ([low, high]) => `${low.toFixed(0)}\u00a0to\u00a0${high.toFixed(0)}`;

/** @type {(score: number | null | undefined, interval?: number[]) => unknown} */
export const withInterval = (score, interval) =>
  html`${format.f1(score)}${score != null && interval && html`<div class="small muted">${range(interval)}</div>`}`;

/**
 * The least doubt that so few texts leave, as Wilson's 90% interval for a share.
 * @type {(score: number, texts: number) => number[]}
 */
export function leastInterval(score, texts) {
  const [hits, z] = [(score / 100) * texts, 1.645], half = z * Math.sqrt(hits * (1 - score / 100) + z ** 2 / 4);
  return [-half, half].map((side) => Math.abs((100 * (hits + z ** 2 / 2 + side)) / (texts + z ** 2)));
}

/**
 * What a validation was scored on.
 * @param {Validation} validation
 */
export function scoredOn({ devices, is_partial, pooled }) {
  const texts = pooled ? `${format.roughly(pooled.examples, pooled.is_approximate)} text${pooled.examples === 1 ? "" : "s"} of ` : "";
  return `${texts}${is_partial ? "only " : ""}${format.plural(devices, "device")}`;
}

/** @param {Served} served */
export const whose = ({ validation, validated_round, round, scores }) =>
  validation && scores
    ? `Scores of ${validated_round === round ? "the served head, from" : "the head of"} round ${format.count(validated_round)}, on ${scoredOn({ ...validation, pooled: scores })}.`
    : "The served head has no scores by label yet.";

/**
 * The rounds to draw, each with whether it `follows` on from the one before.
 * A validation by only a few of the devices is drawn only while those stay the only ones.
 * @template {{ validation: Validation | null }} Row
 * @param {Row[]} rows
 */
export function comparable(rows) {
  const validated = rows.flatMap((row) => (row.validation ? [{ ...row, validation: row.validation }] : []));
  const lastUnlike = validated.findLastIndex(({ validation }) => validation.basis !== validated.at(-1)?.validation.basis);
  const drawn = validated.filter(({ validation }, place) => !validation.is_partial || place > lastUnlike);
  const points = drawn.map((row, place) => ({ ...row, follows: !place || drawn[place - 1].validation.basis === row.validation.basis }));
  const left = validated.length - drawn.length;
  const notes = [
    points.some((point) => !point.follows) && "A line breaks where the labels or the devices changed.",
    left > 0 && `Left out: ${format.plural(left, "validation")} by only some of the devices.`,
  ];
  return { points, note: notes.filter(Boolean).join(" ") };
}

/**
 * A uPlot series' options, so that it joins only points that follow on, and shows those that stand alone.
 * @param {() => { follows?: boolean }[]} pointsNow
 */
export const broken = (pointsNow) => ({
  /** @type {(plot: any, series: number, first: number, last: number, gaps: number[][]) => number[][]} */
  gaps: (plot, _, __, ___, gaps) => {
    const at = (/** @type {number} */ place) => Math.round(plot.valToPos(plot.data[0][place], "x", true));
    const breaks = pointsNow().flatMap((point, place) => (point.follows === false ? [[at(place - 1), at(place)]] : []));
    return [...gaps, ...breaks].sort((a, b) => a[0] - b[0]);
  },
  points: { show: () => pointsNow().length < 3 || pointsNow().some((point) => point.follows === false), size: 6 },
});
