"""From a person's probabilities to what they are shown."""

import numpy as np

from ..objectives.choices import residuals
from ..survey import Familiar
from .part import Personal

_PINNED = 0.99
_CLOSE = 1.5
"""Options are close when the first is less than this many times as likely as the second."""

_LIKE_OWN = 0.6
"""At this cosine to one of the owner's examples, a text is familiar whatever the fleet has seen."""

_ONE_SIDED, _FEWEST, _FEW_OTHERS = 0.75, 4, 2.5


def leading_option(personal: Personal) -> int | None:
    """The label of nearly all of a person's examples, if they have too few others to show where it ends."""
    shares = personal.shares
    if shares.ndim > 1 or len(shares) < 2 or personal.examples < _FEWEST or shares.max() < _ONE_SIDED:
        return None
    return int(shares.argmax()) if personal.examples * (1 - shares.max()) < _FEW_OTHERS else None


def is_presumed(probabilities: np.ndarray, personal: Personal, fleets: np.ndarray | None) -> bool:
    """Whether a text gets the leading option although no fleet's logits say so too."""
    leading = leading_option(personal)
    return leading == probabilities.argmax() and (fleets is None or leading != fleets.argmax())


def pinned(probabilities: np.ndarray, labels: np.ndarray | int) -> np.ndarray:
    """The options' probabilities for a text to which the owner gave these labels by feedback."""
    return probabilities + _PINNED * residuals(np.asarray(labels), probabilities)


def is_unsure(
    probabilities: np.ndarray, features: np.ndarray, personal: Personal, fleet: Familiar | None
) -> bool:
    """For a text that the owner has not labelled: whether two options are close, or it is like no example."""
    leading = _CLOSE * probabilities > probabilities.max(axis=-1, keepdims=True)
    if np.count_nonzero(leading) > leading.size // leading.shape[-1]:
        return True
    if fleet is None or fleet.has(features):
        return False
    parts, direction = (
        filter(None, (personal.learned, personal.feedback)),
        personal.metric.directions(features),
    )
    return all((own.anchors.directions @ direction).max() < _LIKE_OWN for own in parts)
