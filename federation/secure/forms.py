"""Figures as the whole numbers that a sum adds up.

Each part of an input has a bound on its length, and the scale leaves room for the whole cohort at that
bound. So honest inputs never overflow, and a sum beyond the bound shows that some input was not honest.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...models.head import Head
from ...protocol.errors import EdgewitError
from ...protocol.messages import Sum
from ...protocol.settings import Settings
from ..answers import Figures, Part
from ..kinds import query_for
from .noise import LEAST_SPREAD, discrete_gaussian

_MOST_IN_32_BITS = 4096
_TAIL = 12
"""The noise's length passes its usual one by so many spreads with a chance under 1e-31."""


_SURVIVORS_WITH_NOISE = 2 / 3
"""Each device's noise is sized for this share of the cohort, so a full one has 1.22 times what it needs."""


@dataclass(frozen=True, eq=False)
class Form:
    """The layout of one sum's inputs: its parts in order, and then a word that counts the devices.

    `noise` is that of the sum, as a multiple of the most that one input can move it. `is_wide` asks for
    64-bit words, for parts whose figures may be far below their bounds.
    """

    parts: Mapping[str, Part]
    sum: Sum
    noise: float = 0.0
    is_wide: bool = False

    @cached_property
    def shape(self) -> tuple[int, int]:
        """That of an input as it is sent, with a row for each 32 bits of a word."""
        is_wide = self.is_wide or self.sum.cohort > _MOST_IN_32_BITS
        return 2 if is_wide and not self.noise else 1, self.size

    @cached_property
    def size(self) -> int:
        return sum(part.size for part in self.parts.values()) + 1

    @cached_property
    def _unit(self) -> float:
        """The length of a part at its bound. Half of a word's range is left over."""
        noise = _TAIL * self._noise_in_units * math.sqrt(self.sum.cohort)
        return 2.0 ** (32 * self.shape[0] - 2) / (self.sum.room + noise)

    @property
    def _noise_in_units(self) -> float:
        """One device's. The fewest that the sum may be opened with add up to the whole of it."""
        return self.noise * math.sqrt(len(self.parts) / self.sum.least)

    @property
    def _spread(self) -> float:
        return max(self._noise_in_units * self._unit, LEAST_SPREAD) if self.noise else 0.0

    def encode(self, figures: Figures) -> np.ndarray:
        """One input, before its noise. A part that is left out is zeros, and one that is too long is cut."""
        words = []
        for name, (size, bound) in self.parts.items():
            values = np.asarray(figures.get(name, np.zeros(size)), np.float64).reshape(size)
            # Rounding towards zero never lengthens it, so the bound holds for the whole numbers too.
            words.append(np.trunc(values * (self._unit / max(bound, float(np.linalg.norm(values))))))
        return np.concatenate([*words, [1]]).astype(np.int64)

    def noised(self, words: np.ndarray, devices: int = 1) -> np.ndarray:
        """With the noise of so many devices."""
        if not self.noise:
            return words
        noise = discrete_gaussian(self._spread * math.sqrt(devices), self.size - 1)
        return words + np.append(noise, 0)

    def decode(self, total: np.ndarray, devices: int) -> dict[str, np.ndarray]:
        """Each part's sum over so many devices. Raises if honest ones could not have given it."""
        if total[-1] != devices:
            raise EdgewitError("its masks did not cancel, so some device's input or shares were wrong")
        values = total[:-1] / self._unit
        spread, sums, start = self._spread * math.sqrt(devices) / self._unit, {}, 0
        for name, (size, bound) in self.parts.items():
            part, start = values[start : start + size], start + size
            if np.linalg.norm(part) > devices * (1 + 1e-9) + spread * (math.sqrt(size) + _TAIL):
                raise EdgewitError("it is out of range, so some device's input was not an honest one")
            sums[name] = part * bound
        return sums

    def spreads(self, devices: int) -> dict[str, float]:
        """By part, the spread of the noise on each of its sums."""
        spread = self._spread * math.sqrt(devices) / self._unit
        return {name: spread * part.bound for name, part in self.parts.items()}


def form_for(told: Sum, settings: Settings, head: Head) -> Form:
    parts, is_wide = query_for(told.purpose).addends(settings, head)
    return Form(parts, told, settings.dp_noise, is_wide)


def least_of(cohort: int, least_updates: int, settings: Settings) -> int:
    """The fewest inputs that a sum over this cohort may be opened with."""
    share = _SURVIVORS_WITH_NOISE if settings.dp_noise else settings.quorum
    return max(least_updates, math.ceil(cohort * share - 1e-9))
