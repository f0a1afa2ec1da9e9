"""Encoding a simulation's texts once. The cache outlives runs, and holds hashes of texts, not texts."""

import hashlib
import os
from collections.abc import Callable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
import platformdirs

from ..models.bundle import Bundle
from ..models.encoder import Encoder
from ..storage.database import Database
from .engines import Engine, LocalEngine

_SCHEMA = ("CREATE TABLE features (text_hash BLOB PRIMARY KEY, vector BLOB NOT NULL)",)
_TEXTS_A_JOB = 1000


def cache_folder() -> Path:
    return Path(os.environ.get("EDGEWIT_CACHE") or platformdirs.user_cache_path("edgewit")).expanduser()


def encode_texts(
    bundle: Bundle,
    texts: Sequence[str],
    engine: Engine | None = None,
    progress: Callable[[int, int], None] | None = None,
) -> np.ndarray:
    """[texts, width] features, the same as a device's. Work that is interrupted is not done again."""
    folder = cache_folder() / "features"
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    keys = [hashlib.blake2b(text.encode(), digest_size=16).digest() for text in texts]
    table, missing = np.empty((len(texts), bundle.manifest.width), np.float32), []
    with Database(folder / f"{bundle.manifest.feature_id}.sqlite3", _SCHEMA, create=True) as cache:
        with cache.snapshot():
            for row, key in enumerate(keys):
                if vector := cache.value("SELECT vector FROM features WHERE text_hash = ?", key):
                    table[row] = np.frombuffer(vector, "<f4")
                else:
                    missing.append(row)
        batches = [missing[start : start + _TEXTS_A_JOB] for start in range(0, len(missing), _TEXTS_A_JOB)]
        jobs = [[texts[row] for row in batch] for batch in batches]
        located = Bundle(bundle.path.resolve(), bundle.manifest)
        results = (engine or LocalEngine()).map(_encode, located, jobs) if jobs else ()
        for done, (batch, features) in enumerate(zip(batches, results, strict=True), 1):
            table[batch] = features
            with cache.transaction(durable=False):
                rows = ((keys[row], table[row].astype("<f4").tobytes()) for row in batch)
                cache.execute_many("INSERT OR IGNORE INTO features VALUES (?, ?)", rows)
            if progress:
                progress(min(done * _TEXTS_A_JOB, len(missing)), len(missing))
    return table


def _encode(bundle: Bundle, texts: Sequence[str]) -> np.ndarray:
    return _encoder(bundle.path, bundle.manifest.feature_id).encode(texts)


@lru_cache(maxsize=1)
def _encoder(path: Path, _feature_id: str) -> Encoder:
    return Encoder(Bundle.open(path))
