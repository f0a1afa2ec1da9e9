"""Scores with their 90% intervals, from 0 to 100."""

import math
from collections.abc import Sequence

import msgspec
import numpy as np

from ..metrics import are_right, macro_f1_of, tally

Z = 1.645
"""So many standard errors on each side hold 90%."""

_STEADYING = 4.0
"""A label's F1 is drawn towards that of all labels, as by so many more mentions of it."""

_WIDER, _LEAST_DOUBT = 1.2, 1.0
"""Folds share their training examples, so their errors go together (Bates, Hastie and Tibshirani 2021)."""

_LEARNING = 0.05
"""About what share of a fold's errors the classifier avoids, since it is fitted to all examples."""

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


def scores_of(names: Sequence[str], versions: np.ndarray, labels: np.ndarray, *, left_out: bool) -> Scores:
    """From logits [versions, examples, labels]. The middle version counts, and the others add doubt."""
    logits, scores = versions[len(versions) // 2], [macro_f1_of(tally(each, labels)) for each in versions]
    counts, right = tally(logits, labels), int(are_right(logits, labels).sum())
    return Scores(
        macro_f1=round(macro_f1_of(counts), 2),
        interval=macro_interval(counts, (max(scores) - min(scores)) / (2 * Z), left_out=left_out),
        accuracy=round(100 * right / len(labels), 2),
        accuracy_interval=wilson(right, len(labels)),
        by_label=scores_by_label(names, counts),
    )


def wilson(hits: float, trials: float, on_hits: float = 0.0, on_others: float = 0.0) -> Interval:
    """For a share (Wilson 1927). The hits and the other trials may have noise of these variances on them."""
    # The ends are the shares from which the hits lie Z standard errors away, and so a quadratic's roots.
    square = trials**2 + Z**2 * (trials - on_hits - on_others)
    linear, constant = hits * trials + Z**2 * (trials / 2 - on_hits), hits**2 - Z**2 * on_hits
    if square <= 0:
        return 0.0, 100.0
    half = math.sqrt(max(linear**2 - square * constant, 0))
    low, high = (round(min(max(0.0, 100 * end / square), 100.0), 2) for end in (linear - half, linear + half))
    return low, high


def scores_by_label(
    labels: Sequence[str], counts: np.ndarray, variances: np.ndarray | None = None
) -> dict[str, LabelScores]:
    """From a tally, and the `variances` [3, labels] of any noise on its hits, misses and false alarms."""
    variances, found = 0 * counts if variances is None else variances, {}
    for label, (true, said, hits), (on_hits, on_misses, on_alarms) in zip(
        labels, counts.T.tolist(), variances.T.tolist(), strict=True
    ):
        precision, recall, share = (
            hits / trials if trials >= max(2 * math.sqrt(on_hits + noise), 0.5) else None
            for trials, noise in (
                (said, on_alarms),
                (true, on_misses),
                (true + said - hits, on_alarms + on_misses),
            )
        )
        # F1 is a function of the share of hits among the examples that have or get the label.
        ends = wilson(hits, true + said - hits, on_hits, on_misses + on_alarms)
        low, high = (round(200 * end / (100 + end), 2) for end in ends)
        found[label] = LabelScores(
            precision and round(100 * precision, 2),
            recall and round(100 * recall, 2),
            share and round(200 * share / (1 + share), 2),
            round(true),
            round(said),
            wilson(hits, said, on_hits, on_alarms),
            wilson(hits, true, on_hits, on_misses),
            (low, high),
        )
    return found


def macro_interval(counts: np.ndarray, doubt: float = 0.0, *, left_out: bool = False) -> Interval:
    """From a tally, by the delta method. `doubt` is any further standard error.

    With few examples of each label, macro F1 tends to come out too low. So the interval reaches around a
    steadied figure too. It is wider for a tally from cross-validation, in which examples were `left_out`.
    """
    true, said, hits = counts[:, counts.any(axis=0)].astype(float)
    if not len(hits):
        return 0.0, 100.0
    mentions, f1 = true + said + _STEADYING, macro_f1_of(counts)
    steadied = (2 * hits + _STEADYING * (2 * hits.sum() + 1) / (true.sum() + said.sum() + 2)) / mentions
    # A wrong answer counts against two labels at once, and so adds twice as much to the variance.
    # Half of one is added, so that a label which was right in its few examples is still in doubt.
    of_hits, of_misses = hits + _STEADYING / 2 * steadied, 2 * mentions * (1 - steadied) + 1
    variance = (of_hits * (2 - 2 * steadied) ** 2 + of_misses * steadied**2) / mentions**2
    error, middles = 100 * math.sqrt(variance.sum()) / len(hits), (f1, 100 * float(steadied.mean()))
    half = Z * (math.hypot(_WIDER * error, _LEAST_DOUBT, doubt) if left_out else math.hypot(error, doubt))
    low = min(min(middles) - half, wilson(float(f1 / 100 * true.sum()), float(true.sum()))[0])
    high = max(middles) + half + left_out * _LEARNING * min(f1, 100 - f1)
    return round(max(low, 0), 2), round(min(high, 100), 2)
