"""A correction: kernel ridge regression from a person's texts to what is missing from their probabilities.

It acts on probabilities, not logits, so that it can overturn a head however sure that is.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .anchors import Anchors, Metric, Source, blocks, evenly
from .words import WordIndex, Words

_WORD_SHARES, _RIDGES = np.array([0.03, 0.7]), np.array([0.03, 0.25, 1.5, 10, 100])
_TRIED = 256
"""The ridge and the words' share are chosen on so many of the examples."""

_CLEARLY = 0.98
"""Another metric must bring the squared errors under this share of the first one's."""

_TRUSTING, _NOISY = 1.8, 10
"""A ridge's prior odds go by a power of it. Trust lowers that by so much, and so much squared error that no
fit explains raises it by one."""

_CONSTANT, _ALIKE = 0.5, 0.1
"""The constant term's variance, over the ridge. It reaches every text, so examples that are alike must not
set it, and at this mean cosine between them it is halved."""

_JITTER = 1e-3
_ROUNDING = 0.2
_LEAST_LOSS = 1e-3


class Kernel(NamedTuple):
    """It is 1 between a text and itself, and 0 between unrelated ones. The sharper, the sooner it falls."""

    sharpness: float
    word_share: float

    def of(self, cosines: np.ndarray, word_cosines: np.ndarray | float) -> np.ndarray:
        values = np.expm1(self.sharpness * cosines)
        values *= (1 - self.word_share) / math.expm1(self.sharpness)
        values += self.word_share * word_cosines
        return values


class Prior(NamedTuple):
    """The kernel's `sharpness`. With a `trust` of 1 a close fit is expected, and with 0 a loose one.

    The shares of the `words` that are tried are multiplied by that.
    """

    sharpness: float
    trust: float
    words: float = 1.0


class Correction(NamedTuple):
    """`coefficients` are [anchors, options], and the `constant` is [options], over all choices."""

    anchors: Anchors
    kernel: Kernel
    coefficients: np.ndarray
    constant: np.ndarray

    def change(self, directions: np.ndarray, words: Words | Sequence[Words]) -> np.ndarray:
        """To the probabilities of one text, or of many."""
        similarities = self.kernel.of(*self.anchors.cosines(directions, words))
        return similarities @ self.coefficients + self.constant


class Problem(NamedTuple):
    """Examples' `rows`, their `weights`, and the `targets` [examples, options] to be fitted."""

    source: Source
    rows: np.ndarray
    weights: np.ndarray
    targets: np.ndarray


class Trial(NamedTuple):
    """How to fit, as chosen on the examples at some `places`, which are its `anchors`.

    `constant` is added to the kernel, and `inverse` is that of their kernel matrix with the ridge.
    """

    places: np.ndarray
    metric: Metric
    anchors: Anchors
    kernel: Kernel
    ridge: float
    constant: float
    inverse: np.ndarray

    def errors(self, targets: np.ndarray) -> np.ndarray:
        """The error that each of its examples would have if it were left out."""
        return solved(self.inverse, targets[self.places])[1]


def best_trial(problem: Problem, metrics: Sequence[Metric], prior: Prior, most_anchors: int) -> Trial:
    """The trial with the first of the `metrics`, unless another gives clearly smaller errors."""
    places = evenly(len(problem.rows), min(_TRIED, most_anchors))
    rows, weights, targets = problem.rows[places], problem.weights[places], problem.targets[places]
    features, words = problem.source.features(rows), problem.source.words(rows)
    by_word = WordIndex(words)
    word_cosines = np.array([by_word.cosines(each) for each in words])

    def trial_with(metric: Metric) -> Trial:
        directions = metric.directions(features)
        cosines = directions @ directions.T, word_cosines
        breadth = _CONSTANT / (1 + (max(float(cosines[0].mean()), 0) / _ALIKE) ** 3)
        kernel, ridge = _chosen(cosines, weights, targets, prior, breadth)
        inverse = inverted(kernel.of(*cosines) + breadth * ridge, ridge / weights)
        anchors = Anchors(rows, directions, by_word)
        return Trial(places, metric, anchors, kernel, ridge, breadth * ridge, inverse)

    trials = [trial_with(metric) for metric in metrics]
    losses = [weights @ np.square(trial.errors(problem.targets)).sum(axis=1) for trial in trials]
    losses[0] *= _CLEARLY
    return trials[np.argmin(losses)]


def fit_correction(problem: Problem, trial: Trial, most_anchors: int) -> tuple[Correction, np.ndarray]:
    """The correction, and the change that each example would get from all the others."""
    source, rows, weights, targets = problem
    if len(rows) == len(trial.places):
        anchors = trial.anchors
        coefficients, errors = solved(trial.inverse, targets)
    else:
        places, noise = _anchor_places(problem, most_anchors), trial.ridge / weights
        anchors = Anchors.at(rows[places], source, trial.metric)
        table = np.empty((len(rows), len(places)), np.float32)
        for block in blocks(len(rows)):
            directions = trial.metric.directions(source.features(rows[block]))
            cosines = anchors.cosines(directions, source.words(rows[block]))
            table[block] = trial.kernel.of(*cosines) + trial.constant
        if len(rows) == len(places):
            coefficients, errors = solved(inverted(table, noise), targets)
        else:
            coefficients, errors = solved_around(table, places, noise, targets)
    constant = trial.constant * coefficients.sum(axis=0)
    return Correction(anchors, trial.kernel, coefficients.astype(np.float32), constant), targets - errors


def _anchor_places(problem: Problem, most: int) -> np.ndarray:
    """Half are the examples with the most to correct, so that a rare name is not lost among many."""
    order = np.argsort(-problem.weights * np.square(problem.targets).sum(axis=1), kind="stable")
    worst, others = order[: most // 2], np.sort(order[most // 2 :])
    return np.sort(np.concatenate([worst, others[evenly(len(others), most - len(worst))]]))


def _chosen(
    cosines: tuple[np.ndarray, np.ndarray],
    weights: np.ndarray,
    targets: np.ndarray,
    prior: Prior,
    breadth: float,
) -> tuple[Kernel, float]:
    """The words' share and the ridge: means of the candidates, by how likely their left-out errors are."""
    shares, total = prior.words * _WORD_SHARES if cosines[1].any() else np.zeros(1), weights.sum()
    losses = np.empty((len(shares), len(_RIDGES)))
    for row, share in enumerate(shares.tolist()):
        among = Kernel(prior.sharpness, share).of(*cosines)
        for column, ridge in enumerate(_RIDGES.tolist()):
            _, errors = solved(inverted(among + breadth * ridge, ridge / weights), targets)
            losses[row, column] = weights @ np.square(errors).sum(axis=1) / total + _LEAST_LOSS
    power = min(losses.min() * total / _NOISY - _TRUSTING * prior.trust, 1)
    odds = (losses.min() / losses) ** (total / 2) * _RIDGES**power * (1 - shares[:, None])
    odds /= odds.sum()
    kernel = Kernel(prior.sharpness, float(odds.sum(axis=1) @ shares))
    return kernel, math.exp(odds.sum(axis=0) @ np.log(_RIDGES))


def inverted(among: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return np.linalg.inv(among + np.diag(noise))


def solved(inverse: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients for an `inverted` kernel matrix, and each example's error if it were left out."""
    coefficients = inverse @ targets
    return coefficients, coefficients / inverse.diagonal()[:, None]


def solved_around(
    table: np.ndarray, anchors: np.ndarray, noise: np.ndarray, targets: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The same from the kernel [examples, anchors], which is overwritten (the Nyström approximation)."""
    identity, root = np.eye(len(anchors)), np.sqrt(noise, dtype=np.float32)[:, None]
    whiten = np.linalg.inv(np.linalg.cholesky(table[anchors] + _JITTER * identity)).T.astype(np.float32)
    for block in blocks(len(table)):
        table[block] = table[block] @ whiten / root[block]
    inverse = np.linalg.inv(table.T @ table + identity).astype(np.float32)
    fit = inverse @ (table.T @ (targets / root).astype(np.float32))
    leverages = np.concatenate(
        [(table[block] @ inverse * table[block]).sum(axis=1) for block in blocks(len(table))]
    )
    return whiten @ fit, (targets - root * (table @ fit)) / (1 - leverages[:, None])


def moved(probabilities: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Odds in proportion to `probabilities + change`, rounded off at zero so that their order is kept."""
    change = change.reshape(probabilities.shape)
    total = probabilities + change
    return total + np.hypot(total, _ROUNDING * change) + 1e-30
