"""Training the taste basis on a batch of devices, by Federated Reconstruction.

A device fits its taste vector to one half of its examples, and takes one step on the basis with the
other half. Without that split the basis learns to memorise, not to carry over to new texts.
"""

from collections.abc import Sequence

import numpy as np

from ..protocol.seeds import generator
from ..protocol.settings import Settings
from .arrays import Array, namespace_of, to_numpy
from .arrays.fused import softmax
from .head import Head
from .shard import Shard
from .taste import RIDGE

MAX_EXAMPLES = 256
"""A device with more draws this many afresh each round."""

_FLOATS_AT_ONCE = 1_000_000


def basis_deltas(
    features: Array, head: Head, shards: Sequence[Shard], settings: Settings, round: int
) -> list[np.ndarray]:
    """Each device's step on the basis, [width, labels, rank]."""
    longest = min(MAX_EXAMPLES, max(map(len, shards), default=1))
    together = max(1, _FLOATS_AT_ONCE // (longest * max(head.width, len(head.labels) * head.rank)))
    groups = (shards[start : start + together] for start in range(0, len(shards), together))
    return [delta for group in groups for delta in _step(features, head, group, settings, round)]


def _step(features: Array, head: Head, shards: Sequence[Shard], settings: Settings, round: int) -> np.ndarray:
    xp = namespace_of(features)

    def tensor(array: np.ndarray) -> Array:
        return xp.asarray(array, device=features.device, copy=True)

    def over_examples(array: Array) -> Array:
        return xp.sum(array, axis=1, keepdims=True)

    count, size = len(head.labels), min(MAX_EXAMPLES, max(map(len, shards)))
    rows, labels = np.zeros((2, len(shards), size), np.int64)
    halves = np.zeros((2, len(shards), size, 1), np.float32)
    for device, shard in enumerate(shards):
        drawn = generator("halves", settings.seed, round, shard.device).permutation(len(shard))[:size]
        rows[device, : len(drawn)], labels[device, : len(drawn)] = shard.rows[drawn], shard.labels[drawn]
        halves[0, device, : len(drawn) // 2] = halves[1, device, len(drawn) // 2 : len(drawn)] = 1
    support, query = map(tensor, halves)

    x = xp.reshape(xp.take(features, tensor(rows.ravel()), axis=0), (*rows.shape, head.width))
    outputs = x @ tensor(head.matrix)  # [devices, examples, outputs]
    shared = softmax(outputs[..., :count] + tensor(head.tensors["bias"]), axis=2)
    projections = xp.reshape(outputs[..., count:], (*rows.shape, count, head.rank))
    residuals = xp.astype(tensor(labels[..., None] == np.arange(count)), x.dtype) - shared
    residuals -= over_examples(residuals * support) / (over_examples(support) + 1)

    design = xp.reshape(projections * support[..., None], (len(shards), size * count, head.rank))
    gram = design.mT @ design + RIDGE * xp.eye(head.rank, dtype=x.dtype, device=x.device)
    targets = xp.reshape(residuals, (len(shards), size * count, 1))
    vectors = xp.linalg.solve(gram, design.mT @ targets)  # [devices, rank, 1]
    errors = (residuals - (projections @ vectors[:, None, ...])[..., 0]) * query
    direction = x.mT @ errors * (settings.taste_learning_rate / over_examples(query))
    return to_numpy(direction[..., None] * vectors.mT[:, None, ...])
