"""A correction that takes the owner at their word on nearby texts, however few the labels."""

from typing import NamedTuple

import numpy as np

from .correction import moved
from .kernel import Anchors, Kernel, similarities
from .reach import Reach

LEAST_TO_JUDGE = 8

_REACH = Reach(neighbours=1, level=0.55)
_RIDGES = np.array([0.1, 1], np.float32)
_DOUBT = 1.0
"""A ridge is passed over when it hurts by this many standard errors."""


class Feedback(NamedTuple):
    """`coefficients` are [labels, anchors]."""

    anchors: Anchors
    coefficients: np.ndarray

    def apply(self, probabilities: np.ndarray, cosines: np.ndarray) -> np.ndarray:
        """New `probabilities` for texts with these cosines to the anchors."""
        share = _REACH.shares(cosines)
        if cosines.ndim == 1 and not share:
            return probabilities
        odds = moved(probabilities, share * (similarities(cosines) @ self.coefficients.T))
        return odds / odds.sum(axis=-1, keepdims=True)


def fit_feedback(
    anchors: Anchors, weights: np.ndarray, shared: np.ndarray, probabilities: np.ndarray, labels: np.ndarray
) -> Feedback | None:
    """It weakens, and then goes, if leaving each label out shows that the others mislead about it.

    `shared` [anchors, labels] has the head's probabilities, and `probabilities` has the person's so far.
    """
    cosines = anchors.directions @ anchors.directions.T
    kernel, chosen = Kernel.of(cosines, weights, _RIDGES), labels == np.arange(shared.shape[1])[:, None]
    residuals = (chosen - probabilities.T).astype(np.float32)
    # Similar texts get only part of a correction, so it aims further, by as much as the head's error.
    targets = (residuals + chosen - shared.T).astype(np.float32)
    usable = np.ones(len(_RIDGES), bool)
    if len(labels) >= LEAST_TO_JUDGE:
        reached = np.ravel(_REACH.shares(cosines - np.eye(len(labels), dtype=np.float32)))
        errors = residuals - reached * (targets - kernel.left_out_errors(targets))
        gains = weights * (np.square(residuals).sum(axis=0) - np.square(errors).sum(axis=1))
        usable = gains.mean(axis=1) >= -_DOUBT * gains.std(axis=1) / np.sqrt(len(labels))
    if not usable.any():
        return None
    closest = np.eye(len(usable), dtype=np.float32)[usable.argmax()]
    return Feedback(anchors, kernel.coefficients(targets, closest))
