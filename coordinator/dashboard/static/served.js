// The tiles that headline the served head.

import * as format from "./format.js";
import { Tile } from "./parts.js";
import { html } from "./vendor/htm-preact.js";

/** @typedef {{ low: number, median: number, high: number }} Spread */
/** @typedef {{ f1: Spread, personal_f1: Spread | null }} Validation */
/** @typedef {{ round: number, why: keyof typeof WHY, validated_round: number | null, validation: Validation | null }} Served */

const WHY = {
  best: "the best",
  latest: "the latest",
  first: "before training",
  rollback: "by a rollback",
  rollout: "carried over by a rollout",
};

/** @param {{ status: { served: Served } }} props */
export function ServedScore({ status: { served } }) {
  const { validation, validated_round: round } = served;
  if (validation && !validation.personal_f1) {
    const about = `With noise, in round ${format.count(round)}. Personal scores stay on the devices`;
    return html`<${Tile} title="Shared F1, validation" figure=${format.f1(validation.f1.median)}>${about}<//>`;
  }
  const about = validation
    ? `${format.f1(validation.f1.median)} with the shared head alone, in round ${format.count(round)}`
    : "The served head has not been validated";
  return html`<${Tile} title="Personal F1, validation" figure=${format.f1(validation?.personal_f1?.median)}>${about}<//>`;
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
