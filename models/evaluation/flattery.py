"""What a shared head would say of a text, had it never trained on it.

Training on a text moves the head towards that text's own labels. In the logits, that is about a step of one
length along the text's residual. The length falls as the fleet grows, and the texts that the head has not
trained on tell how far off that rule is here.
"""

import numpy as np

from ..metrics import are_right
from ..objectives.choices import UNKNOWN, Objective

_LENGTH, _FALL = 1.3, 0.26
"""The step's length in a fleet of 100 examples, and the power of their number by which it falls."""

_HALF_LEARNED = 2.0
"""Under noise, a head takes half of that step for a label that has so many texts."""

_DEVIATIONS = np.linspace(-3, 3, 25)
_DOUBT = 0.5
"""The deviation of the rule's error, on a log scale."""

QUANTILES = (0.05, 0.5, 0.95)


def flattery(
    objective: Objective,
    logits: np.ndarray,
    labels: np.ndarray,
    is_trained: np.ndarray,
    fleet: int,
    *,
    is_noised: bool,
) -> list[np.ndarray]:
    """What training has added to the `logits` in a fleet of so many examples, at each of the `QUANTILES`."""
    is_made = (labels != UNKNOWN).reshape(len(labels), -1)
    is_shared = is_made.any(axis=1) & (labels.reshape(len(labels), -1) < max(logits.shape[1], 2)).all(axis=1)
    residuals = (objective.has(labels, logits.shape[1]) - objective.probabilities(logits)) * is_made
    steps = residuals / (np.linalg.norm(residuals, axis=1, keepdims=True) + 1e-12) * is_trained[:, None]
    usual = _LENGTH * (max(fleet, 50) / 100) ** -_FALL * objective.reach
    usual /= 1 + is_noised * (_HALF_LEARNED * logits.shape[1] / fleet) ** 2
    lengths, unseen = usual * np.exp(_DOUBT * _DEVIATIONS), are_right(logits, labels)[~is_trained & is_shared]
    rights = [are_right(logits - length * steps, labels)[is_trained].sum() for length in lengths]
    shares = (np.array(rights) + 1) / (is_trained.sum() + 2)
    # Both accuracies are of samples, so many unseen texts count for no more than the others do.
    worth = is_trained.mean()
    odds = worth * (unseen.sum() * np.log(shares) + (~unseen).sum() * np.log(1 - shares)) - _DEVIATIONS**2 / 2
    below = np.cumsum(np.exp(odds - odds.max()))
    return [lengths[np.searchsorted(below, each * below[-1])] * steps for each in QUANTILES]
