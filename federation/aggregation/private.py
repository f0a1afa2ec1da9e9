"""User-level differential privacy: DP-FedAvg (McMahan et al. 2018).

Its draws come from the operating system, never from the run's seed, which every device knows.
"""

import math
from collections.abc import Sequence

import numpy as np

from ...protocol.errors import EdgewitError
from .. import privacy
from ..answers import Update
from ..ledger import Ledger
from ..privacy import Spend, normal, uniform
from ..run import Run
from .plain import Aggregation


class PrivateAggregation(Aggregation):
    fixed_settings = ("dp_noise", "dp_delta", "dp_population", "cohort_size")

    def combine(self, updates: Sequence[Update], size: int) -> tuple[np.ndarray, int]:
        """The divisor is fixed, since the cohort's true size is private too."""
        total = sum(map(self.clipped, updates), np.zeros(size))
        noise = self.settings.dp_noise * self.settings.clip_norm * normal(size)
        return (total + noise) / self._expected_cohort, self._expected_cohort

    def planned_cohort(self, drawn: int) -> int:
        """Tasks and steps must not tell how many were drawn."""
        return self._expected_cohort

    def least_updates(self) -> int:
        """None at all: the noise hides each one, and waiting for more would tell how many there were."""
        return 0

    def least_ready(self) -> tuple[int, str]:
        """With few, the round would spend its budget on noise."""
        share = math.ceil(self.settings.dp_population * self.settings.dp_ready_share)
        return (share, "dp_ready_share") if share > self.settings.min_devices else super().least_ready()

    def own_cohort(self, run: Run, ledger: Ledger, round: int) -> list[str]:
        """Poisson sampling: those whose own coin came up."""
        candidates = ledger.candidates()
        return candidates.at(np.flatnonzero(uniform(len(candidates.names)) <= self._rate))

    def check(self) -> None:
        if not self.settings.dp_population:
            raise EdgewitError(
                "Differential privacy needs the fleet's planned size, which fixes the sampling rate. "
                "Set dp_population to it."
            )

    def affordable_rounds(self, run: Run) -> int:
        return self.accountant.most_rounds(self.settings.dp_epsilon)

    def spend(self, run: Run) -> Spend:
        """Every closed round counts, also one that was later rolled back."""
        return Spend(self.accountant.epsilon(run.round), self.settings.dp_epsilon, self.settings.dp_delta)

    @property
    def _expected_cohort(self) -> int:
        return min(self.settings.cohort_size or self.settings.dp_population, self.settings.dp_population)

    @property
    def _rate(self) -> float:
        return self._expected_cohort / self.settings.dp_population

    @property
    def accountant(self) -> privacy.Accountant:
        return privacy.accountant(self._rate, self.settings.dp_noise, self.settings.dp_delta)
