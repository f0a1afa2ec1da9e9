"""The privacy that noisy sums cost, against the coordinator, as concentrated differential privacy.

A sum costs each device in it `rho` (Kairouz et al. 2021), and costs add. The coordinator knows
the cohort, so sampling earns no credit. It is for replacing one device's inputs with zeros.
"""

import bisect
from functools import lru_cache

import numpy as np

_ORDERS = 1 + np.geomspace(1e-4, 1e7, 3000)
_MOST_SUMS = 10**9
_LEAST_NOISE = 1e-9  # far less than any budget affords, and its square is not zero


def rho_of(noise: float) -> float:
    return 1 / (2 * max(noise, _LEAST_NOISE) ** 2)


def epsilon_of(rho: float, delta: float) -> float:
    """By the bound of Canonne et al. 2020, which holds at every order."""
    if not rho:
        return 0.0
    epsilons = _ORDERS * rho + np.log1p(-1 / _ORDERS) - np.log(delta * _ORDERS) / (_ORDERS - 1)
    return max(float(epsilons.min()), 0.0)


@lru_cache(maxsize=8)
def most_sums(noise: float, epsilon: float, delta: float) -> int:
    """How many one device can be in."""
    return bisect.bisect(
        range(1, _MOST_SUMS), epsilon, key=lambda sums: epsilon_of(sums * rho_of(noise), delta)
    )
