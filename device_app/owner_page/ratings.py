"""Taking a rating from the owner's page, and taking the last one back."""

import threading
from typing import NamedTuple

import msgspec

from ...protocol.errors import EdgewitError
from ...texts.text import match_label, tidy_text
from ..device import Device
from ..store import Store
from ..store.facts import KnownLabels
from .candidates import Candidates
from .picks import predicted_labels
from .store import StoredLabel, restore_labels, stored_labels

LISTED = 4


class Rating(msgspec.Struct, frozen=True):
    text: str
    label: str


class Changes(msgspec.Struct, frozen=True):
    """How many other candidates a rating moved to another label, and a few of them."""

    count: int
    some: list[Rating]


class _Saved(NamedTuple):
    """A rating, the labels at the time, the text's examples before it, and the id of the one that it made."""

    rating: Rating
    labels: KnownLabels
    before: list[StoredLabel]
    after: list[int]


class Ratings:
    """Threads may share it."""

    def __init__(self, store: Store, device: Device, candidates: Candidates) -> None:
        self._store, self._model, self._device, self._candidates = store, device._model, device, candidates
        self._turn = threading.RLock()
        self._saved: _Saved | None = None

    def save(self, rating: Rating) -> Changes:
        with self._turn:
            text = tidy_text(rating.text)
            with self._store.snapshot():
                labels, before = self._model.labels(), stored_labels(self._store, text)
            label = match_label(rating.label, labels.names)
            old = predicted_labels(self._candidates.unrated())
            self._model.learn(text, label, labels)
            self._saved = _Saved(Rating(text, label), labels, before, self._example_ids(text))
            new = predicted_labels(self._candidates.unrated())
        moved = [Rating(other, now) for other, now in new.items() if old.get(other, now) != now]
        return Changes(len(moved), moved[:LISTED])

    def undoable(self) -> Rating | None:
        """The page's last rating, with its label's present name, unless its text has changed since."""
        with self._turn:
            saved = self._saved
            if saved is None or saved.after != self._example_ids(saved.rating.text):
                self._saved = None
                return None
            [label] = self._model.labels().renamed_since(saved.labels, [saved.rating.label])
            return Rating(saved.rating.text, label)

    def undo(self, rating: Rating) -> None:
        """The text gets back the labels that it had. If it had none, it is erased."""
        with self._turn:
            if self.undoable() != rating or self._saved is None:
                raise EdgewitError("That is no longer the last rating. Change it under Your examples.")
            _, labels, before, _ = self._saved
            if before:
                with self._store.transaction():
                    names = self._model.labels().renamed_since(labels, (each.label for each in before))
                    renamed = [each._replace(label=name) for each, name in zip(before, names, strict=True)]
                    restore_labels(self._store, rating.text, renamed)
                    self._model.refit()
            else:
                self._device.remove(rating.text)
            self._saved = None

    def latest(self) -> list[Rating]:
        return [Rating(*row) for row in self._store.examples.latest_feedback(LISTED)]

    def _example_ids(self, text: str) -> list[int]:
        return [each.id for each in stored_labels(self._store, text)]
