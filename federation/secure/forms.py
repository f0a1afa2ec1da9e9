"""Figures as the whole numbers that a sum adds up.

Each part of an input has a bound on its length, and the scale leaves room for the whole cohort at that
bound. So honest inputs never overflow, and a sum beyond the bound shows that some input was not honest.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...models.head import Head
from ...protocol.errors import EdgewitError
from ...protocol.messages import Sum
from ...protocol.settings import Settings
from ..answers import GRID, Figures, Part
from ..kinds import query_for
from .noise import LEAST_SPREAD, discrete_gaussian

_MOST_IN_32_BITS = 4096
_TAIL = 12
"""The noise's length passes its usual one by so many spreads with a chance under 1e-31."""

_UNCANCELLED = "its masks did not cancel, so some device's input or shares were wrong"
_OUT_OF_RANGE = "it is out of range, so some device's input was not an honest one"

_SURVIVORS_WITH_NOISE = 2 / 3
"""Each device's noise is sized for this share of the cohort, so a full one has 1.22 times what it needs."""


class Noise(NamedTuple):
    """A device's draws from the standard normal. It `is_whole` if the device trusts no other's noise."""

    draw: Callable[[int], np.ndarray]
    is_whole: bool = False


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

    def encode(self, figures: Figures, noise: Noise | None = None) -> np.ndarray:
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
            raise EdgewitError(_UNCANCELLED)
        values = total[:-1] / self._unit
        spread, sums, start = self._spread * math.sqrt(devices) / self._unit, {}, 0
        for name, (size, bound) in self.parts.items():
            part, start = values[start : start + size], start + size
            if np.linalg.norm(part) > devices * (1 + 1e-9) + spread * (math.sqrt(size) + _TAIL):
                raise EdgewitError(_OUT_OF_RANGE)
            sums[name] = part * bound
        return sums

    def spreads(self, total: np.ndarray, devices: int) -> dict[str, float]:
        """By part, the spread of the noise on each of its sums."""
        spread = self._spread * math.sqrt(devices) / self._unit
        return {name: spread * part.bound for name, part in self.parts.items()}


@dataclass(frozen=True, eq=False)
class NoisedForm(Form):
    """For figures that are in units of their noise, of which each device adds its share before rounding.

    A sum of such rounded draws is, to a double's precision, what rounding one Gaussian's draw would tell.
    An input is cut to the `longest` length as a whole, which makes no text's part in it longer.
    The word before the last counts the devices that have added all of the noise.
    """

    longest: float = 1.0

    @cached_property
    def size(self) -> int:
        return sum(part.size for part in self.parts.values()) + 2

    @cached_property
    def _unit(self) -> float:
        return GRID * math.sqrt(self.sum.least)

    @cached_property
    def shape(self) -> tuple[int, int]:
        return 1 if self.sum.room * (self.longest + _TAIL) * self._unit <= 2**30 else 2, self.size

    def encode(self, figures: Figures, noise: Noise | None = None) -> np.ndarray:
        assert noise
        values = np.concatenate([np.ravel(figures[name]) for name in self.parts]).astype(np.float64)
        values *= self._unit * self.longest / max(float(np.linalg.norm(values)), self.longest)
        values += (self._unit if noise.is_whole else GRID) * noise.draw(len(values))
        return np.append(np.rint(values), [noise.is_whole, 1]).astype(np.int64)

    def noised(self, words: np.ndarray, devices: int = 1) -> np.ndarray:
        return words

    def decode(self, total: np.ndarray, devices: int) -> dict[str, np.ndarray]:
        if total[-1] != devices:
            raise EdgewitError(_UNCANCELLED)
        values, noise = total[:-2] / self._unit, math.sqrt(devices) * (math.sqrt(self.size) + _TAIL)
        if np.linalg.norm(values) > devices * self.longest + noise or not 0 <= total[-2] <= devices:
            raise EdgewitError(_OUT_OF_RANGE)
        ends = np.cumsum([part.size for part in self.parts.values()])
        return dict(zip(self.parts, np.split(values, ends[:-1]), strict=True))

    def spreads(self, total: np.ndarray, devices: int) -> dict[str, float]:
        return dict.fromkeys(self.parts, math.sqrt(total[-2] + (devices - total[-2]) / self.sum.least))


def form_for(told: Sum, settings: Settings, head: Head) -> Form:
    parts, is_wide = query_for(told.purpose, settings).addends(settings, head)
    if mu := settings.text_mu:  # with dp_noise, the same noise hides the whole input too
        longest = 1 / settings.dp_noise if settings.dp_noise else settings.max_examples * mu
        return NoisedForm(parts, told, settings.dp_noise, longest=longest)
    return Form(parts, told, settings.dp_noise, is_wide)


def least_of(cohort: int, least_updates: int, settings: Settings) -> int:
    """The fewest inputs that a sum over this cohort may be opened with."""
    share = _SURVIVORS_WITH_NOISE if settings.dp_noise or settings.text_mu else settings.quorum
    return max(least_updates, math.ceil(cohort * share - 1e-9))
