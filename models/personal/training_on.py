"""Training on from the shared head without noise, by which a fleet of one wins back what the noise cost."""

import numpy as np

from ..metrics import cross_entropy, softmax
from ..shard import MIN_VALIDATION, Shard

_STEPS, _MOMENTUM, _LONGEST_STEP = 7, 0.8, 0.3
_STEADY = 15
"""Times the labels and over the examples, this is about the longest step that does not swing."""


def trained_on(
    logits: np.ndarray, directions: np.ndarray, shard: Shard, weights: np.ndarray
) -> np.ndarray | None:
    """The change [width, labels] to the logits for a text's direction.

    The held-out examples judge the first half of the steps, and if those help, they join in the second.
    """
    held, count = shard.held_out, logits.shape[1]
    if held.sum() < MIN_VALIDATION:
        return None
    chosen, step = shard.labels[:, None] == np.arange(count), min(_LONGEST_STEP, _STEADY * count / len(shard))
    change, velocity = np.zeros((2, directions.shape[1], count), np.float32)
    for counted in (weights * ~held, weights):
        for _ in range(_STEPS):
            errors = (chosen - softmax(logits + directions @ change)) * counted[:, None]
            velocity = _MOMENTUM * velocity + directions.T @ errors.astype(np.float32)
            change += step * velocity
        before, labels = logits[held], shard.labels[held]
        if not cross_entropy(before + directions[held] @ change, labels) < cross_entropy(before, labels):
            return None
    return change
