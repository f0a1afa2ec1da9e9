"""The texts that the owner's page ranks. Each is encoded once, so a new ranking is one matrix product."""

import threading
from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from ...protocol.errors import EdgewitError
from ..model import Current, Model
from ..store import Store

MAX_CANDIDATES = 5000
_LISTED = 10
_CHANGES_LISTED = 4
_QUEUED = 200


class Pick(msgspec.Struct, frozen=True):
    """`label` is the model's choice, and `score` the probability of the label that the list is ranked by."""

    text: str
    label: str
    score: float
    unsure: bool


class Rating(msgspec.Struct, frozen=True):
    text: str
    label: str


class Picks(msgspec.Struct, frozen=True, kw_only=True):
    """All but `latest` are about the candidates that have no label from the owner."""

    ranked_by: str
    best: list[Pick]
    unrated: int
    matching: int
    teachers: list[Pick]
    queue: list[str]
    latest: list[Rating]


class Changes(msgspec.Struct, frozen=True):
    """How many other candidates a rating moved to another label, and a few of them."""

    count: int
    some: list[Rating]


class Candidates:
    """Threads may share it. The features stay in memory, so a text is stored only when it is rated."""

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

    def scores(
        self, progress: Callable[[int, int], None] | None = None
    ) -> tuple[tuple[str, ...], np.ndarray]:
        """The labels, and this person's probabilities [texts, labels]."""
        current, features = self._encoded(progress)
        return current.head.labels, current.chances(features)

    def _encoded(self, progress: Callable[[int, int], None] | None = None) -> tuple[Current, np.ndarray]:
        """The model as it is now, and the texts' features for it. A new encoder means encoding again."""
        with self._encoding:
            current = self._model.current()
            if self._features is None or self._features[0] != current.head.feature_id:
                encoder = self._model.encoder(current.bundle)
                self._features = current.head.feature_id, encoder.encode(self._texts, progress)
            return current, self._features[1]

    def picks(self, ranked_by: str | None = None) -> Picks:
        """Rank by a label, or by the last one if the run has no such label."""
        current, features = self._encoded()
        (_, head, personal), scores = current, current.chances(features)
        labels = head.labels
        column = labels.index(ranked_by) if ranked_by in labels else len(labels) - 1
        rows, chosen = self._unrated(), scores.argmax(axis=1)
        best = rows[np.argsort(-scores[rows, column], kind="stable")[:_LISTED]]
        taught = personal.informativeness(head.outputs(features), scores)
        teachers = rows[np.argsort(-taught[rows], kind="stable")]

        def listed(rows: np.ndarray) -> list[Pick]:
            doubts = self._model.is_unsure(scores[rows], features[rows], current).tolist()
            return [
                Pick(self._texts[row], labels[chosen[row]], float(scores[row, column]), unsure)
                for row, unsure in zip(rows, doubts, strict=True)
            ]

        return Picks(
            ranked_by=labels[column],
            best=listed(best),
            teachers=listed(teachers[:_CHANGES_LISTED]),
            unrated=len(rows),
            matching=int((chosen[rows] == column).sum()),
            queue=[self._texts[row] for row in rows[:_QUEUED]],
            latest=[Rating(*row) for row in self._store.latest_feedback(_CHANGES_LISTED)],
        )

    def changes_since(self, before: tuple[tuple[str, ...], np.ndarray]) -> Changes:
        """Compare with an earlier result of `scores`."""
        old, new = ([labels[i] for i in scores.argmax(axis=1)] for labels, scores in (before, self.scores()))
        moved = [Rating(self._texts[row], new[row]) for row in self._unrated() if old[row] != new[row]]
        return Changes(len(moved), moved[:_CHANGES_LISTED])

    def _unrated(self) -> np.ndarray:
        return np.array(self._store.places_of_unknown(self._texts), np.int64)
