"""Taking a rating from the owner's page, and taking the last one back."""

import threading
from typing import NamedTuple

import msgspec

from ...protocol.errors import EdgewitError
from ...texts.text import match_label, tidy_text
from ..device import Device
from ..model import Model
from ..store import Store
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
    """A rating, the run's labels at the time, and the text's own before and after it."""

    rating: Rating
    labels: tuple[str, ...]
    before: list[StoredLabel]
    after: list[StoredLabel]


class Ratings:
    """Threads may share it."""

    def __init__(self, store: Store, model: Model, device: Device, candidates: Candidates) -> None:
        self._store, self._model, self._device, self._candidates = store, model, device, candidates
        self._turn = threading.RLock()
        self._saved: _Saved | None = None

    def save(self, rating: Rating) -> Changes:
        with self._turn:
            labels = self._device.labels
            text, label = tidy_text(rating.text), match_label(rating.label, labels)
            old, before = predicted_labels(self._candidates.unrated()), stored_labels(self._store, text)
            self._device.feedback(text, label)
            self._saved = _Saved(Rating(text, label), labels, before, stored_labels(self._store, text))
            new = predicted_labels(self._candidates.unrated())
        moved = [Rating(other, now) for other, now in new.items() if old.get(other, now) != now]
        return Changes(len(moved), moved[:LISTED])

    def undoable(self) -> Rating | None:
        """The page's last rating, unless its text or the run's labels have changed since."""
        with self._turn:
            saved = self._saved
            if saved is None:
                return None
            if (saved.labels, saved.after) == (
                self._device.labels,
                stored_labels(self._store, saved.rating.text),
            ):
                return saved.rating
            self._saved = None
            return None

    def undo(self, rating: Rating) -> None:
        """The text gets back the labels that it had. If it had none, it is erased."""
        with self._turn:
            if self.undoable() != rating or self._saved is None:
                raise EdgewitError("That is no longer the last rating. Change it under Your examples.")
            if self._saved.before:
                with self._store.transaction():
                    restore_labels(self._store, rating.text, self._saved.before)
                    self._model.refit()
            else:
                self._device.remove(rating.text)
            self._saved = None

    def latest(self) -> list[Rating]:
        return [Rating(*row) for row in self._store.examples.latest_feedback(LISTED)]
