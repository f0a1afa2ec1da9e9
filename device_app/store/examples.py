"""The owner's texts and their labels."""

import time
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from ...models.shard import is_validation
from .facts import Contribution, Revision

if TYPE_CHECKING:
    from . import Store

_TEXTS_AND_LABELS = "SELECT texts.text, label FROM examples JOIN texts ON texts.id = examples.text"


class Examples:
    def __init__(self, store: "Store") -> None:
        self._store = store

    def add(self, examples: Sequence[tuple[str, str]], labels: Sequence[str] | None = None) -> int:
        """Add each (text, label) that is new, unless the owner has rated that text. Returns how many.

        Given the run's `labels`, ratings from other runs do not count.
        """
        now = time.time()
        with self._store.transaction():
            rated = self._rated_texts(labels)
            self._add_texts(text for text, _ in examples)
            added = self._store.execute_many(
                "INSERT OR IGNORE INTO examples (text, label, given, added_at) SELECT id, ?, 0, ? FROM texts "
                "WHERE text = ?",
                ((label, now, text) for text, label in examples if text not in rated),
            )
            if added:
                self.revise()
        return added

    def new(self, examples: Sequence[tuple[str, str]], labels: Sequence[str]) -> list[tuple[str, str]]:
        """Those that `add` would add."""
        with self._store.snapshot():
            rated = self._rated_texts(labels)
            held = {(text, label) for text, label in self._store.rows(_TEXTS_AND_LABELS)}
        return [pair for pair in dict.fromkeys(examples) if pair not in held and pair[0] not in rated]

    def _rated_texts(self, labels: Sequence[str] | None) -> set[str]:
        rows = self._store.rows(f"{_TEXTS_AND_LABELS} WHERE given")
        return {text for text, label in rows if labels is None or label in labels}

    def set_label(self, text: str, label: str) -> int:
        """Make `label` the text's only one. Returns the text's id."""
        with self._store.transaction():
            self._add_texts([text])
            text_id = self._store.value("SELECT id FROM texts WHERE text = ?", text)
            self._store.execute("DELETE FROM examples WHERE text = ?", text_id)
            self._store.execute("INSERT INTO examples VALUES (NULL, ?, ?, 1, ?)", text_id, label, time.time())
            self.revise()
        return text_id

    def _add_texts(self, texts: Iterable[str]) -> None:
        rows = ((text, is_validation(text)) for text in texts)
        last = self._store.value("SELECT max(id) FROM texts") or 0
        self._store.execute_many("INSERT OR IGNORE INTO texts (text, validation) VALUES (?, ?)", rows)
        self._store.execute("INSERT INTO backlog SELECT id FROM texts WHERE id > ?", last)

    def revise(self) -> None:
        """Note that the examples have changed."""
        revision = self._store.fact(Revision)
        self._store.save(revision, examples=revision.examples + 1)

    def has_news(self) -> bool:
        """Whether the device has yet to train since it joined, or since its examples changed."""
        return self._store.fact(Contribution).revision != self._store.fact(Revision).examples

    def label_counts(self) -> dict[str, int]:
        return {
            row[0]: row[1] for row in self._store.rows("SELECT label, count(*) FROM examples GROUP BY label")
        }

    def latest_feedback(self, limit: int) -> list[tuple[str, str]]:
        """The text and label of the owner's newest ratings."""
        rows = self._store.rows(
            "SELECT texts.text, label FROM examples JOIN texts ON texts.id = examples.text "
            "WHERE given ORDER BY examples.id DESC LIMIT ?",
            limit,
        )
        return [(row[0], row[1]) for row in rows]

    def texts(self, ids: np.ndarray) -> list[str]:
        sql = "SELECT text FROM json_each(?) JOIN texts ON texts.id = value ORDER BY key"
        return [row[0] for row in self._store.rows(sql, msgspec.json.encode(ids.tolist()).decode())]

    def labels_of(self, text: str) -> dict[str, bool]:
        """Each label that a text has here, and whether it came by feedback."""
        sql = "SELECT label, given FROM texts JOIN examples ON examples.text = texts.id WHERE texts.text = ?"
        return {row[0]: bool(row[1]) for row in self._store.rows(sql, text)}

    def places_of_unknown(self, texts: Sequence[str]) -> list[int]:
        """Where `texts` has one that is not stored."""
        sql = "SELECT key FROM json_each(?) WHERE value NOT IN (SELECT text FROM texts) ORDER BY key"
        return [row[0] for row in self._store.rows(sql, msgspec.json.encode(texts).decode())]
