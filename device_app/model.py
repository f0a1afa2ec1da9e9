"""A device's model: the frozen encoder, the shared head and the personal part. None of it needs torch."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from ..models.bundle import Bundle
from ..models.head import Head
from ..models.personal import Personal, faded, fit_personal, validate
from ..models.shard import Shard, is_validation
from ..protocol.messages import Metrics
from .store import Store, StoredModel, not_joined
from .store.facts import Fading, Revision

if TYPE_CHECKING:
    from ..models.encoder import Encoder

_HEADS_REMEMBERED = 3
_SAVED_AT_ONCE = 64


class Prediction(msgspec.Struct, frozen=True):
    """`scores` maps each label to its probability for this person, and `label` is the largest."""

    text: str
    label: str
    scores: dict[str, float]


class Current(NamedTuple):
    """The parts that belong together at one moment."""

    bundle: str
    head: Head
    personal: Personal

    def logits(self, features: np.ndarray) -> np.ndarray:
        """This person's logits, for one text's features or for [texts, features]."""
        return self.personal.apply(self.head.outputs(features))


class Model:
    """Follows the store, so it picks up whatever the agent or another app writes there."""

    def __init__(self, store: Store, threads: int = 1) -> None:
        self._store, self.threads = store, threads
        self._current: Current | None = None
        self._version: int | None = None
        self._encoder: tuple[tuple[str, int], Encoder] | None = None
        self._outputs: dict[str, dict[int, np.ndarray]] = {}  # by head, then by text id
        self._erasures = 0
        self._fitted: tuple[object, Shard, np.ndarray] | None = None  # the last fit's moment and its inputs

    def current(self) -> Current:
        with self._store.turn:
            version = self._store.data_version()
            if self._current is None or version != self._version:
                self._current, self._version = self._load(), version
            return self._current

    def _load(self) -> Current:
        stored = self._store.model()
        if stored is None:
            raise not_joined(self._store.home)
        same_head = self._current is not None and self._current.head.data == stored.head
        head = self._current.head if self._current and same_head else Head.parse(stored.head)
        return Current(stored.bundle, head, Personal.parse(stored.personal, head))

    def encoder(self, bundle: str) -> "Encoder":
        loaded = self._encoder
        if loaded is None or loaded[0] != (bundle, self.threads):
            from ..models.encoder import Encoder

            encoder = Encoder(Bundle.open(self._store.bundle_path(bundle)), self.threads)
            loaded = self._encoder = (bundle, self.threads), encoder
        return loaded[1]

    def predict(self, text: str) -> Prediction:
        current = self.current()
        labels, logits = current.head.labels, current.logits(self.encoder(current.bundle).encode_one(text))
        # A softmax in plain Python: for a few labels, NumPy's calls cost more than the arithmetic.
        largest = max(values := logits.tolist())
        total = sum(odds := [math.exp(value - largest) for value in values])
        scores = {label: chance / total for label, chance in zip(labels, odds, strict=True)}
        return Prediction(text, labels[values.index(largest)], scores)

    def encode_pending(self, limit: int, progress: Callable[[int, int], None] | None = None) -> int:
        """Encode up to `limit` of the texts that have no features, newest first. Returns how many."""
        bundle, head, _ = self.current()
        pending = self._store.unencoded(head.feature_id, limit)
        for start in range(0, len(pending), _SAVED_AT_ONCE):
            ids, texts = zip(*pending[start : start + _SAVED_AT_ONCE], strict=True)
            self._store.save_features(
                head.feature_id, zip(ids, self.encoder(bundle).encode(texts), strict=True)
            )
            self._fitted = None
            if progress:
                progress(start + len(ids), len(pending))
        return len(pending)

    def learn(self, text: str, label: str) -> None:
        """Store one label and refit the personal part, together."""
        store = self._store
        bundle, head, _ = self.current()
        vector = None if store.is_encoded(head.feature_id, text) else self.encoder(bundle).encode_one(text)
        with store.transaction():
            now = self._moment(head) if self.current().head is head else None
            fitted = self._fitted if self._fitted and self._fitted[0] == now else None
            text_id = store.set_label(text, label)
            if vector is not None:
                store.save_features(head.feature_id, [(text_id, vector)])
            if (
                fitted is None
                or vector is None
                or text_id in fitted[1].rows
                or store.fact(Fading).half_life_days
            ):
                return self.refit()
            # Nothing else has changed, so there is no need to read every example again.
            _, old, outputs = fitted
            shard = Shard(
                old.device,
                np.append(old.rows, text_id),
                np.append(old.labels, head.labels.index(label)),
                np.append(old.validation, is_validation(text)),
            )
            personal = self._fit_to(head, shard, np.concatenate([outputs, head.outputs(vector[None])]))
            self._save(personal)

    def refit(self) -> None:
        """Fit the personal part to the examples as they are now."""
        with self._store.transaction(durable=False):
            self._save(self._fit(self.current().head))

    def fade(self, half_life_days: float | None) -> None:
        with self._store.transaction():
            self._store.save(Fading(half_life_days))
            self.refit()

    def _save(self, personal: Personal) -> None:
        self._store.save_personal(personal.data)
        self._version = None  # read back on next use, since the transaction may yet fail

    def install(self, bundle: str, head: Head) -> None:
        """Predict with this head from now on. Features of any other encoder are dropped."""
        store = self._store
        is_new = bundle != store.bundle()
        with store.transaction(durable=is_new):  # the old bundle's files are about to be deleted
            if is_new:
                store.drop_other_features(head.feature_id)
            store.save_model(StoredModel(bundle, head.data, self._fit(head).data))
            self._current = None

    def forget(self) -> int:
        """Erase the examples and the personal part, from the disk and from memory."""
        with self._store.turn:
            count = self._store.erase()
            self._current, self._fitted, self._outputs = None, None, {}
            self._store.scrub()
        return count

    def evaluate(self, head: Head, rival: Head | None) -> Metrics | None:
        with self._store.snapshot():
            shard = self._store.shard(head.feature_id, head.labels)
            return validate(
                self._outputs_of(head, shard), shard, rival and self._outputs_of(rival, shard), head.rank
            )

    def _fit(self, head: Head) -> Personal:
        shard = self._store.shard(head.feature_id, head.labels)
        return self._fit_to(head, shard, self._outputs_of(head, shard))

    def _fit_to(self, head: Head, shard: Shard, outputs: np.ndarray) -> Personal:
        self._fitted = self._moment(head), shard, outputs
        half_life_days = self._store.fact(Fading).half_life_days
        weights = (
            faded(self._store.ages_s(head.feature_id, head.labels), half_life_days)
            if half_life_days
            else None
        )
        return fit_personal(outputs, shard, head.rank, weights)

    def _moment(self, head: Head) -> object:
        """Changes with the head, with the examples, and with whatever another process writes."""
        return head.sha256, self._store.fact(Revision), self._store.data_version()

    def _outputs_of(self, head: Head, shard: Shard) -> np.ndarray:
        """The head's outputs for each example. Only texts that are new to this head are read in."""
        erasures = self._store.fact(Revision).erasures
        if erasures != self._erasures:
            self._outputs, self._erasures = {}, erasures
        known = self._outputs[head.sha256] = self._outputs.pop(head.sha256, {})
        if len(self._outputs) > _HEADS_REMEMBERED:
            del self._outputs[next(iter(self._outputs))]
        text_ids = shard.rows.tolist()
        missing = [text for text in text_ids if text not in known]
        blocks = self._store.features(head.feature_id, missing)
        known.update(zip(missing, (row for block in blocks for row in head.outputs(block)), strict=True))
        return np.array([known[text] for text in text_ids], np.float32).reshape(-1, head.matrix.shape[1])
