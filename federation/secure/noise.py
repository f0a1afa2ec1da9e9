"""The discrete Gaussian (Canonne et al. 2020, algorithm 3), from the operating system's randomness."""

import math

import numpy as np

from ..privacy import uniform

LEAST_SPREAD = 16.0
"""From here up, a sum of discrete Gaussians is as private as one, to within a double's precision.

Kairouz et al. 2021 bound the difference by terms of exp(-pi^2 spread^2).
"""


def discrete_gaussian(spread: float, count: int) -> np.ndarray:
    """Whole numbers, each with a chance in proportion to exp(-x^2 / (2 spread^2))."""
    scale, drawn = math.floor(spread) + 1, np.empty(0, np.int64)
    while len(drawn) < count:
        size = 2 * (count - len(drawn))
        # The difference of two geometric draws is a discrete Laplace one.
        up, down = np.floor(-scale * np.log(uniform(2 * size))).astype(np.int64).reshape(2, size)
        laplace = up - down
        kept = uniform(size) <= np.exp(-((np.abs(laplace) - spread**2 / scale) ** 2) / (2 * spread**2))
        drawn = np.concatenate([drawn, laplace[kept]])
    return drawn[:count]
