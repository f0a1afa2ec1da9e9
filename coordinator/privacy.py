"""User-level differential privacy: DP-FedAvg (McMahan et al. 2018), with an RDP accountant.

Its draws come from the operating system, never from the run's seed, which every device knows.
"""

import bisect
import logging
import os
from functools import lru_cache

import msgspec
import numpy as np

from ..protocol.errors import EdgewitError
from ..protocol.settings import Settings

_FIXED = ("dp_noise", "dp_delta", "dp_population", "cohort_size")
_MOST_ROUNDS = 10**9


class Spend(msgspec.Struct, frozen=True):
    """The heads so far are (epsilon, delta)-private. The run stops before epsilon would pass `budget`."""

    epsilon: float
    budget: float
    delta: float


def check_population(settings: Settings) -> None:
    if settings.dp_noise and not settings.dp_population:
        raise EdgewitError(
            "Differential privacy needs the fleet's planned size, which fixes the sampling rate. "
            "Set dp_population to it."
        )


def expected_cohort(settings: Settings) -> int:
    return min(settings.cohort_size or settings.dp_population, settings.dp_population)


def sample_cohort(devices: int, settings: Settings) -> np.ndarray:
    """Poisson sampling: the places of those whose own coin came up."""
    return np.flatnonzero(_uniform(devices) <= expected_cohort(settings) / settings.dp_population)


def noisy_mean(total: np.ndarray, settings: Settings) -> np.ndarray:
    """From a sum of clipped deltas. The divisor is fixed, since the cohort's true size is private too."""
    normal = np.sqrt(-2 * np.log(_uniform(len(total)))) * np.cos(
        2 * np.pi * _uniform(len(total))
    )  # Box-Muller
    return (total + settings.dp_noise * settings.clip_norm * normal) / expected_cohort(settings)


def spend(settings: Settings, rounds: int) -> Spend | None:
    """What so many rounds have cost. Every closed round counts, also one that was later rolled back."""
    if not settings.dp_noise:
        return None
    return Spend(_epsilon(settings, rounds), settings.dp_epsilon, settings.dp_delta)


@lru_cache(maxsize=8)
def affordable_rounds(settings: Settings) -> int:
    """The most rounds that stay within the budget."""
    return bisect.bisect(range(1, _MOST_ROUNDS), settings.dp_epsilon, key=lambda n: _epsilon(settings, n))


def check_change(before: Settings, after: Settings) -> None:
    """Refuse a change, in a run that has begun, that would make its recorded spend untrue."""
    for name in _FIXED if before.dp_noise or after.dp_noise else ():
        if getattr(before, name) != getattr(after, name):
            raise EdgewitError(
                f"{name} cannot change once a run has begun, or its privacy spend would be untrue. "
                f"Set it back to {getattr(before, name)}, or start a new run."
            )


def _epsilon(settings: Settings, rounds: int) -> float:
    from dp_accounting.rdp import compute_epsilon

    if not rounds:
        return 0.0
    orders, each = _round_divergences(expected_cohort(settings) / settings.dp_population, settings.dp_noise)
    return float(compute_epsilon(orders.tolist(), (each * rounds).tolist(), settings.dp_delta)[0])


@lru_cache(maxsize=8)
def _round_divergences(rate: float, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """One round's Renyi divergence at each order. Over rounds, they add."""
    from dp_accounting import GaussianDpEvent, PoissonSampledDpEvent
    from dp_accounting.rdp import RdpAccountant

    logging.getLogger("absl").setLevel(logging.ERROR)  # it warns of each order that it safely leaves out
    accountant = RdpAccountant().compose(PoissonSampledDpEvent(rate, GaussianDpEvent(noise)))
    return accountant.orders, accountant.rdp


def _uniform(count: int) -> np.ndarray:
    """Above 0, and at most 1."""
    return ((np.frombuffer(os.urandom(8 * count), np.uint64) >> np.uint64(11)) + 1.0) / 2**53
