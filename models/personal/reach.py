"""How far a person's labels reach. Labels on a few topics say nothing of the others."""

from typing import NamedTuple

import numpy as np

_SAME_TEXT = 0.98
_FADE = 0.2
_SLACK = 0.05
_FIRST_LEVEL, _FEW = 0.7, 3
_ALIKE = 8
"""Until there are more than a few examples, they reach about as far as one topic does.

The more alike they are, the more it takes.
"""

_LEAST = 0.01
"""Enough to break the ties of a head that knows nothing."""


class Reach(NamedTuple):
    """A text is wholly within reach when its mean cosine to so many nearest anchors is at least `level`.

    One that is far short of that still gets the `least` share.
    """

    neighbours: int
    level: float
    least: float = 0.0

    @classmethod
    def of(cls, among_anchors: np.ndarray) -> "Reach":
        """One that takes in nearly every text which is as like the anchors as they are like each other."""
        count = len(among_anchors)
        neighbours = 1 + count // 10
        nearness = _nearness(np.where(among_anchors < _SAME_TEXT, among_anchors, 0), neighbours)
        level = float(np.sort(nearness)[count // 10]) - _SLACK if count > 1 else _FIRST_LEVEL
        few = _FEW * (1 + _ALIKE * max(float(nearness.mean()), 0) ** 2)
        return cls(neighbours, level + (_FIRST_LEVEL - level) / (1 + (count / few) ** 6), _LEAST)

    def shares(self, cosines: np.ndarray) -> np.ndarray | float:
        """How much of a correction each text gets: [texts, anchors] to [texts, 1], or one text's number."""
        share = 1 - (self.level - _nearness(cosines, self.neighbours)) / _FADE
        if cosines.ndim == 1:  # for one text, NumPy's calls would cost more than the arithmetic
            return min(max(float(share), self.least), 1.0)
        return np.clip(share, self.least, 1)[:, None]


def _nearness(cosines: np.ndarray, neighbours: int) -> np.ndarray:
    if neighbours == 1:
        return cosines.max(axis=-1)
    return np.partition(cosines, -neighbours, axis=-1)[..., -neighbours:].sum(axis=-1) / neighbours
