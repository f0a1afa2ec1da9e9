"""Scores from a fleet's counts, which may have noise on them."""

import math

import numpy as np

from ..metrics import macro_f1_of
from .intervals import Interval, Z, macro_interval, scores_by_label, wilson

_HALF_TRUSTED = 4.0
"""A label's own F1 counts for half if it is mentioned so many times the noise on its mentions."""

_UNLIKE_ACCURACY = 4.0
"""About how many points lie between macro F1 and accuracy."""


def noised_macro_f1(
    counts: np.ndarray, variances: np.ndarray, right: float, examples: float, spread: float
) -> tuple[float, Interval]:
    """From a tally, and the `variances` [3, labels] of its hits, misses and false alarms.

    A label whose counts are lost in their noise is taken to do as well as all `examples` do together, of
    which so many are `right`. Both of those have noise of this `spread`.
    """
    true, said, hits = counts
    noise = np.sqrt(np.array([4, 1, 1]) @ variances)
    if not spread:
        is_met = counts.any(axis=0)
        rounding = 100 * np.linalg.norm(noise / np.maximum(true + said, 1) / 4) / max(is_met.sum(), 1)
        return macro_f1_of(counts), macro_interval(counts, float(rounding))
    mentions, right = np.maximum(true + said, 1e-9), float(np.clip(right, 0, examples))
    trust = mentions**2 / (mentions**2 + (_HALF_TRUSTED * noise) ** 2)
    f1 = 100 * float(np.mean(trust * (2 * hits / mentions).clip(0, 1) + (1 - trust) * right / examples))
    by_label = scores_by_label(list(map(str, range(len(hits)))), counts, variances).values()
    own = np.array([_deviation(each.f1_interval) for each in by_label])
    together = math.hypot(_deviation(wilson(right, examples, spread**2, spread**2)), _UNLIKE_ACCURACY)
    # Both come from the same examples, so their errors add up.
    half = Z * (
        math.sqrt(2) * float(np.linalg.norm(trust * own)) / len(own) + float(1 - trust.mean()) * together
    )
    return f1, (round(max(f1 - half, 0), 2), round(min(f1 + half, 100), 2))


def _deviation(interval: Interval) -> float:
    return (interval[1] - interval[0]) / (2 * Z)
