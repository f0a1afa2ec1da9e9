"""How sure a classifier must be of a text, for its answers to be right so often.

How the chance of being right rises with the confidence is fitted as a curve with a ceiling. That tells more
from few examples than counting the errors above each threshold would.
"""

from typing import NamedTuple

import numpy as np

_STEPS = 50
_SHIFTS, _SLOPES = np.linspace(-4, 4, 41), np.geomspace(0.1, 4, 17)
_SLIPS = np.array([0, 0.01, 0.03, 0.07, 0.15])
"""The share of answers that are wrong however sure the classifier is, as where labels have mistakes."""

_SHIFT_DOUBT, _SLOPE_DOUBT, _USUAL_SLIPS = 1.0, 0.6, 0.01
"""The prior is that the classifier's own odds are about right."""

_RISK, _SLACK = 0.015, 0.02
"""A precision is promised if it is expected, and there is no more than this risk of falling so far short."""

_LEAST_SHARE, _ENOUGH = 0.1, 200
"""A curve says little of its very end. So a promise covers this share of the examples, or so many."""


class Promise(NamedTuple):
    """Of all texts, a share `covered` reach this `confidence`, and their answers have this `precision`."""

    confidence: float
    covered: float
    precision: float


def confidence_of(options: np.ndarray) -> np.ndarray:
    """For each text, the log odds that the classifier itself gives to all of its choices being right."""
    chance = options.max(axis=-1).reshape(len(options), -1).prod(axis=1)
    return np.log(chance + 1e-9) - np.log(1 - chance + 1e-9)


def promises(confidences: np.ndarray, is_right: np.ndarray) -> list[Promise]:
    """From examples that the classifier was not fitted to. Each covers more than the one before."""
    groups = np.array_split(np.argsort(-confidences, kind="stable"), min(_STEPS, len(confidences)))
    sizes, rights = np.array([(len(each), is_right[each].sum()) for each in groups]).T
    levels = np.array([confidences[each].mean() for each in groups])
    shifts, slopes, slips = (each.reshape(-1, 1) for each in np.meshgrid(_SHIFTS, _SLOPES, _SLIPS))
    chances = ((1 - slips) / (1 + np.exp(-shifts - slopes * levels))).clip(1e-6, 1 - 1e-6)
    odds = np.log(chances) @ rights + np.log(1 - chances) @ (sizes - rights)
    odds -= (
        (shifts / _SHIFT_DOUBT) ** 2 / 2 + (np.log(slopes) / _SLOPE_DOUBT) ** 2 / 2 + slips / _USUAL_SLIPS
    )[:, 0]
    odds = np.exp(odds - odds.max())
    likely = odds > 1e-4
    odds, precisions = (
        odds[likely] / odds[likely].sum(),
        np.cumsum(chances[likely] * sizes, axis=1) / np.cumsum(sizes),
    )
    order = np.argsort(precisions, axis=0)
    risky = (np.cumsum(odds[order], axis=0) < _RISK).sum(axis=0)
    lowest = np.take_along_axis(precisions, order, axis=0)[risky, np.arange(len(groups))]
    kept = np.minimum(odds @ precisions, lowest + _SLACK)
    return [
        Promise(float(confidences[each].min()), covered, precision)
        for each, covered, precision in zip(
            groups, (np.cumsum(sizes) / sizes.sum()).tolist(), kept.tolist(), strict=True
        )
        if covered >= min(_LEAST_SHARE, _ENOUGH / len(confidences))
    ]


def promise_for(precision: float, known: list[Promise]) -> Promise | None:
    """The one that covers most, if any can be kept."""
    return next((each for each in reversed(known) if each.precision >= precision), None)
