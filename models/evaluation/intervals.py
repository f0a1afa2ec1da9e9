"""Scores with their 90% intervals, from 0 to 100."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from ..metrics import are_right, label_scores, tally

Z = 1.645
"""So many standard errors on each side hold 90%."""

_STEADYING = 2.0
"""A label's F1 is drawn towards that of all labels, as by so many more mentions of it."""

Interval = tuple[float, float]


class LabelScores(msgspec.Struct, frozen=True):
    """`count` examples have the label, and `predicted` were given it. A share of none is null."""

    precision: float | None
    recall: float | None
    f1: float | None
    count: int
    predicted: int
    precision_interval: Interval
    recall_interval: Interval
    f1_interval: Interval


class Scores(msgspec.Struct, frozen=True, kw_only=True):
    """`interval` is that of the `macro_f1`. `accuracy` is the share of texts with all labels right."""

    macro_f1: float
    interval: Interval
    accuracy: float
    accuracy_interval: Interval
    by_label: dict[str, LabelScores]


def scores_of(names: Sequence[str], versions: np.ndarray, labels: np.ndarray) -> Scores:
    """From logits [versions, examples, labels]. The middle version counts, and the others add doubt."""
    logits, scores = versions[len(versions) // 2], [macro_f1_of(tally(each, labels)) for each in versions]
    counts, right = tally(logits, labels), int(are_right(logits, labels).sum())
    return Scores(
        macro_f1=round(macro_f1_of(counts), 2),
        interval=macro_interval(counts, (max(scores) - min(scores)) / (2 * Z)),
        accuracy=round(100 * right / len(labels), 2),
        accuracy_interval=wilson(right, len(labels)),
        by_label=scores_by_label(names, counts),
    )


def wilson(hits: float, trials: float) -> Interval:
    """For a share (Wilson 1927)."""
    if trials <= 0:
        return 0.0, 100.0
    middle, half = hits + Z**2 / 2, Z * math.sqrt(hits * (1 - hits / trials) + Z**2 / 4)
    low, high = (round(100 * end / (trials + Z**2), 2) for end in (middle - half, middle + half))
    return abs(low), high


def scores_by_label(labels: Sequence[str], counts: np.ndarray) -> dict[str, LabelScores]:
    """From a tally. F1 is a function of the share of hits among the examples that have or get the label."""
    found = {}
    for label, (true, said, hits), scores in zip(
        labels, counts.T.tolist(), label_scores(counts).T.tolist(), strict=True
    ):
        low, high = (round(200 * end / (100 + end), 2) for end in wilson(hits, true + said - hits))
        precision, recall, f1 = (
            round(score, 2) if trials >= 0.5 else None
            for score, trials in zip(scores, (said, true, said + true), strict=True)
        )
        found[label] = LabelScores(
            precision,
            recall,
            f1,
            round(true),
            round(said),
            wilson(hits, said),
            wilson(hits, true),
            (low, high),
        )
    return found


def macro_f1_of(counts: np.ndarray) -> float:
    is_met = counts.any(axis=0)
    return float(label_scores(counts)[2, is_met].mean()) if is_met.any() else 0.0


def macro_interval(counts: np.ndarray, doubt: float = 0.0) -> Interval:
    """From a tally, by the delta method. `doubt` is any further standard error.

    With few examples of each label, macro F1 tends to come out too low. So the interval reaches around a
    steadied figure too.
    """
    true, said, hits = counts[:, counts.any(axis=0)].astype(float)
    if not len(hits):
        return 0.0, 100.0
    mentions = true + said + _STEADYING
    steadied = (2 * hits + _STEADYING * (2 * hits.sum() + 1) / (true.sum() + said.sum() + 2)) / mentions
    # A wrong answer counts against two labels at once, and so adds twice as much to the variance.
    # Half of one is added, so that a label which was right in its few examples is still in doubt.
    of_hits, of_misses = (
        hits + _STEADYING / 2 * steadied,
        2 * mentions * (1 - steadied) + 1,
    )
    variance = (of_hits * (2 - 2 * steadied) ** 2 + of_misses * steadied**2) / mentions**2
    half, middles = (
        Z * math.hypot(100 * math.sqrt(variance.sum()) / len(hits), doubt),
        (macro_f1_of(counts), 100 * float(steadied.mean())),
    )
    return round(max(min(middles) - half, 0), 2), round(min(max(middles) + half, 100), 2)
