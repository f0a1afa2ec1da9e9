"""The cache of texts' features, and the backlog of texts that have none yet."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from .facts import Backlog

if TYPE_CHECKING:
    from . import Store

_ROWS_AT_ONCE = 256


class Features:
    def __init__(self, store: "Store") -> None:
        self._store = store

    def is_encoded(self, feature_id: str, text: str) -> bool:
        sql = (
            "SELECT 1 FROM texts JOIN features ON features.text = id AND feature_id = ? WHERE texts.text = ?"
        )
        return bool(self._store.value(sql, feature_id, text))

    def count(self, feature_id: str) -> int:
        return self._store.value("SELECT count(*) FROM features WHERE feature_id = ?", feature_id)

    def drop_others(self, feature_id: str) -> None:
        self._store.execute("DELETE FROM features WHERE feature_id != ?", feature_id)
        self._list_backlog(feature_id)

    def _list_backlog(self, feature_id: str) -> None:
        """Go through all the texts, once for each encoder."""
        if self._store.fact(Backlog).feature_id == feature_id:
            return
        with self._store.transaction(durable=False):
            self._store.execute("DELETE FROM backlog")
            self._store.execute(
                "INSERT INTO backlog SELECT id FROM texts WHERE NOT EXISTS "
                "(SELECT 1 FROM features WHERE feature_id = ? AND features.text = texts.id)",
                feature_id,
            )
            self._store.save(Backlog(feature_id))

    def unencoded(self, feature_id: str, limit: int) -> list[tuple[int, str]]:
        """The id and text of the newest texts that have no features yet."""
        self._list_backlog(feature_id)
        sql = "SELECT id, texts.text FROM backlog JOIN texts ON id = backlog.text ORDER BY backlog.text DESC"
        return [(row[0], row[1]) for row in self._store.rows(f"{sql} LIMIT ?", limit)]

    def save(self, feature_id: str, vectors: Iterable[tuple[int, np.ndarray]]) -> None:
        """Cache features by text id. Those of a text that was forgotten meanwhile are dropped."""
        rows = [(feature_id, vector.astype("<f4").tobytes(), text_id) for text_id, vector in vectors]
        with self._store.transaction(durable=False):
            self._store.execute_many(
                "INSERT OR IGNORE INTO features SELECT ?, id, ? FROM texts WHERE id = ?", rows
            )
            if self._store.fact(Backlog).feature_id == feature_id:
                self._store.execute_many("DELETE FROM backlog WHERE text = ?", [row[2:] for row in rows])

    def blocks(self, feature_id: str, text_ids: Sequence[int]) -> Iterator[np.ndarray]:
        """The features of encoded texts, in order and a block at a time, so that memory stays small."""
        for start in range(0, len(text_ids), _ROWS_AT_ONCE):
            wanted = text_ids[start : start + _ROWS_AT_ONCE]
            marks = ",".join("?" * len(wanted))
            sql = f"SELECT text, vector FROM features WHERE feature_id = ? AND text IN ({marks})"
            vectors = {row[0]: row[1] for row in self._store.rows(sql, feature_id, *wanted)}
            yield np.frombuffer(b"".join(vectors[text] for text in wanted), "<f4").reshape(len(wanted), -1)

    def table(self, feature_id: str, text_ids: np.ndarray) -> np.ndarray:
        """The features of one encoded text or more, as [texts, width]."""
        return np.concatenate(list(self.blocks(feature_id, text_ids.tolist())))
