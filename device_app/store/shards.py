"""The encoded examples, as training and fitting take them."""

import sqlite3
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...models.shard import Shard
from .facts import Link

if TYPE_CHECKING:
    from . import Store

_ENCODED = (
    "SELECT texts.id, label, validation, added_at FROM examples JOIN texts ON texts.id = examples.text "
    "WHERE EXISTS (SELECT 1 FROM features WHERE feature_id = ? AND features.text = texts.id)"
)


class Dated(NamedTuple):
    """Examples, and how much older each is than the device's newest, so that silence alone fades nothing."""

    shard: Shard
    ages_s: np.ndarray


class Shards:
    def __init__(self, store: "Store") -> None:
        self._store = store

    def since(self, feature_id: str, labels: Sequence[str], example: int) -> tuple[Shard, int]:
        """As `whole`, but of those after the example with that id. Also returns the newest id."""
        rows = self._store.rows(f"{_ENCODED} AND examples.id > ? ORDER BY examples.id", feature_id, example)
        return self._dated(rows, labels).shard, self._store.value("SELECT max(id) FROM examples") or 0

    def whole(self, feature_id: str, labels: Sequence[str]) -> Shard:
        """The encoded examples that have one of `labels`. Its rows are text ids."""
        return self.dated(feature_id, labels).shard

    def dated(self, feature_id: str, labels: Sequence[str]) -> Dated:
        return self._dated(self._store.rows(f"{_ENCODED} ORDER BY examples.id", feature_id), labels)

    def dated_feedback(self, feature_id: str, labels: Sequence[str], limit: int) -> Dated:
        """The newest of the examples that came by feedback."""
        rows = self._store.rows(f"{_ENCODED} AND given ORDER BY examples.id DESC LIMIT ?", feature_id, limit)
        return self._dated(rows[::-1], labels)

    def _dated(self, rows: Sequence[sqlite3.Row], labels: Sequence[str]) -> Dated:
        index = {label: place for place, label in enumerate(labels)}
        usable = ((text, index[label], side, at) for text, label, side, at in rows if label in index)
        texts, places, sides, times = np.fromiter(usable, np.dtype((np.float64, 4))).T
        shard = Shard(self._store.fact(Link).name, texts.astype(np.int64), places.astype(np.int64), sides > 0)
        newest = self._store.value("SELECT added_at FROM examples ORDER BY id DESC LIMIT 1") or 0.0
        return Dated(shard, times.max(initial=newest) - times)
