"""The texts that the owner's page ranks. Their features stay in memory, so ranking needs no encoder."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...models.data_warnings import text_warnings
from ...protocol.errors import EdgewitError
from ..model import Current, Model
from ..store import Store
from ..store.facts import Revision
from ..trust.suggesting import best_stored
from .store import unrated_texts

MAX_CANDIDATES = 5000
_MOST_OWN = 2000
"""Fewer, because they are read again after each rating."""

_SUGGESTED, _SUGGESTED_FOR = 100, 20
"""Of more, so many that teach most are taken too. They are chosen again after so many ratings."""


class Unrated(NamedTuple):
    """The model at one moment, and texts that the owner has yet to rate, with features [texts, width]."""

    current: Current
    texts: list[str]
    features: np.ndarray


class GivenTexts:
    """Texts from a file or the sample. One is stored only when it is rated. Threads may share them."""

    def __init__(self, store: Store, model: Model, texts: Sequence[str]) -> None:
        self._store, self._model = store, model
        self._texts = list(dict.fromkeys(texts))
        if len(self._texts) > MAX_CANDIDATES:
            raise EdgewitError(
                f"There are {len(self._texts):,} texts, and the page ranks up to {MAX_CANDIDATES:,}. "
                "Give it fewer, or use `edgewit device rank`."
            )
        self._encoding = threading.Lock()
        self._features: tuple[str, np.ndarray] | None = None
        self.warnings: Sequence[str] = ()

    def unrated(self, progress: Callable[[int, int], None] | None = None) -> Unrated:
        """A new encoder means encoding again."""
        with self._encoding:
            current = self._model.current()
            if self._features is None or self._features[0] != current.head.feature_id:
                encoder = self._model.encoder(current.bundle)
                self._features = current.head.feature_id, encoder.encode(self._texts, progress)
                self.warnings = text_warnings(encoder.reader, encoder.manifest, dict.fromkeys(self._texts, 0))
            rows = self._store.examples.places_of_unknown(self._texts)
            return Unrated(current, [self._texts[row] for row in rows], self._features[1][rows])


class OwnTexts:
    """The newest texts that came by `add`, and the older ones that teach most.

    They follow the store, so an erased one is not shown again.
    """

    warnings: Sequence[str] = ()
    """`add` has given those."""

    def __init__(self, store: Store, model: Model) -> None:
        self._store, self._model = store, model
        self._kept: tuple[object, list[str], np.ndarray] | None = None
        self._suggested: tuple[object, np.ndarray] | None = None

    def unrated(self) -> Unrated:
        store = self._store
        with store.snapshot():
            current = self._model.current()
            feature_id = current.head.feature_id
            key = feature_id, store.fact(Revision), store.features.count(feature_id)
            if self._kept is None or self._kept[0] != key:
                ids = unrated_texts(store, feature_id, _MOST_OWN)
                ids |= self._worth_rating(current) if len(ids) == _MOST_OWN else {}
                features = (
                    store.features.table(feature_id, np.array(list(ids.values())))
                    if ids
                    else np.empty((0, 0))
                )
                self._kept = key, list(ids), features
            return Unrated(current, *self._kept[1:])

    def _worth_rating(self, current: Current) -> dict[str, int]:
        waiting = self._store.examples.unrated(current.head.feature_id)
        key = current.head.feature_id, len(waiting) // _SUGGESTED_FOR
        if self._suggested is None or self._suggested[0] != key:
            self._suggested = key, best_stored(self._store, self._model, _SUGGESTED_FOR)[:_SUGGESTED]
        ids = np.intersect1d(self._suggested[1], waiting)
        return dict(zip(self._store.examples.texts(ids), ids.tolist(), strict=True))


Candidates = GivenTexts | OwnTexts
