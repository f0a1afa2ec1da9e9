"""The mean that a secure sum gives. `federation.secure` has the protocol."""

import math

import numpy as np

from ...protocol.messages import LEAST_FLOOR
from ...protocol.tensors import flatten
from ..secure import budget
from .plain import Aggregation, Spend, Update

_SURVIVORS_WITH_NOISE = 2 / 3
"""Each device's noise is sized for this share of the cohort, so a full one has 1.22 times what it needs."""


class SecureAggregation(Aggregation):
    fixed_settings = ("secure_aggregation", "dp_noise", "dp_delta")

    def clipped(self, update: Update) -> np.ndarray:
        """Each device has clipped its own, before any noise."""
        return flatten(update.delta).astype(np.float64)

    def least_updates(self) -> int:
        return max(super().least_updates(), LEAST_FLOOR)

    def least_ready(self) -> int:
        share = self.settings.dp_population * self.settings.dp_ready_share if self.settings.dp_noise else 0
        return max(self.settings.min_devices, LEAST_FLOOR, math.ceil(share))

    def least_of(self, cohort: int) -> int:
        """The fewest inputs that a sum over this cohort may be opened with."""
        share = _SURVIVORS_WITH_NOISE if self.settings.dp_noise else self.settings.quorum
        return max(self.least_updates(), math.ceil(cohort * share - 1e-9))

    def most_sums(self) -> int:
        """How many noisy sums one device can afford."""
        return budget.most_sums(self.settings.dp_noise, self.settings.dp_epsilon, self.settings.dp_delta)

    def affordable_rounds(self, done: int = 0, sums: int = 0) -> int | None:
        """The last round, if `done` rounds took `sums`, and devices take turns from here on."""
        settings = self.settings
        if not settings.dp_noise:
            return None
        cohorts = max(settings.dp_population // settings.cohort_size, 1) if settings.cohort_size else 1
        left, every = max(self.most_sums() * cohorts - sums, 0), settings.evaluate_every
        if not every:
            return done + left
        # Every so many rounds are validated, and the last.
        slots = left + done % every
        return done + max(slots - math.ceil(slots / (every + 1)) - done % every, 0)

    def spend(self, rounds: int) -> Spend | None:
        """That of a device which has been in so many sums."""
        settings = self.settings
        if not settings.dp_noise:
            return None
        epsilon = budget.epsilon_of(rounds * budget.rho_of(settings.dp_noise), settings.dp_delta)
        return Spend(epsilon, settings.dp_epsilon, settings.dp_delta)
