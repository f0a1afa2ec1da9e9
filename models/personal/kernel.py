"""Kernel ridge regression over a person's texts, with each example's leave-one-out error in closed form.

Beyond its budget of anchors, it keeps every example but bends only around the anchors (the Nyström
approximation). Nothing here depends on a head or on labels.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

Read = Callable[[np.ndarray], np.ndarray]
"""From rows of a table of features, to those features as [rows, width]."""

_SHARPNESS = 2.0
_HALF_TRUST = 10
_JITTER = 1e-3
_LEAST = 1e-6


class Anchors(NamedTuple):
    """The texts that a new one is compared with.

    `directions` [anchors, width] are their features, less the `centre` [width], at unit length.
    """

    rows: np.ndarray
    centre: np.ndarray
    directions: np.ndarray

    @classmethod
    def at(cls, rows: np.ndarray, features: np.ndarray, centre: np.ndarray) -> "Anchors":
        return cls(rows, centre, _unit(features - centre))

    def cosines(self, features: np.ndarray) -> np.ndarray:
        """[..., width] to [..., anchors]."""
        return _unit(features - self.centre) @ self.directions.T


def similarities(cosines: np.ndarray) -> np.ndarray:
    """The kernel: 1 for an anchor's own text, and towards 0 for an unrelated one."""
    return np.exp(_SHARPNESS * (cosines - 1))


class Kernel(NamedTuple):
    """The weighted kernel matrix as `basis` [examples, parts] and `strengths` [parts], its eigenpairs.

    `to_anchors` [anchors, parts] turns a fit in that basis into coefficients of the anchors.
    """

    weights: np.ndarray
    basis: np.ndarray
    strengths: np.ndarray
    to_anchors: np.ndarray

    @classmethod
    def of(cls, cosines: np.ndarray, weights: np.ndarray) -> "Kernel":
        """From `cosines` [examples, anchors], with the anchors spread `evenly` among the examples."""
        root = np.sqrt(weights, dtype=np.float32)[:, None]
        similar, (size, count) = similarities(cosines), cosines.shape
        if count == size:
            strengths, basis = np.linalg.eigh(root * similar * root.T)
            return cls(weights, basis, np.maximum(strengths, _LEAST), root * basis)
        among_anchors = similar[evenly(size, count)] + _JITTER * np.eye(count)
        whiten = np.linalg.inv(np.linalg.cholesky(among_anchors)).T.astype(np.float32)
        design = root * similar @ whiten
        strengths, turn = np.linalg.eigh(design.T @ design)
        strengths = np.maximum(strengths, _JITTER)
        scale = np.sqrt(strengths)
        return cls(weights, design @ (turn / scale), strengths, whiten @ (turn * scale))

    def left_out_errors(self, targets: np.ndarray, ridges: np.ndarray) -> np.ndarray:
        """Each target [examples, columns], less the fit to all the others: [ridges, examples, columns]."""
        root = np.sqrt(self.weights, dtype=np.float32)[:, None]
        kept = self.strengths / (self.strengths + ridges[:, None])
        fitted = self.basis @ (kept[:, :, None] * (self.basis.T @ (root * targets)))
        leverage = kept @ np.square(self.basis).T
        return (targets - fitted / root) / (1 - leverage)[:, :, None]

    def coefficients(self, targets: np.ndarray, ridges: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """[anchors, columns] of a blend of fits, in which each ridge has its share."""
        root = np.sqrt(self.weights, dtype=np.float32)[:, None]
        gains = shares @ (1 / (self.strengths + ridges[:, None]))
        return self.to_anchors @ (gains[:, None] * (self.basis.T @ (root * targets)))


def cautious_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A weighted mean of the rows, shrunk towards zero when they are few."""
    return weights @ values / (weights.sum() + _HALF_TRUST)


def evenly(size: int, most: int) -> np.ndarray:
    """At most so many places, ending with the newest. Files are often sorted, so the newest alone mislead."""
    count = min(size, most)
    return np.arange(1, count + 1) * size // max(count, 1) - 1


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.sqrt(np.einsum("...i,...i", vectors, vectors))[..., None] + _LEAST)
