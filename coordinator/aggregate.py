"""Many deltas into one: clipping, then a mean or a robust middle."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ..protocol.settings import Settings
from ..protocol.tensors import Tensors


@dataclass(frozen=True, eq=False)
class Update:
    """One device's checked contribution to a round."""

    device: str
    examples: int
    delta: Tensors


def flatten(tensors: Tensors) -> np.ndarray:
    return np.concatenate([tensors[name].ravel() for name in sorted(tensors)])


def unflatten(vector: np.ndarray, like: Tensors) -> dict[str, np.ndarray]:
    names = sorted(like)
    parts = np.split(vector, np.cumsum([like[name].size for name in names])[:-1])
    return {name: part.reshape(like[name].shape) for name, part in zip(names, parts, strict=True)}


def clipped(delta: Tensors, clip_norm: float) -> np.ndarray:
    """A delta as one vector, no longer than `clip_norm`."""
    vector = flatten(delta).astype(np.float64)
    norm = np.sqrt(vector @ vector)
    return vector * (clip_norm / norm) if norm > clip_norm > 0 else vector


def aggregate(updates: Sequence[Update], settings: Settings) -> np.ndarray:
    """The cohort's one delta, as a vector. The robust aggregators are from Yin et al. 2018."""
    vectors = (clipped(update.delta, settings.clip_norm) for update in updates)
    if settings.aggregator == "mean":
        by_count = settings.weighting == "examples"
        weights = [min(update.examples, settings.max_examples) if by_count else 1 for update in updates]
        return np.asarray(sum(w * vector for w, vector in zip(weights, vectors, strict=True))) / sum(weights)
    ranked = np.sort([vector.astype(np.float32) for vector in vectors], axis=0)
    middle = (len(updates) - 1) // 2
    dropped = middle if settings.aggregator == "median" else int(np.ceil(settings.trim * len(updates) - 1e-9))
    dropped = min(dropped, middle)
    return ranked[dropped : len(updates) - dropped].mean(axis=0, dtype=np.float64)
