"""The user's cache of features. It outlives runs, and holds hashes of texts, not texts."""

import hashlib
from collections.abc import Sequence

import numpy as np

from ..storage.database import Database
from ..storage.folders import cache_folder

_SCHEMA = ("CREATE TABLE features (text_hash BLOB PRIMARY KEY, vector BLOB NOT NULL)",)


class FeatureStore(Database):
    def __init__(self, feature_id: str) -> None:
        folder = cache_folder() / "features"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        super().__init__(folder / f"{feature_id}.sqlite3", _SCHEMA, create=True)

    def fill(self, table: np.ndarray, texts: Sequence[str]) -> list[int]:
        """Put each known text's features in its row of `table`. Returns the rows of the others."""
        missing = []
        with self.snapshot():
            for row, text in enumerate(texts):
                if vector := self.value("SELECT vector FROM features WHERE text_hash = ?", _key(text)):
                    table[row] = np.frombuffer(vector, "<f4")
                else:
                    missing.append(row)
        return missing

    def add(self, texts: Sequence[str], features: np.ndarray) -> None:
        rows = (
            (_key(text), each.astype("<f4").tobytes()) for text, each in zip(texts, features, strict=True)
        )
        with self.transaction(durable=False):
            self.execute_many("INSERT OR IGNORE INTO features VALUES (?, ?)", rows)


def _key(text: str) -> bytes:
    return hashlib.blake2b(text.encode(), digest_size=16).digest()
