"""From a person's probabilities to what they are shown."""

import numpy as np

from ..survey import LabelMeans
from .part import Personal

_PINNED = 0.99
_CLOSE = 1.5
"""Labels are close when the first is less than this many times as likely as the second."""

_LIKE_OWN = 0.6
"""At this cosine to one of the owner's examples, a text is familiar whatever the fleet has seen."""


def pinned(probabilities: np.ndarray, label: int) -> np.ndarray:
    """The probabilities of a text to which the owner gave this label by feedback."""
    return (1 - _PINNED) * probabilities + _PINNED * (np.arange(len(probabilities)) == label)


def is_unsure(
    probabilities: np.ndarray, features: np.ndarray, personal: Personal, fleet: LabelMeans | None
) -> np.ndarray:
    """For one text or many that the owner has not labelled, with `probabilities` [..., labels]."""
    if probabilities.ndim == 1:  # for one text, NumPy's calls cost more than the arithmetic
        return np.asarray(_is_one_unsure(probabilities, features, personal, fleet))
    top = np.partition(probabilities, -2, axis=-1)
    close = top[..., -1] < _CLOSE * top[..., -2]
    if fleet is None or close.all():
        return close
    familiar = fleet.is_familiar(features)
    for own in filter(None, (personal.learned, personal.feedback)):
        if not familiar.all():
            familiar = familiar | (own.anchors.cosines(features).max(axis=-1) >= _LIKE_OWN)
    return close | ~familiar


def _is_one_unsure(
    probabilities: np.ndarray, features: np.ndarray, personal: Personal, fleet: LabelMeans | None
) -> bool:
    if np.count_nonzero(_CLOSE * probabilities > probabilities[probabilities.argmax()]) > 1:
        return True
    if fleet is None or fleet.is_familiar(features):
        return False
    parts = filter(None, (personal.learned, personal.feedback))
    return all(own.anchors.cosines(features).max() < _LIKE_OWN for own in parts)
