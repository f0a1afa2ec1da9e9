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
_ROWS_AT_ONCE = 128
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
        return cls(rows, centre, unit(features - centre))

    def cosines(self, features: np.ndarray) -> np.ndarray:
        """[..., width] to [..., anchors]."""
        return unit(features - self.centre) @ self.directions.T


def similarities(cosines: np.ndarray) -> np.ndarray:
    """The kernel: 1 for an anchor's own text, and towards 0 for an unrelated one."""
    exponents = cosines - 1
    exponents *= _SHARPNESS
    return np.exp(exponents, out=exponents)


class Kernel(NamedTuple):
    """Fits under several `ridges` at once, from the eigenpairs of the weighted kernel matrix.

    Those are `basis` [examples, parts] and `strengths` [parts]. `to_anchors` [anchors, parts] turns a fit in
    that basis into coefficients, and `leverages` [ridges, examples] are each example's pull on its own fit.
    """

    weights: np.ndarray
    ridges: np.ndarray
    basis: np.ndarray
    strengths: np.ndarray
    to_anchors: np.ndarray
    leverages: np.ndarray

    @classmethod
    def of(cls, cosines: np.ndarray, weights: np.ndarray, ridges: np.ndarray) -> "Kernel":
        """From `cosines` [examples, anchors], with the anchors spread `evenly` among the examples.

        With fewer anchors than examples, `cosines` is overwritten.
        """
        weights = weights.astype(np.float32)
        decompose = _exact if len(cosines) == cosines.shape[1] else _nystroem
        basis, strengths, to_anchors = decompose(cosines, np.sqrt(weights)[:, None])
        kept = strengths / (strengths + ridges[:, None])
        leverages = np.concatenate([kept @ np.square(basis[block]).T for block in blocks(len(basis))], axis=1)
        return cls(weights, ridges, basis, strengths, to_anchors, leverages)

    def left_out_errors(self, targets: np.ndarray) -> np.ndarray:
        """Each target [columns, examples], less the fit to all the others: [ridges, columns, examples]."""
        root, kept = np.sqrt(self.weights), self.strengths / (self.strengths + self.ridges[:, None])
        parts = (kept[:, None] * (targets * root @ self.basis)).reshape(-1, len(self.strengths))
        errors = (parts @ self.basis.T).reshape(len(kept), *targets.shape)
        errors /= -root
        errors += targets
        errors /= 1 - self.leverages[:, None]
        return errors

    def coefficients(self, targets: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """[columns, anchors] of a blend of the fits, in which each ridge has its share."""
        gains = shares @ (1 / (self.strengths + self.ridges[:, None]))
        return targets * np.sqrt(self.weights) @ self.basis * gains @ self.to_anchors.T


def _exact(cosines: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    strengths, basis = np.linalg.eigh(root * similarities(cosines) * root.T)
    return basis, np.maximum(strengths, _LEAST), root * basis


def _nystroem(table: np.ndarray, root: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The `table` of cosines is a fit's largest array, so it is turned into the basis where it lies."""
    among_anchors = similarities(table[evenly(*table.shape)])
    among_anchors[np.diag_indices_from(among_anchors)] += _JITTER
    whiten = np.linalg.inv(np.linalg.cholesky(among_anchors)).T
    del among_anchors
    for block in blocks(len(table)):
        table[block] = root[block] * similarities(table[block]) @ whiten
    strengths, turn = np.linalg.eigh(table.T @ table)
    strengths = np.maximum(strengths, _JITTER)
    turn /= np.sqrt(strengths)
    for block in blocks(len(table)):
        table[block] = table[block] @ turn
    return table, strengths, whiten @ turn * strengths


def blocks(size: int) -> list[slice]:
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, size, _ROWS_AT_ONCE)]


def cautious_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A weighted mean of the rows, shrunk towards zero when they are few."""
    return weights @ values / (weights.sum() + _HALF_TRUST)


def evenly(size: int, most: int) -> np.ndarray:
    """At most so many places, ending with the newest. Files are often sorted, so the newest alone mislead."""
    count = min(size, most)
    return np.arange(1, count + 1) * size // max(count, 1) - 1


def unit(vectors: np.ndarray) -> np.ndarray:
    squares = vectors @ vectors if vectors.ndim == 1 else np.einsum("ni,ni->n", vectors, vectors)[:, None]
    return vectors / (squares**0.5 + np.float32(_LEAST))
