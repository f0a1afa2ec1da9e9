"""What devices answer tasks with: named tensors of their own, or figures that are only ever added up."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import msgspec
import numpy as np

from ..protocol.errors import EdgewitError
from ..protocol.settings import Settings
from ..protocol.tensors import Tensors

GRID = 32
"""Noised figures are rounded to their noise's deviation over this, which hides a double's last bits."""


class Answer(msgspec.Struct, frozen=True, eq=False):
    """One device's answer to a task. It says how many `examples` went into it, if it is weighed by that.

    Its `staleness` is the number of rounds that have closed since the head that it was made on.
    """

    device: str
    tensors: Tensors
    examples: int | None = None
    staleness: int = 0


class Update(msgspec.Struct, frozen=True, eq=False):
    """One device's delta, or the mean that a sum over several `devices` gave."""

    device: str
    examples: int
    delta: Tensors
    devices: int = 1
    staleness: int = 0


Figures = Mapping[str, np.ndarray | float]
"""What one device adds to a sum, by the name of each part. A part that is left out is zeros."""


class Part(NamedTuple):
    """A vector of `size` figures, whose length is at most `bound` for any one device."""

    size: int
    bound: float


class Addends(NamedTuple):
    """The parts of a query's sum, in order. If figures may lie far below their bounds, it `is_wide`."""

    parts: Mapping[str, Part]
    is_wide: bool = True


class Sums(NamedTuple):
    """What the figures of these `devices` add up to, and the spread of the noise on each part.

    There are no `totals` if they cannot be had, or if honest devices could not have given them.
    """

    devices: Sequence[str] = ()
    totals: Mapping[str, np.ndarray] | None = None
    spreads: Mapping[str, float] = {}


def credited_examples(claimed: int | None, settings: Settings) -> int:
    if claimed is None or claimed < 1:
        raise EdgewitError("it claims fewer than one example")
    return min(claimed, settings.max_examples)


def rough(count: int) -> int:
    """The nearest power of the square root of two, which is all that a sum is told of a count."""
    return round(2 ** (round(2 * math.log2(count)) / 2))
