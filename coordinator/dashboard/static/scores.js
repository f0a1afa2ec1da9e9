// What a run's validation scores are figures of. A secure run has only their means.

/** @param {{ settings: { secure_aggregation: boolean } }} status */
export const aboutScores = ({ settings }) =>
  settings.secure_aggregation
    ? "Scores are means over devices' own validation shares, from masked sums."
    : "Scores are the median device's, on its own validation share.";
