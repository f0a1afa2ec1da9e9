"""Label means: what a device says of its examples in a survey, and what all devices get back."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..protocol.errors import EdgewitError
from ..protocol.tensors import Tensors, check_layout, check_values, pack, sha256, unpack
from .head import Head

_TIGHTEST, _SLACK = 0.77, 0.02
"""The mean of a handful of examples lies close to them all, and would promise too much of the next."""

_LEAST_VARIANCE = 0.02
_LEAST_SHARE = 0.05
"""Of what was measured, the least that is taken for signal, or for noise."""


@dataclass(frozen=True, eq=False)
class LabelMeans:
    """One device's examples, or a fleet's.

    `means` [groups, features] has the mean features of each of the objective's groups, and `shares` [groups]
    its share of the examples. `powers` [blocks] has the mean square of a feature in each block. A fleet's
    also say of about how many `examples` they are.
    """

    means: np.ndarray
    shares: np.ndarray
    powers: np.ndarray
    examples: int = 0

    @classmethod
    def of(
        cls, blocks: Iterable[np.ndarray], labels: np.ndarray, head: Head, weights: np.ndarray | None = None
    ) -> "LabelMeans":
        """From the examples' labels, and their features in blocks of any size."""
        weights = np.ones(len(labels)) if weights is None else weights
        sums, counts, squares, done = np.zeros((head.groups, head.width)), 0, np.zeros(head.width), 0
        for block in blocks:
            which = slice(done, done + len(block))
            groups = head.objective.groups(labels[which], len(head.labels)) * weights[which, None]
            sums += groups.T @ block
            squares += weights[which] @ np.square(block, dtype=np.float64)
            counts, done = counts + groups.sum(axis=0), which.stop
        total = weights.sum(dtype=np.float64)
        powers = squares.reshape(len(head.scales), -1).mean(axis=1) / total
        return cls(sums / np.maximum(counts, 1e-30)[:, None], counts / total, powers)

    @classmethod
    def parse(cls, data: bytes, head: Head) -> "LabelMeans":
        return cls.read(unpack(data), head)

    @classmethod
    def read(cls, found: Tensors, head: Head) -> "LabelMeans":
        """Read what the other side sent, and refuse it unless it is sane and fits the head."""
        count = head.groups
        shapes = {"means": (count, head.width), "shares": (count,), "power": (len(head.scales),)}
        shapes |= {"examples": (1,)} if "examples" in found else {}
        check_layout(found, {name: ("float32", shape) for name, shape in shapes.items()})
        check_values({name: value for name, value in found.items() if name != "examples"})
        shares, powers = found["shares"].astype(np.float64), found["power"].astype(np.float64)
        if shares.min() < 0 or abs(shares.sum() - 1) > 1e-3 or powers.min() < 0:
            raise EdgewitError("its shares must add up to one, and neither they nor its power be negative")
        examples = np.nan_to_num(found.get("examples", np.zeros(1))).clip(0, 1e12)
        return cls(found["means"], shares, powers, int(examples[0]))

    @property
    def tensors(self) -> Tensors:
        tensors = {"means": self.means, "shares": self.shares, "power": self.powers}
        tensors |= {"examples": np.array([self.examples])} if self.examples else {}
        return {name: value.astype(np.float32) for name, value in tensors.items()}

    @cached_property
    def data(self) -> bytes:
        return pack(self.tensors)

    @cached_property
    def sha256(self) -> str:
        return sha256(self.data)

    @cached_property
    def centre(self) -> np.ndarray:
        """The mean of all the examples' features."""
        return (self.shares @ self.means).astype(np.float32)

    @property
    def power(self) -> float:
        return float(self.powers.mean())

    @property
    def variance(self) -> float:
        """A feature's, about the centre."""
        return max(self.power - float(np.mean(np.square(self.centre))), _LEAST_VARIANCE * self.power, 1e-9)

    @property
    def steady_variance(self) -> float:
        """The same with a higher floor, for figures that are divided by it."""
        return max(self.variance, _LEAST_SHARE * self.power)

    def signal_and_noise(self, errors: np.ndarray) -> tuple[float, float]:
        """A feature's variance between labels, less what chance explains, and its variance within them.

        `errors` [labels] has each mean's variance, as a multiple of one example's.
        """
        distances = np.sqrt(np.mean((self.means - self.centre) ** 2, axis=-1))
        between, variance = float(self.shares @ distances**2), self.steady_variance
        chance = min(float((self.shares * (1 - self.shares)) @ errors), 1 - _LEAST_SHARE)
        noise = float(np.clip((variance - between) / (1 - chance), _LEAST_SHARE * variance, variance))
        return max(between - noise * chance, _LEAST_SHARE * between, 1e-9), noise

    def blocks(self) -> list["LabelMeans"]:
        parts = zip(np.split(self.means, len(self.powers), axis=1), self.powers[:, None], strict=True)
        return [LabelMeans(means, self.shares, powers) for means, powers in parts]

    def scaled(self, scales: Sequence[float] | np.ndarray) -> "LabelMeans":
        """As if each block's features had been multiplied by its scale."""
        factors = np.repeat(np.array(scales, np.float32), self.means.shape[1] // len(scales))
        return LabelMeans(self.means * factors, self.shares, self.powers * np.square(scales))


class Familiar(NamedTuple):
    """A familiar text is as near to some label's mean as two texts of that label are to each other."""

    directions: np.ndarray
    least_cosines: np.ndarray
    scales: np.ndarray

    @classmethod
    def of(cls, fleet: LabelMeans, head: Head) -> "Familiar":
        scaled = fleet.scaled(head.scales)
        means = scaled.means[fleet.shares > 0]
        lengths = np.maximum(np.linalg.norm(means, axis=1), 1e-9)
        usual = np.minimum(lengths / np.sqrt(max(scaled.power, 1e-9) * head.width), _TIGHTEST)
        return cls((means.T / lengths).astype(np.float32), usual**2 - _SLACK, head.feature_scales)

    def has(self, features: np.ndarray) -> bool:
        scaled = features * self.scales
        margins = scaled.dot(self.directions) - self.least_cosines * float(scaled.dot(scaled)) ** 0.5
        return bool(margins[margins.argmax()] >= 0)
