"""Keeping what absent devices taught, by answering for them from their last delta (Gu et al. 2021).

A delta holds only near the head that it was made for, so a stand-in also pulls back towards that head, and
defends the lead that each label had there.
"""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np

from ..models.head import Head
from ..models.survey import LabelMeans
from ..protocol.tensors import Tensors, unflatten
from .answers import Update
from .relabelling import along_labels, resized

KEPT_S = 90 * 86_400
"""A device that is away for longer is taken to be gone."""

_KEPT_BYTES = 32 * 2**20
_PULL, _WEAK_PULL = 0.1, 0.03
_OBJECTION = 0.5
_LEADS = "leads"
_LEAST_SPREAD = 0.05  # means that are all but alike must not call for a long step between them


class StandIn(msgspec.Struct, frozen=True, eq=False):
    """`tensors` are a device's clipped delta of `round`, plus the pull's share of the head it was for.

    Where the run has label means, they also have `leads` [labels]: by how much each label led at its own.
    """

    device: str
    examples: int
    round: int
    tensors: Tensors

    @classmethod
    def of(cls, update: Update, clipped: np.ndarray, base: Tensors, round: int) -> "StandIn":
        """`base` is the `stand_in_tensors` of the head that the update was for."""
        delta = unflatten(clipped.astype(np.float32), update.delta)
        tensors = {name: value + delta.get(name, 0) for name, value in base.items()}
        return cls(update.device, update.examples, round, tensors)

    def knows(self, labels: int, new_since: Mapping[int, int]) -> tuple[bool, ...]:
        """It does not know a label that was added since, or that devices have only since come to use."""
        had = len(self.tensors["bias"])
        return tuple(label < had and self.round >= new_since.get(label, 0) for label in range(labels))


def updates_of(
    absent: Sequence[StandIn],
    head: Head,
    new_since: Mapping[int, int],
    means: LabelMeans | None,
    has_own_deltas: bool,
) -> list[Update]:
    """Estimate the update that each absent device would send for `head`."""
    objector, updates = means and _Objector(head, means), []
    for each in absent:
        known, tensors = (
            np.array(each.knows(len(head.labels), new_since)),
            resized(each.tensors, len(head.labels)),
        )
        objection = objector.step(known, tensors.get(_LEADS)) if objector else {}
        pull = _pull(_LEADS in tensors, has_own_deltas)
        delta = {
            name: along_labels(known, value) * (tensors[name] - pull * value) + objection.get(name, 0)
            for name, value in head.tensors.items()
        }
        updates.append(Update(each.device, each.examples, delta))
    return updates


def _pull(has_leads: bool, has_own_deltas: bool) -> float:
    """A weak one lets the head follow those who are here. It needs the leads, and the device's own delta."""
    return _WEAK_PULL if has_leads and has_own_deltas else _PULL


class _Objector:
    """Takes the label means for the absent's texts. Whoever is here may hold none like them."""

    def __init__(self, head: Head, means: LabelMeans) -> None:
        self._labels = np.flatnonzero(means.shares > 0)
        typical = means.means[self._labels]
        self._logits = head.logits(typical)
        self._inverse = np.linalg.pinv(np.c_[typical, np.ones(len(typical))], _LEAST_SPREAD)

    def step(self, known: np.ndarray, leads: np.ndarray | None) -> Tensors:
        """At a known label's mean, it keeps its lead, and a new label may be runner-up at most."""
        logits, own = self._logits, (np.arange(len(self._labels)), self._labels)
        change = np.zeros_like(logits)
        if leads is not None:
            excess = np.maximum(logits - logits[own][:, None] + leads[self._labels, None], 0) * known
            excess[own] = 0
            change = -_OBJECTION * excess
            change[own] = _OBJECTION * excess.max(axis=1)
        if known.sum() > 1:
            change -= _OBJECTION * np.maximum(logits - np.sort(logits[:, known])[:, -2:-1], 0) * ~known
        step = self._inverse @ (change * known[self._labels, None])
        return {"weight": step[:-1], "bias": step[-1]}


def most_kept(head: Head) -> int:
    """The stand-ins of so many devices are kept, the latest first. In a larger fleet few are missed."""
    return min(_KEPT_BYTES // len(head.data), 1000)


def stand_in_tensors(head: Head, means: LabelMeans | None = None, has_own_deltas: bool = True) -> Tensors:
    """A stand-in's tensors for a device that asks only for this head, as when the operator has chosen it."""
    pull = _pull(means is not None, has_own_deltas)
    tensors = {name: pull * value for name, value in head.tensors.items()}
    if means is None:
        return tensors
    logits = head.logits(means.means)
    others = np.where(np.eye(len(logits), dtype=bool), -np.inf, logits)
    return tensors | {_LEADS: (logits.diagonal() - others.max(axis=1)).astype(np.float32)}
