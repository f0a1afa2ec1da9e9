"""The texts of a person's own that a new one is compared with, by its features and by its words."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .words import WordIndex, Words, words_of

_ROWS_AT_ONCE = 128
_LEAST = np.float32(1e-6)


class Source(NamedTuple):
    """Gives the `features` [rows, width] of some rows of a table of texts, and the `texts` themselves.

    Without those, no text has any words.
    """

    features: Callable[[np.ndarray], np.ndarray]
    texts: Callable[[np.ndarray], Sequence[str]] | None = None

    def words(self, rows: np.ndarray) -> list[Words]:
        return list(map(words_of, self.texts(rows))) if self.texts else [{}] * len(rows)

    def table(self, function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray) -> np.ndarray:
        """A function of the rows' features, which are never all in memory."""
        return np.concatenate([function(self.features(rows[block])) for block in blocks(len(rows))])


class Metric(NamedTuple):
    """Texts are compared by their features less the `centre`, times the `scales`. Both are [width]."""

    centre: np.ndarray
    scales: np.ndarray

    def directions(self, features: np.ndarray) -> np.ndarray:
        """At unit length, for one text or for many."""
        away = (features - self.centre) * self.scales
        squares = away @ away if away.ndim == 1 else np.einsum("ni,ni->n", away, away)[:, None]
        return away / (squares**0.5 + _LEAST)


class Anchors(NamedTuple):
    rows: np.ndarray
    directions: np.ndarray
    by_word: WordIndex

    @classmethod
    def at(cls, rows: np.ndarray, source: Source, metric: Metric) -> "Anchors":
        return cls(rows, source.table(metric.directions, rows), WordIndex(source.words(rows)))

    def cosines(
        self, directions: np.ndarray, words: Words | Sequence[Words]
    ) -> tuple[np.ndarray, np.ndarray]:
        """By features and by words, each [anchors] for one text or [texts, anchors] for many."""
        by_words = (
            self.by_word.cosines(words) if isinstance(words, dict) else list(map(self.by_word.cosines, words))
        )
        return directions @ self.directions.T, np.asarray(by_words)


def blocks(size: int) -> list[slice]:
    return [slice(start, start + _ROWS_AT_ONCE) for start in range(0, size, _ROWS_AT_ONCE)]


def evenly(size: int, most: int) -> np.ndarray:
    """At most so many places, ending with the newest. Files are often sorted, so the newest alone mislead."""
    count = min(size, most)
    return np.arange(1, count + 1) * size // max(count, 1) - 1
