"""The mean of clipped deltas. The other kinds of aggregation override what they do otherwise."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import msgspec
import numpy as np

from ...protocol.settings import Settings
from ...protocol.tensors import Tensors, flatten


@dataclass(frozen=True, eq=False)
class Update:
    """One device's checked contribution to a round, or the mean that a sum over several `devices` gave.

    Its `staleness` is the rounds that have closed since the head that it was made on.
    """

    device: str
    examples: int
    delta: Tensors
    devices: int = 1
    staleness: int = 0


def credited_examples(claimed: int, settings: Settings) -> int:
    return min(claimed, settings.max_examples)


class Spend(msgspec.Struct, frozen=True):
    """The heads so far are (epsilon, delta)-private. The run stops before epsilon would pass `budget`."""

    epsilon: float
    budget: float
    delta: float


@dataclass(frozen=True)
class Aggregation:
    settings: Settings

    fixed_settings: ClassVar[tuple[str, ...]] = ()
    """Those that cannot change once the run has begun."""

    def combine(self, updates: Sequence[Update], size: int) -> tuple[np.ndarray, int]:
        """The cohort's one delta, as a vector of `size` values, and the number of devices it stands for."""
        by_examples = self.settings.weighting == "examples"
        weights = [update.examples if by_examples else update.devices for update in updates]
        total = sum(weight * self.clipped(update) for weight, update in zip(weights, updates, strict=True))
        return np.asarray(total) / sum(weights), sum(update.devices for update in updates)

    def clipped(self, update: Update) -> np.ndarray:
        """A delta as one vector, no longer than `clip_norm`, and weighed down for staleness as in FedBuff."""
        vector, most = flatten(update.delta).astype(np.float64), self.settings.clip_norm
        norm = np.sqrt(vector @ vector)
        vector = vector * (most / norm) if norm > most > 0 else vector
        return vector / np.sqrt(1 + update.staleness) if update.staleness else vector

    def least_updates(self) -> int:
        """The fewest that a head may come from. Whoever has two heads can take one from the other."""
        return self.settings.min_updates or self.settings.min_devices

    def least_ready(self) -> int:
        """The ready devices that a round needs to start."""
        return self.settings.min_devices

    def sample(self, devices: int) -> np.ndarray | None:
        """The cohort's places among so many devices, or None to leave the draw to the schedule."""
        return None

    def check(self) -> None:
        """Raise if the settings lack something that it needs."""

    def affordable_rounds(self, done: int = 0, sums: int = 0) -> int | None:
        """The most rounds that the run may have, or None for no limit. `done` have taken so many `sums`."""
        return None

    def spend(self, rounds: int) -> Spend | None:
        """The privacy that so many rounds have cost, or None if it gives no guarantee."""
        return None
