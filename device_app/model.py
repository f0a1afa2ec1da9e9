"""A device's model: the frozen encoder, the shared head and the personal part. None of it needs torch."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from ..models.bundle import Bundle
from ..models.evaluation.precision import confidence_of
from ..models.head import Head
from ..models.personal.anchors import Source
from ..models.personal.fitting import LATEST_FEEDBACK, faded, fit_personal, is_due, with_feedback
from ..models.personal.own_head import fit_own_head
from ..models.personal.part import Personal
from ..models.personal.validation import validate
from ..models.personal.verdict import is_presumed, is_unsure, leading_option, pinned
from ..models.survey import Familiar
from ..protocol.errors import EdgewitError
from ..protocol.messages import Metrics
from .label_means import fleet_means, save_fleet_means
from .store import Store, StoredModel, not_joined
from .store.erasing import delete_all
from .store.facts import Alone, Fading, KnownLabel, KnownLabels, OwnLabels
from .store.labels import known_labels
from .store.shards import Dated

if TYPE_CHECKING:
    from ..models.encoder import Encoder

NO_LABELS = "The device has no labels yet. Give a text one with feedback, or add a file of examples."

_SAVED_AT_ONCE = 64
_OWN = "the owner's"
"""In place of a run's id, for own labels."""


class Prediction(msgspec.Struct, frozen=True):
    """`scores` maps each label to its probability for this person, and `label` is the largest.

    `labels` are those that the text is given, likeliest first: that one, or with `multi_label` any number.
    It is `unsure` when the labels are close, or the text is unlike what was learned or illegible to the
    encoder, but never for a text that the owner has labelled. If a precision was asked for, it is `unsure`
    unless it can be given with that, and the `note` says so where none can.
    """

    text: str
    label: str
    scores: dict[str, float]
    unsure: bool = False
    labels: list[str] = []
    note: str = ""


class Current(NamedTuple):
    """The parts that belong together at one moment."""

    bundle: str
    head: Head
    personal: Personal

    @property
    def labels(self) -> tuple[str, ...]:
        """The head's, and then the owner's own."""
        return self.head.labels + self.personal.own_labels

    def options(self, features: np.ndarray, texts: str | Sequence[str]) -> np.ndarray:
        """This person's probabilities for the objective's options, for one text or for many."""
        return self.personal.of_options(self.head.outputs(features), features, texts)

    def chosen(self, probabilities: np.ndarray) -> list[str]:
        """The labels that a text with these is given, likeliest first."""
        places, labels = np.flatnonzero(self.head.objective.decided(probabilities)).tolist(), self.labels
        return [labels[place] for place in sorted(places, key=lambda place: -probabilities[place])]


class Model:
    """Follows the store, so it picks up whatever the agent or another app writes there."""

    def __init__(self, store: Store, threads: int = 1) -> None:
        self._store, self.threads = store, threads
        self._current: Current | None = None
        self._version: int | None = None
        self._familiar: tuple[int | None, Head, Familiar | None] | None = None
        self._encoder: tuple[tuple[str, int], Encoder] | None = None
        self._known: tuple[StoredModel, Current] | None = None  # so that the same bytes are parsed once

    def current(self) -> Current:
        with self._store.turn:
            version = self._store.data_version()
            if self._current is None or version != self._version:
                self._current, self._version = self._load(), version
            return self._current

    def _load(self) -> Current:
        with self._store.snapshot():
            stored = self._store.model()
            if stored is None:
                raise not_joined(self._store.home)
            known, own = self._known, self._store.fact(OwnLabels).names
            if known is None or known[0] != stored or known[1].personal.own_labels != own:
                same_head = known is not None and known[0].head == stored.head
                head = known[1].head if known and same_head else Head.parse(stored.head, is_own=True)
                personal = Personal.parse(stored.personal, head, self._source(head), own) or self._fit(head)
                known = self._known = stored, Current(stored.bundle, head, personal)
        return known[1]

    def _source(self, head: Head) -> Source:
        return Source(partial(self._store.features.table, head.feature_id), self._store.examples.texts)

    def encoder(self, bundle: str) -> "Encoder":
        loaded = self._encoder
        if loaded is None or loaded[0] != (bundle, self.threads):
            from ..models.encoder import Encoder

            encoder = Encoder(Bundle.open(self._store.bundle_path(bundle)), self.threads)
            loaded = self._encoder = (bundle, self.threads), encoder
        return loaded[1]

    def predict(self, text: str, least_confidence: float | None = None) -> Prediction:
        current = self.current()
        labels = current.labels
        if not labels:
            raise EdgewitError(NO_LABELS)
        is_example, feedback = self._store.shards.of_text(text, current.head, current.personal.own_labels)
        features, is_legible = self.encoder(current.bundle).read(text)
        options = current.options(features, text)
        for given in feedback:
            options = pinned(options, given)
        is_doubtful = least_confidence is not None and confidence_of(options[None])[0] < least_confidence
        unsure = not is_example and bool(
            is_doubtful or not is_legible or self.is_unsure(options, features, current)
        )
        probabilities = current.head.objective.by_label(options)
        scores = dict(zip(labels, probabilities.tolist(), strict=True))
        return Prediction(text, labels[probabilities.argmax()], scores, unsure, current.chosen(probabilities))

    def is_unsure(self, options: np.ndarray, features: np.ndarray, current: Current) -> bool:
        with self._store.turn:
            kept = self._familiar
            if kept is None or kept[0] != self._version or kept[1] is not current.head:
                means = fleet_means(self._store, current.head)
                kept = self._familiar = (
                    self._version,
                    current.head,
                    means and Familiar.of(means, current.head),
                )
        head, personal = current.head, current.personal
        if leading_option(personal) is not None:
            fleets = None if head.is_untrained or self._store.is_alone() else head.logits(features)
            if is_presumed(options, personal, fleets):
                return True
        return is_unsure(options, features, personal, kept[2])

    def encode_pending(
        self, limit: int, progress: Callable[[int, int], None] | None = None, *, side_by_side: bool = False
    ) -> int:
        """Encode up to `limit` of the texts that have no features, newest first. Returns how many."""
        bundle, head, _ = self.current()
        pending = self._store.features.unencoded(head.feature_id, limit)
        for start in range(0, len(pending), _SAVED_AT_ONCE):
            ids, texts = zip(*pending[start : start + _SAVED_AT_ONCE], strict=True)
            self._store.features.save(
                head.feature_id,
                zip(ids, self.encoder(bundle).encode(texts, side_by_side=side_by_side), strict=True),
            )
            if progress:
                progress(start + len(ids), len(pending))
        return len(pending)

    def labels(self) -> KnownLabels:
        """The labels with their ids, by which to follow them if the agent renames them meanwhile."""
        with self._store.snapshot():
            known, own = known_labels(self._store, self.current().head.labels), self._store.fact(OwnLabels)
        ids = tuple(KnownLabel(_OWN, each.id, each.name) for each in own.labels)
        return KnownLabels(known.sha256, known.names + own.names, known.ids + ids)

    def learn(
        self, text: str, verdicts: Mapping[str, bool], labels: KnownLabels, *, keeps_others: bool = False
    ) -> None:
        """Store whether some of `labels` apply to a text, and teach that to the personal part, together."""
        store = self._store
        bundle, head, _ = self.current()
        vector = (
            None
            if store.features.is_encoded(head.feature_id, text)
            else self.encoder(bundle).encode_one(text)
        )
        with store.transaction():
            renamed = zip(self.labels().renamed_since(labels, verdicts), verdicts.values(), strict=True)
            text_id = store.examples.rate(text, dict(renamed), keeps_others=keeps_others)
            if vector is not None:
                store.features.save(head.feature_id, [(text_id, vector)])
            _, head, personal = self.current()  # the agent may have installed another meanwhile
            personal = replace(personal, unfitted=personal.unfitted + 1)
            if is_due(personal):
                self.refit()
            else:
                self._save(self._with_feedback(personal, head))

    def refit(self) -> None:
        """Fit the personal part to the examples as they are now, and the head too if there is no fleet's."""
        store = self._store
        with store.transaction(durable=False):
            bundle, head, _ = self.current()
            named = store.fact(Alone).named_head
            if not named:
                store.examples.offer(store.fact(OwnLabels).names)
                self._save(self._fit(head))
                return
            first = Head.parse(named, is_own=True)
            store.examples.offer(first.labels)
            examples = store.shards.dated(first)
            head, means = fit_own_head(first, examples.shard, self._source(first), self._weights(examples))
            save_fleet_means(store, means, head)
            self.install(bundle, head)

    def fade(self, half_life_days: float | None) -> None:
        with self._store.transaction():
            self._store.save(Fading(half_life_days))
            self.refit()

    def _save(self, personal: Personal) -> None:
        bundle, head, _ = self.current()
        stored = StoredModel(bundle, head.data, personal.data)
        self._store.save_personal(stored.personal)
        self._known = stored, Current(bundle, head, personal)
        self._version = None  # read back on next use, since the transaction may yet fail

    def install(self, bundle: str, head: Head) -> None:
        """Predict with this head from now on. Features of any other encoder are dropped."""
        store = self._store
        is_new = bundle != store.bundle()
        with store.transaction(durable=is_new):  # the old bundle's files are about to be deleted
            if is_new:
                store.features.drop_others(head.feature_id)
            store.examples.offer(head.labels + store.fact(OwnLabels).names)
            personal = self._fit(head)
            stored = StoredModel(bundle, head.data, personal.data)
            store.save_model(stored)
            self._known, self._current = (stored, Current(bundle, head, personal)), None

    def forget(self) -> int:
        """Delete the examples and the personal part, from the store and from memory."""
        with self._store.turn:
            count = delete_all(self._store)
            self._current = self._known = None
        return count

    def evaluate(self, head: Head, rival: Head | None) -> Metrics | None:
        with self._store.snapshot():
            shard, means = (
                self._store.shards.whole(head),
                fleet_means(self._store, head),
            )
            return validate(head, rival, shard, Source(self._source(head).features), means)

    def _fit(self, head: Head) -> Personal:
        store = self._store
        own, is_alone = store.fact(OwnLabels).names, store.is_alone()
        examples = store.shards.dated(head, own)
        fleet, weights = None if is_alone else fleet_means(store, head), self._weights(examples)
        personal = fit_personal(
            head, examples.shard, self._source(head), fleet, weights, own_labels=own, is_alone=is_alone
        )
        return self._with_feedback(personal, head)

    def _with_feedback(self, personal: Personal, head: Head) -> Personal:
        latest = self._store.shards.dated_feedback(head, personal.own_labels, LATEST_FEEDBACK)
        return with_feedback(personal, head, latest.shard, self._source(head), self._weights(latest))

    def _weights(self, examples: Dated) -> np.ndarray | None:
        half_life_days = self._store.fact(Fading).half_life_days
        return faded(examples.ages_s, half_life_days) if half_life_days else None
