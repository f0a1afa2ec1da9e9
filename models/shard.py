"""One device's examples, as the mathematics sees them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..protocol.seeds import stable_hash
from ..protocol.settings import Settings
from .objectives.choices import objective_of

VALIDATION_PERCENT = 10
MIN_VALIDATION = 50
"""With fewer held-out examples, any choice made on them would be noise."""


def is_validation(text: str) -> bool:
    """A text's side follows from the text alone, so it never changes and is the same on every device."""
    return stable_hash("side", text) % 100 < VALIDATION_PERCENT


@dataclass(frozen=True, eq=False)
class Shard:
    """Examples, oldest first. Each has a row in a table of features, its labels and a side."""

    device: str
    rows: np.ndarray
    labels: np.ndarray
    validation: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, which: np.ndarray | slice) -> "Shard":
        return Shard(self.device, self.rows[which], self.labels[which], self.validation[which])

    @cached_property
    def held_out(self) -> np.ndarray:
        """Which examples validate. A device that would be left with nothing to train on holds none out."""
        return np.zeros(len(self), bool) if self.validation.all() else self.validation

    @cached_property
    def training(self) -> "Shard":
        return self[~self.held_out]

    def trained_on(self, settings: Settings) -> "Shard":
        return self.training if settings.hold_out else self

    def as_used(self, count: int) -> "Shard":
        """With no verdict against any of so many labels that its owner never gives."""
        return replace(self, labels=objective_of(self.labels).as_used(self.labels, count))

    def without_noes(self, unused: Sequence[bool]) -> "Shard":
        """With no verdict against the labels that are marked as `unused`, if any are."""
        if not any(unused):
            return self
        return replace(self, labels=objective_of(self.labels).without_noes(self.labels, np.array(unused)))


def label_prior(labels: np.ndarray, count: int) -> np.ndarray:
    """Each label's share, smoothed so that a label never seen is not impossible."""
    return (np.bincount(labels, minlength=count) + 1) / (len(labels) + count)
