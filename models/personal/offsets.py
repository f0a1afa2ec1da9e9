"""Offsets: how readily a person chooses each label. Time and memory are linear in the labels."""

import numpy as np

from ..metrics import score, softmax
from ..shard import Shard

_HALF_TRUST = 10
"""With this many examples for each free offset, they move half of the way to the cut that those suggest."""

_LEAST_TRUST = 0.15
"""Below this, the cut is not worth the time that it takes for many labels."""


def fit_offsets(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Offsets under which each label is predicted about as often as this person chooses it.

    That cut needs no held-out examples, and beats a search for the best F1 on a small validation share.
    """
    weights = np.ones(len(labels)) if weights is None else weights
    half_trust, total = _HALF_TRUST * (logits.shape[1] - 1), weights.sum()
    sweeps = 2 if total > _LEAST_TRUST * (total + half_trust) else 0
    return _offsets(logits, labels, weights, half_trust, sweeps)


def f1_with_offsets(logits: np.ndarray, shard: Shard) -> float:
    """The held-out macro F1 with offsets fitted to the rest. Beta is chosen by it, so heads depend on it."""
    held, labels = shard.held_out, shard.training.labels
    offsets = _offsets(logits[~held], labels, np.ones(len(labels)), _HALF_TRUST, sweeps=4)
    return score(logits[held] + offsets, shard.labels[held]).macro_f1


def _offsets(
    logits: np.ndarray, labels: np.ndarray, weights: np.ndarray, half_trust: int, sweeps: int
) -> np.ndarray:
    size, count = logits.shape
    if not size:
        return np.zeros(count)
    total, chosen = weights.sum(), np.bincount(labels, weights, minlength=count)
    offsets = np.log((chosen + 2) / (weights @ softmax(logits) + 2))
    is_blank = size > 1 and (logits == logits[0]).all()  # a blank head has no order to cut
    if sweeps and not is_blank:
        cut = _cut(logits, offsets, [round(each) for each in (chosen / total * size).tolist()], sweeps)
        offsets = offsets + (cut - offsets) * total / (total + half_trust)
    return offsets - offsets.mean()


def _cut(logits: np.ndarray, start: np.ndarray, wanted: list[int], sweeps: int) -> np.ndarray:
    """Move each offset in turn to the nearest value under which its label wins `wanted` of the texts."""
    cut, by_label = start.copy(), np.ascontiguousarray(logits.T)
    for _ in range(1 if len(cut) == 2 else sweeps):
        # A label's strongest rival is the best of those before it, which have moved, or of those after it.
        from_here = np.maximum.accumulate((by_label + cut[:, None])[::-1])[::-1]
        before = np.full(len(logits), -np.inf)
        for label, (own, wins) in enumerate(zip(by_label, wanted, strict=True)):
            rival = np.maximum(before, from_here[label + 1]) if label + 1 < len(cut) else before
            needed = np.sort(rival - own)
            least = needed[wins - 1] if wins else -np.inf
            most = needed[wins] if wins < len(needed) else np.inf
            cut[label] = min(max(cut[label], least), most)
            before = np.maximum(before, own + cut[label])
    return cut
