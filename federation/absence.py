"""Keeping what absent devices taught, by answering for them from their last delta (Gu et al. 2021).

A delta holds only near the head that it was made for, so a stand-in also pulls back towards that head.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from ..models.head import Head
from ..models.survey import LabelMeans
from ..protocol.tensors import Tensors, flatten, unflatten
from .aggregation.plain import Aggregation, Update
from .relabelling import along_labels, resized

KEPT_S = 90 * 86_400
"""A device that is away for longer is taken to be gone."""

_KEPT_BYTES = 32 * 2**20
_PULL, _OBJECTION = 0.1, 0.5
_LEAST_SPREAD = 0.05  # means that are all but alike must not call for a long step between them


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

    def knows(self, labels: int, new_since: Mapping[int, int]) -> tuple[bool, ...]:
        """It does not know a label that was added since, or that devices have only since come to use."""
        had = len(self.tensors["bias"])
        return tuple(label < had and self.round >= new_since.get(label, 0) for label in range(labels))


def updates_of(
    absent: Sequence[StandIn], head: Head, new_since: Mapping[int, int], means: LabelMeans | None
) -> list[Update]:
    """What the absent devices would about send for this head."""
    objections, updates = cache(partial(_objection, head, means)), []
    for each in absent:
        known = each.knows(len(head.labels), new_since)
        delta = {
            name: along_labels(np.array(known), value) * (value - _PULL * head.tensors[name])
            + objections(known).get(name, 0)
            for name, value in resized(each.tensors, len(head.labels)).items()
        }
        updates.append(Update(each.device, each.examples, delta))
    return updates


def _objection(head: Head, means: LabelMeans | None, known: Sequence[bool]) -> Tensors:
    """A step that keeps a new label off the texts of the old: at their means, it may be runner-up at most.

    Whoever teaches it may hold no such texts, and then nothing else would.
    """
    if means is None or all(known) or sum(known) < 2:
        return {}
    is_old = np.array(known)
    typical = means.means[is_old & (means.shares > 0)]
    logits = head.logits(typical)
    excess = np.maximum(logits - np.sort(logits[:, is_old])[:, -2:-1], 0) * ~is_old
    design = np.c_[typical, np.ones(len(typical))]
    step, *_ = np.linalg.lstsq(design, -_OBJECTION * excess, rcond=_LEAST_SPREAD)
    return {"weight": step[:-1], "bias": step[-1]}


def most_kept(head: Head) -> int:
    """The stand-ins of so many devices are kept, the latest first. In a larger fleet few are missed."""
    return min(_KEPT_BYTES // len(head.data), 1000)


def content_with(head: Head) -> Tensors:
    """A stand-in's tensors for a device that asks only for this head, as when the operator has chosen it."""
    return {name: _PULL * value for name, value in head.tensors.items()}
