"""Taking a rating from the owner's page, and taking the last one back."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from ...models.evaluation.teaching import SETTLED_AFTER, has_settled
from ...protocol.errors import EdgewitError
from ...texts.text import NO_TAGS, match_label, tidy_text
from ..device import Device
from ..examples.adding import checked_labels
from ..store import Store, erasing
from ..store.facts import KnownLabels
from .candidates import Candidates
from .picks import predicted_labels
from .store import StoredLabel, restore_labels, stored_labels

LISTED = 4


class Rating(msgspec.Struct, frozen=True):
    """With `multi_label`, the `label` is a list of all the text's tags."""

    text: str
    label: str | list[str]


class Changes(msgspec.Struct, frozen=True):
    """How many other candidates a rating moved to another label, and a few of them."""

    count: int
    some: list[Rating]


class _Saved(NamedTuple):
    """A rating, the labels at the time, the text's examples before it, and the ids of those that it made.

    A text that was not stored has None before.
    """

    rating: Rating
    labels: KnownLabels
    before: list[StoredLabel] | None
    after: list[int]
    at: float


class Ratings:
    """Threads may share it."""

    def __init__(self, store: Store, device: Device, candidates: Candidates) -> None:
        self._store, self._model, self._device, self._candidates = store, device._model, device, candidates
        self._turn = threading.RLock()
        self._saved: _Saved | None = None
        self._predicted: deque[dict[int, object]] = deque(maxlen=SETTLED_AFTER + 1)
        """After each of the latest ratings, by the texts' hashes, so that no erased text stays here."""

    def save(self, rating: Rating) -> Changes:
        with self._turn:
            text, now = tidy_text(rating.text), time.time()
            with self._store.snapshot():
                labels, before = self._model.labels(), stored_labels(self._store, text)
            checked_labels(rating.label, labels.names, multi_label=self._device.multi_label)
            label = _mapped(rating.label, lambda name: match_label(name, labels.names))
            old = predicted_labels(self._candidates.unrated())
            names = [label] if isinstance(label, str) else [NO_TAGS, *label]
            self._model.learn(text, dict.fromkeys(names, True), labels)
            self._saved = _Saved(Rating(text, label), labels, before, self._example_ids(text), now)
            new = predicted_labels(self._candidates.unrated())
            self._predicted.append({hash(other): label for other, label in new.items()})
        moved = [Rating(other, label) for other, label in new.items() if old.get(other, label) != label]
        return Changes(len(moved), moved[:LISTED])

    def has_settled(self) -> bool:
        """Whether the latest ratings have together changed hardly any prediction."""
        with self._turn:
            return len(self._predicted) > SETTLED_AFTER and has_settled(
                self._predicted[0], self._predicted[-1]
            )

    def undoable(self) -> Rating | None:
        """The page's last rating, with its label's present name, unless its text has changed since."""
        with self._turn:
            saved = self._saved
            if saved is None or saved.after != self._example_ids(saved.rating.text):
                self._saved = None
                return None
            now = self._model.labels()
            label = _mapped(saved.rating.label, lambda name: now.renamed_since(saved.labels, [name])[0])
            return Rating(saved.rating.text, label)

    def undo(self, rating: Rating) -> None:
        """The text gets back the labels that it had. If it was not stored, it is erased."""
        with self._turn:
            if self.undoable() != rating or self._saved is None:
                raise EdgewitError("That is no longer the last rating. Change it under Examples.")
            _, labels, before, _, rated_at = self._saved
            if before is not None:
                with self._store.transaction():
                    names = self._model.labels().renamed_since(labels, (each.label for each in before))
                    renamed = [each._replace(label=name) for each, name in zip(before, names, strict=True)]
                    restore_labels(self._store, rating.text, renamed)
                    self._model.refit()
            else:
                with self._store.transaction():
                    erasing.delete_text(self._store, rating.text, rated_at)
                    self._model.refit()
                erasing.scrub(self._store)
            self._saved = None

    def latest(self) -> list[Rating]:
        examples, multi_label = self._store.examples, self._device.multi_label
        rated = ((text, list(examples.labels_of(text))) for text in examples.latest_feedback(LISTED))
        return [
            Rating(text, labels if multi_label else labels[-1])
            for text, labels in rated
            if labels or (multi_label and examples.held([text], [NO_TAGS]))
        ]

    def _example_ids(self, text: str) -> list[int]:
        return [each.id for each in stored_labels(self._store, text) or ()]


def _mapped(label: str | list[str], change: Callable[[str], str]) -> str | list[str]:
    return change(label) if isinstance(label, str) else list(map(change, label))
