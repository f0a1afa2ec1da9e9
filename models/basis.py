"""Training the taste basis on a batch of devices, by Federated Reconstruction.

A device fits its taste vector to one half of its examples, and takes one step on the basis with the
other half. Without that split the basis learns to memorise, not to carry over to new texts.
"""

from collections.abc import Sequence

import numpy as np
import torch

from ..protocol.seeds import generator
from ..protocol.settings import Settings
from .head import Head
from .shard import Shard
from .taste import RIDGE

MAX_EXAMPLES = 256
"""A device with more draws this many afresh each round."""

_FLOATS_AT_ONCE = 1_000_000


def basis_deltas(
    features: torch.Tensor, head: Head, shards: Sequence[Shard], settings: Settings, round: int
) -> list[np.ndarray]:
    """Each device's step on the basis, [width, labels, rank]."""
    longest = min(MAX_EXAMPLES, max(map(len, shards), default=1))
    together = max(1, _FLOATS_AT_ONCE // (longest * max(head.width, len(head.labels) * head.rank)))
    groups = (shards[start : start + together] for start in range(0, len(shards), together))
    return [delta for group in groups for delta in _step(features, head, group, settings, round)]


def _step(
    features: torch.Tensor, head: Head, shards: Sequence[Shard], settings: Settings, round: int
) -> np.ndarray:
    def tensor(array: np.ndarray) -> torch.Tensor:
        return torch.tensor(array, device=features.device)

    count, size = len(head.labels), min(MAX_EXAMPLES, max(map(len, shards)))
    rows, labels = np.zeros((2, len(shards), size), np.int64)
    halves = np.zeros((2, len(shards), size, 1), np.float32)
    for device, shard in enumerate(shards):
        drawn = generator("halves", settings.seed, round, shard.device).permutation(len(shard))[:size]
        rows[device, : len(drawn)], labels[device, : len(drawn)] = shard.rows[drawn], shard.labels[drawn]
        halves[0, device, : len(drawn) // 2] = halves[1, device, len(drawn) // 2 : len(drawn)] = 1
    support, query = tensor(halves)

    x = features[tensor(rows)]  # [devices, examples, width]
    outputs = x @ tensor(head.matrix)
    shared = (outputs[..., :count] + tensor(head.tensors["bias"])).softmax(dim=2)
    projections = outputs[..., count:].unflatten(2, (count, head.rank))
    residuals = torch.nn.functional.one_hot(tensor(labels), count) - shared
    residuals -= (residuals * support).sum(dim=1, keepdim=True) / (support.sum(dim=1, keepdim=True) + 1)

    design = (projections * support[..., None]).flatten(1, 2)
    gram = design.mT @ design + RIDGE * torch.eye(head.rank, device=x.device)
    vectors = torch.linalg.solve(gram, design.mT @ residuals.flatten(1)[..., None])  # [devices, rank, 1]
    errors = (residuals - (projections @ vectors[:, None]).squeeze(3)) * query
    direction = x.mT @ errors * (settings.taste_learning_rate / query.sum(dim=1, keepdim=True))
    return (direction[..., None] * vectors.mT[:, None]).cpu().numpy()
