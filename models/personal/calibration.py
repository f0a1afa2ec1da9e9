"""Calibration: the head's errors that a few numbers mend, so that a correction is not spent on them."""

from typing import NamedTuple

import numpy as np

from ..metrics import softmax
from .offsets import gentle_offsets

_FLATTERY = 0.15
"""Training on a text explains a head that is right this much more often than it expects, and no more."""

_STEP, _SHARPEST = 1.25, 30


class Calibration(NamedTuple):
    """Logits are multiplied by `sharpness`, and then `offsets` [labels] are added."""

    sharpness: float
    offsets: np.ndarray

    @classmethod
    def of(cls, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> "Calibration":
        """A head under heavy decay is right but timid, and a small correction would overturn it."""
        total, sharpness = float(weights.sum()), 1.0
        right = float(weights @ (logits.argmax(axis=1) == labels)) / total
        goal = right - _FLATTERY - (max(right * (1 - right), 0) / total) ** 0.5
        while sharpness < _SHARPEST and weights @ softmax(sharpness * logits).max(axis=1) < goal * total:
            sharpness *= _STEP
        return cls(sharpness, gentle_offsets(sharpness * logits, labels, weights))

    def probabilities(self, logits: np.ndarray, share: np.ndarray | float = 1.0) -> np.ndarray:
        """With this `share` of the offsets."""
        return softmax(self.sharpness * logits + share * self.offsets)
