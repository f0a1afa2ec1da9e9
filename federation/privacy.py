"""Counting the privacy that rounds spend, by Renyi differential privacy (Mironov 2017)."""

import bisect
import logging
import os
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np

_MOST_ROUNDS = 10**9


class Spend(msgspec.Struct, frozen=True):
    """The heads so far are (epsilon, delta)-private. The run stops before epsilon would pass `budget`."""

    epsilon: float
    budget: float
    delta: float


class Accountant(NamedTuple):
    """`divergences` are one round's, at each of `orders`. Over rounds, they add."""

    orders: np.ndarray
    divergences: np.ndarray
    delta: float

    def epsilon(self, rounds: int) -> float:
        from dp_accounting.rdp import compute_epsilon

        if not rounds:
            return 0.0
        return float(
            compute_epsilon(self.orders.tolist(), (self.divergences * rounds).tolist(), self.delta)[0]
        )

    def most_rounds(self, budget: float) -> int:
        return bisect.bisect(range(1, _MOST_ROUNDS), budget, key=self.epsilon)


@lru_cache(maxsize=8)
def accountant(rate: float, noise: float, delta: float) -> Accountant:
    """For Gaussian noise of `noise` times the sensitivity, on cohorts that are Poisson-sampled at `rate`."""
    from dp_accounting import GaussianDpEvent, PoissonSampledDpEvent
    from dp_accounting.rdp import RdpAccountant

    logging.getLogger("absl").setLevel(logging.ERROR)  # it warns of each order that it safely leaves out
    one_round = RdpAccountant().compose(PoissonSampledDpEvent(rate, GaussianDpEvent(noise)))
    return Accountant(one_round.orders, one_round.rdp, delta)


def normal(count: int) -> np.ndarray:
    """Standard normal draws from the operating system, by the method of Box and Muller."""
    radii, angles = uniform(2 * -(-count // 2)).reshape(2, -1)
    radii, angles = np.sqrt(-2 * np.log(radii)), 2 * np.pi * angles
    return np.concatenate([radii * np.cos(angles), radii * np.sin(angles)])[:count]


def uniform(count: int) -> np.ndarray:
    """Draws from the operating system, each above 0 and at most 1."""
    return ((np.frombuffer(os.urandom(8 * count), np.uint64) >> np.uint64(11)) + 1.0) / 2**53
