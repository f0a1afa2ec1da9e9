// The tiles that headline the served head.

import * as format from "./format.js";
import { Tile } from "./parts.js";
import { leastInterval, range, scoredOn } from "./scores.js";
import { html } from "./vendor/htm-preact.js";

/** @typedef {{ low: number, median: number, high: number }} Spread */
/** @typedef {{ macro_f1: number, interval: number[], examples: number, is_approximate: boolean }} Pooled */
/** @typedef {{ f1: Spread, personal_f1: Spread | null, pooled: Pooled | null, devices: number, basis: string, is_partial: boolean }} Validation */
/**
 * @typedef {{ round: number, why: keyof typeof WHY, validated_round: number | null, validation: Validation | null,
 *   scores: Pooled | null, lacking: string[], warning: string }} Served
 */

const WHY = {
  best: "the best",
  latest: "the latest",
  first: "before training",
  rollback: "by a rollback",
  rollout: "carried over by a rollout",
};

/** @param {{ status: { served: Served } }} props */
export function ServedScore({ status: { served } }) {
  const { validation, scores, lacking, validated_round: round } = served;
  if (!validation) return html`<${Tile} title="Shared F1, validation" figure="–">The served head has not been validated<//>`;
  const source = `in round ${format.count(round)}, on ${scoredOn({ ...validation, pooled: scores })}`;
  const personal = !lacking.length && validation.personal_f1;
  return html`
    ${(scores || !personal) && html`
      <${Tile} title="Shared F1, validation" figure=${format.f1(scores?.macro_f1 ?? validation.f1.median)}>
        ${scores ? `90% interval ${range(scores.interval)},` : "As it was"} ${source}
      <//>`}
    ${personal && html`
      <${Tile} title="Personal F1, validation" figure=${format.f1(personal.median)}>
        ${format.f1(validation.f1.median)} with the shared head alone, ${source}
        ${scores && `. By chance alone, ${range(leastInterval(personal.median, scores.examples / validation.devices))}`}
        ${personal.low !== personal.high && `. Devices range from ${range([personal.low, personal.high])}`}
      <//>`}`;
}

/** @param {{ status: { served: Served, served_sha256: string } }} props */
export function ServedHead({ status: { served, served_sha256 } }) {
  const round = format.count(served.round);
  const figure = served.round === 0 ? "First" : served.why === "rollout" ? `After round ${round}` : `Round ${round}`;
  return html`
    <${Tile} title="Served head" figure=${figure}>
      <a href="#/heads"><code>${served_sha256.slice(0, 12)}</code></a>, ${WHY[served.why]}
    <//>`;
}
