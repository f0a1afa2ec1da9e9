"""A person's taste vector: a ridge fit to what the shared head gets wrong about them.

The basis turns a text into `projections` [labels, rank], and a person's probabilities differ from the
shared ones by about `projections @ vector`. Only the basis is shared (Federated Reconstruction, Singhal
et al. 2021).
"""

from typing import NamedTuple

import numpy as np

RIDGE = 1.0

_LEAST_TO_JUDGE = 8
_MOST_TO_JUDGE = 500
_DOUBT = 2.0
"""A vector is dropped when it hurts by this many standard errors."""


class Taste(NamedTuple):
    """`vector` [rank], and its `uncertainty` [rank, rank] as a covariance."""

    vector: np.ndarray
    uncertainty: np.ndarray


def fit_taste(projections: np.ndarray, residuals: np.ndarray, weights: np.ndarray) -> Taste:
    """From `projections` [examples, labels, rank], and `residuals` [examples, labels] of the shared head."""
    root = np.sqrt(weights)[:, None]
    # How easily a person laughs is the offsets' business, so it is taken out first.
    targets = (residuals - weights @ residuals / (weights.sum() + 1)) * root
    design = projections * root[:, :, None]
    flat = design.reshape(-1, design.shape[2])
    uncertainty = np.linalg.inv(flat.T @ flat + RIDGE * np.eye(design.shape[2]))
    vector = uncertainty @ (flat.T @ targets.ravel())
    recent = slice(-_MOST_TO_JUDGE, None)
    if len(weights) >= _LEAST_TO_JUDGE and _hurts(design[recent], targets[recent], vector, uncertainty):
        vector = np.zeros_like(vector)
    return Taste(vector, uncertainty)


def _hurts(design: np.ndarray, targets: np.ndarray, vector: np.ndarray, uncertainty: np.ndarray) -> bool:
    """Validate by leaving each example out in turn, which ridge allows in closed form.

    A device with twenty labels holds out two, and those could tell nothing.
    """
    gains = (targets**2).sum(axis=1) - (left_out_errors(design, targets, vector, uncertainty) ** 2).sum(
        axis=1
    )
    return bool(gains.mean() < -_DOUBT * gains.std() / np.sqrt(len(gains)))


def left_out_errors(
    design: np.ndarray, targets: np.ndarray, vector: np.ndarray, uncertainty: np.ndarray
) -> np.ndarray:
    """Each example's error under the vector that all the others give."""
    errors = (targets - design @ vector)[:, :, None]
    pulled = uncertainty @ design.transpose(0, 2, 1)  # [examples, rank, labels]
    # Woodbury's identity keeps the systems at rank by rank, however many labels there are.
    shift = np.linalg.solve(np.eye(len(vector)) - pulled @ design, pulled @ errors)
    return (errors + design @ shift)[:, :, 0]
