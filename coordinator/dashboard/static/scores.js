// What a run's validation scores are figures of. With masks or noise, it has only their means.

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
