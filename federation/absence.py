"""Keeping what absent devices taught, by answering for them from their last delta (Gu et al. 2021).

A delta holds only near the head that it was made for, so a stand-in also pulls back towards that head.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..models.head import Head
from ..protocol.tensors import Tensors, flatten, unflatten
from .aggregation.plain import Aggregation, Update
from .relabelling import along_labels, resized

KEPT_S = 90 * 86_400
"""A device that is away for longer is taken to be gone."""

_KEPT_BYTES = 32 * 2**20
_PULL = 0.1


@dataclass(frozen=True, eq=False)
class StandIn:
    """`tensors` are a device's clipped delta of `round`, plus the pull's share of the head it was for."""

    device: str
    examples: int
    round: int
    tensors: Tensors

    @classmethod
    def of(cls, update: Update, aggregation: Aggregation, head: Head, round: int) -> "StandIn":
        vector = aggregation.clipped(update) + _PULL * flatten(head.tensors)
        return cls(update.device, update.examples, round, unflatten(vector.astype(np.float32), head.tensors))

    def update(self, head: Head, new_since: Mapping[int, int]) -> Update:
        """It has no say in a label that was added since, or that devices have only since come to use."""
        known = len(self.tensors["bias"])
        say = np.array(
            [label < known and self.round >= new_since.get(label, 0) for label in range(len(head.labels))]
        )
        delta = {
            name: along_labels(say, value) * (value - _PULL * head.tensors[name])
            for name, value in resized(self.tensors, len(head.labels)).items()
        }
        return Update(self.device, self.examples, delta)


def most_kept(head: Head) -> int:
    """The stand-ins of so many devices are kept, the latest first. In a larger fleet few are missed."""
    return min(_KEPT_BYTES // len(head.data), 1000)


def content_with(head: Head) -> Tensors:
    """A stand-in's tensors for a device that asks only for this head, as when the operator has chosen it."""
    return {name: _PULL * value for name, value in head.tensors.items()}
