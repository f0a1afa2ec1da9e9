"""Scores from a fleet's counts, which may have noise on them."""

import math

import numpy as np

from ..metrics import macro_f1_of
from .intervals import Interval, Z, macro_interval, scores_by_label, wilson

_HALF_TRUSTED = 4.0
"""A label's own F1 counts for half if it is mentioned so many times the noise on its mentions."""

_UNLIKE_ACCURACY = 0.04
"""About how far macro F1 lies from accuracy, where labels are equally common."""

_RARITY = 0.4
"""A rare label usually does worse than all together, by this power of its share over an even one."""


def noised_macro_f1(
    counts: np.ndarray, variances: np.ndarray, right: float, examples: float, spread: float, texts: np.ndarray
) -> tuple[float, Interval]:
    """From a tally, and the `variances` [3, labels] of its hits, misses and false alarms.

    A label whose counts are lost in their noise is judged by how many `texts` the fleet has of it, and by how
    many of all `examples` are `right`. Both of those have noise of this `spread`.
    """
    true, said, hits = counts
    noise = np.sqrt(np.array([4, 1, 1]) @ variances)
    if not spread:
        is_met = counts.any(axis=0)
        rounding = 100 * np.linalg.norm(noise / np.maximum(true + said, 1) / 4) / max(is_met.sum(), 1)
        return macro_f1_of(counts), macro_interval(counts, float(rounding))
    mentions, right = np.maximum(true + said, 1e-9), float(np.clip(right, 0, examples))
    trust, accuracy = mentions**2 / (mentions**2 + (_HALF_TRUSTED * noise) ** 2), right / examples
    texts = texts if texts.any() else true + noise
    usual = accuracy * np.minimum(texts / texts.mean(), 1) ** _RARITY
    # As elsewhere, a label that no text has is left out.
    weights = np.maximum(trust, texts > min(2 * _HALF_TRUSTED * spread, texts.mean() / 4))
    weights /= weights.sum()
    f1 = 100 * float(weights @ (trust * (2 * hits / mentions).clip(0, 1) + (1 - trust) * usual))
    by_label = scores_by_label(list(map(str, range(len(hits)))), counts, variances).values()
    own = np.array([_deviation(each.f1_interval) for each in by_label])
    guessed = np.hypot(
        _deviation(wilson(right, examples, spread**2, spread**2)),
        100 * (_UNLIKE_ACCURACY + (accuracy - usual) / 2),
    )
    # Both come from the same examples, so their errors add up.
    half = Z * float(math.sqrt(2) * np.linalg.norm(weights * trust * own) + weights @ ((1 - trust) * guessed))
    return f1, (round(max(f1 - half, 0), 2), round(min(f1 + half, 100), 2))


def _deviation(interval: Interval) -> float:
    return (interval[1] - interval[0]) / (2 * Z)
