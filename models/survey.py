"""Label means: what a device says of its examples in a survey, and what all devices get back."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..protocol.errors import EdgewitError
from ..protocol.tensors import Tensors, check_layout, check_values, pack, sha256, unpack
from .head import Head

# A text is familiar when its cosine to some label's mean reaches this share of the usual one, less the slack.
_FAMILIAR_SHARE, _FAMILIAR_SLACK = 0.7, 0.1


@dataclass(frozen=True, eq=False)
class LabelMeans:
    """One device's examples, or a fleet's.

    `means` [labels, features] has each label's mean features, and `shares` [labels] its share of the
    examples. `power` is the mean square of a feature.
    """

    means: np.ndarray
    shares: np.ndarray
    power: float

    @classmethod
    def of(cls, blocks: Iterable[np.ndarray], labels: np.ndarray, head: Head) -> "LabelMeans":
        """From the examples' labels, and their features in blocks of any size."""
        sums, squares, done = np.zeros((len(head.labels), head.width)), 0.0, 0
        for block in blocks:
            np.add.at(sums, labels[done : done + len(block)], block.astype(np.float64))
            squares += float(np.square(block, dtype=np.float64).sum())
            done += len(block)
        counts = np.bincount(labels, minlength=len(sums))
        return cls(sums / np.maximum(counts, 1)[:, None], counts / done, squares / (done * head.width))

    @classmethod
    def parse(cls, data: bytes, head: Head) -> "LabelMeans":
        return cls.read(unpack(data), head)

    @classmethod
    def read(cls, found: Tensors, head: Head) -> "LabelMeans":
        """Read what the other side sent, and refuse it unless it is sane and fits the head."""
        shapes = {"means": (len(head.labels), head.width), "shares": (len(head.labels),), "power": (1,)}
        check_layout(found, {name: ("float32", shape) for name, shape in shapes.items()})
        check_values(found)
        shares, power = found["shares"].astype(np.float64), float(found["power"][0])
        if shares.min() < 0 or abs(shares.sum() - 1) > 1e-3 or power < 0:
            raise EdgewitError("its shares must add up to one, and neither they nor its power be negative")
        return cls(found["means"], shares, power)

    @property
    def tensors(self) -> Tensors:
        tensors = {"means": self.means, "shares": self.shares, "power": np.array([self.power])}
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

    def is_familiar(self, features: np.ndarray) -> bool:
        """Whether a text is like the examples of some label."""
        directions, least_cosines = self._bounds
        margins = features.dot(directions) - least_cosines * float(features.dot(features)) ** 0.5
        return bool(margins[margins.argmax()] >= 0)

    @cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        means = self.means[self.shares > 0]
        lengths = np.maximum(np.linalg.norm(means, axis=1), 1e-9)
        # The mean of a handful of examples lies close to them all, and would promise too much of the next.
        usual = np.minimum(lengths / np.sqrt(max(self.power, 1e-9) * means.shape[1]), 0.8)
        return (means.T / lengths).astype(np.float32), (_FAMILIAR_SHARE * usual - _FAMILIAR_SLACK).astype(
            np.float32
        )
