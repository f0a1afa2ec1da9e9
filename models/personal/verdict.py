"""From a person's probabilities to what they are shown."""

import numpy as np

from ..head import Head
from .part import Personal

_PINNED = 0.99
_CLOSE = 1.5
"""Labels are close when the first is less than this many times as likely as the second."""


def pinned(chances: np.ndarray, label: int) -> np.ndarray:
    """The probabilities of a text to which the owner gave this label by feedback."""
    return (1 - _PINNED) * chances + _PINNED * (np.arange(len(chances)) == label)


def is_unsure(chances: np.ndarray, features: np.ndarray, head: Head, personal: Personal) -> np.ndarray:
    """For one text or many that the owner has not labelled, with `chances` [..., labels]."""
    top = np.partition(chances, -2, axis=-1)
    return top[..., -1] < _CLOSE * top[..., -2]
