"""Calibration: how sure to be, and how readily a person chooses each label. It is linear in the labels."""

import numpy as np

from ..arrays.fused import softmax
from ..metrics import score
from ..objectives.choices import UNKNOWN, UNSAID
from ..shard import Shard

_SHARPNESSES = 1.25 ** np.arange(-3, 8)
_SLIPS = 1e-3
"""The least probability that a label is scored with, so that one slip of the hand flattens nothing."""

_HALF_TRUST = 10
"""With this many examples for each free offset, they move half of the way to the cut that those suggest."""

_LEAST_TRUST = 0.15
"""Below this, the cut is not worth the time that it takes for many labels."""

_STEADYING, _READINESS_STEPS = 10, 3
"""A step of the readiness is taken as if each option had this many more examples that the head gets right."""

_HARDLY = 0.02
"""A label with under this much of an even share is not in use."""


def shares_in_use(labels: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """How often a person chooses each of so many options, with none for those that they hardly do."""
    counts = np.tensordot(weights, labels[..., None] == np.arange(count), 1)
    counts = counts * (counts > _HARDLY * counts.mean(axis=-1, keepdims=True))
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-30)


def variety_of(shares: np.ndarray) -> float:
    """From 0 for a person who uses one label, to 1 for one who uses two evenly, or more."""
    return min(2 * float(np.sum(shares * (1 - shares))), 1)


def fit_sharpness(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The factor on the options' logits that makes the labels likeliest. With few it stays near to 1."""
    made = np.nonzero(labels != UNKNOWN)
    by_option = np.ascontiguousarray(logits[made].T, np.float32)
    own, weights = (labels[made], np.arange(len(made[0]))), weights[made[0]]
    losses = [
        -weights @ np.log(softmax(factor * by_option, 0)[own] + _SLIPS) for factor in _SHARPNESSES.tolist()
    ]
    return float(_SHARPNESSES[np.argmin(losses + 2 * np.log(_SHARPNESSES) ** 2)])


def fit_readiness(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Offsets under which the options in use get about the probabilities that the person's `shares` say.

    Without them, a correction would spend itself on cancelling the head for someone who seldom gives a label.
    """
    offsets, is_used = np.zeros(shares.shape), shares > 0
    by_choice = ((labels != UNKNOWN).T * weights).T[..., None]
    chosen = shares * by_choice.sum(axis=0) + _STEADYING
    for _ in range(_READINESS_STEPS):
        given = softmax(np.where(is_used, logits + offsets, -1e9))
        offsets += is_used * np.log(chosen / ((by_choice * given).sum(axis=0) + _STEADYING))
    return offsets


def fit_all_offsets(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For the options of each choice, from the examples in which that choice was made.

    People choose which texts to correct, so a choice that was made for few of them says little of the rest.
    """
    offsets = np.zeros(logits.shape[1:])
    for choice in np.ndindex(labels.shape[1:]):
        made = np.flatnonzero(labels[:, *choice] != UNKNOWN), *choice
        count = len(made[0])
        fairness = count / (count + UNSAID * (len(labels) - count))
        offsets[choice] = fairness * fit_offsets(logits[made], labels[made], weights[made[0]])
    return offsets


def fit_offsets(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Offsets under which each label in use is predicted about as often as this person chooses it.

    That cut needs no held-out examples, and beats a search for the best F1 on a small validation share. It is
    the one nearest to no offsets. Other labels get none: the person may just not have met such texts.
    """
    weights, offsets = np.ones(len(labels)) if weights is None else weights, np.zeros(logits.shape[1])
    used, total = np.flatnonzero(shares_in_use(labels, weights, len(offsets))), float(weights.sum())
    if len(used) < 2:
        return offsets
    trust = total / (total + _HALF_TRUST * (len(used) - 1.5))
    if trust > _LEAST_TRUST and _has_order(logits):
        wanted = [_tolerated(wins, len(labels)) for wins in _wanted(labels, weights, len(offsets))]
        cut = _cut(logits[:, used], offsets[used], [wanted[label] for label in used], sweeps=2)
        offsets[used] = trust * (cut - cut.mean())
    return offsets


def gentle_offsets(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """One cautious step towards probabilities that add up to how often each label is chosen."""
    chosen = np.bincount(labels, weights, minlength=logits.shape[1])
    return np.log((chosen + 2) / (weights @ softmax(logits) + 2))


def f1_with_offsets(logits: np.ndarray, shard: Shard) -> float:
    """The held-out macro F1 with offsets fitted to the rest. Beta is chosen by it, so heads depend on it."""
    held, labels = shard.held_out, shard.training.labels
    rest, weights = logits[~held], np.ones(len(labels))
    offsets = gentle_offsets(rest, labels, weights)
    if _has_order(rest):
        wanted = [(wins, wins) for wins in _wanted(labels, weights, len(offsets))]
        cut = _cut(rest, offsets, wanted, sweeps=4)
        offsets = offsets + (cut - offsets) * len(labels) / (len(labels) + _HALF_TRUST)
    return score(logits[held] + (offsets - offsets.mean()), shard.labels[held]).macro_f1


def _has_order(logits: np.ndarray) -> bool:
    """A blank head gives every text the same logits, so there is nothing to cut."""
    return len(logits) == 1 or bool((logits != logits[:1]).any())


def _wanted(labels: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
    shares = np.bincount(labels, weights, minlength=count) / weights.sum()
    return [round(each) for each in (shares * len(labels)).tolist()]


def _tolerated(wins: int, size: int) -> tuple[int, int]:
    """A rare label may win half a standard deviation too often, or one false alarm would cost it recall."""
    slack = round((wins * (size - wins) / size) ** 0.5 / 2)
    return (wins, wins + slack) if 2 * wins < size else (wins - slack, wins)


def _cut(logits: np.ndarray, start: np.ndarray, wanted: list[tuple[int, int]], sweeps: int) -> np.ndarray:
    """Move each offset in turn to the nearest value under which its label wins as often as `wanted`."""
    cut, by_label = start.copy(), np.ascontiguousarray(logits.T)
    for _ in range(1 if len(cut) == 2 else sweeps):
        # A label's strongest rival is the best of those before it, which have moved, or of those after it.
        from_here = np.maximum.accumulate((by_label + cut[:, None])[::-1])[::-1]
        before = np.full(len(logits), -np.inf)
        for label, (own, (fewest, most)) in enumerate(zip(by_label, wanted, strict=True)):
            rival = np.maximum(before, from_here[label + 1]) if label + 1 < len(cut) else before
            needed = np.sort(rival - own)
            lowest = needed[fewest - 1] if fewest else -np.inf
            highest = needed[most] if most < len(needed) else np.inf
            cut[label] = min(max(cut[label], lowest), highest)
            before = np.maximum(before, own + cut[label])
    return cut
