"""The owner's texts and their labels."""

import time
from collections.abc import Collection, Iterable, Sequence
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from ...models.shard import is_validation
from .facts import Contribution, Revision

if TYPE_CHECKING:
    from . import Store

_AT_ONCE = 500

Pair = tuple[str, str]
"""A text and a label."""


class Examples:
    def __init__(self, store: "Store") -> None:
        self._store = store

    def add(self, examples: Sequence[Pair]) -> None:
        """Add each (text, label) that is new."""
        now = time.time()
        with self._store.transaction():
            self._add_texts(text for text, _ in examples)
            if self._store.execute_many(
                "INSERT OR IGNORE INTO examples (text, label, given, added_at) SELECT id, ?, 0, ? FROM texts "
                "WHERE text = ?",
                ((label, now, text) for text, label in examples),
            ):
                self.revise()

    def drop(self, examples: Sequence[Pair]) -> None:
        """Their texts stay, so each must have another label."""
        sql = "DELETE FROM examples WHERE label = ?2 AND text = (SELECT id FROM texts WHERE text = ?1)"
        with self._store.transaction():
            if self._store.execute_many(sql, examples):
                self.revise()

    def compare(self, examples: Sequence[Pair], labels: Collection[str]) -> tuple[list[Pair], list[Pair]]:
        """Those of the `examples` that are new, and the other labels that earlier files gave their texts.

        A text that the owner has rated is in neither. Only the `labels` in use count.
        """
        pairs, held, rated = dict.fromkeys(examples), {}, set()
        texts = list(dict.fromkeys(text for text, _ in pairs))
        sql = (
            "SELECT texts.text, label, given FROM json_each(?) JOIN texts ON texts.text = value "
            "JOIN examples ON examples.text = texts.id"
        )
        for start in range(0, len(texts), _AT_ONCE):
            some = msgspec.json.encode(texts[start : start + _AT_ONCE]).decode()
            for text, label, given in self._store.rows(sql, some):
                if label in labels:
                    held[text, label] = None
                    rated.update([text] * given)
        new = [pair for pair in pairs if pair not in held and pair[0] not in rated]
        return new, [pair for pair in held if pair not in pairs and pair[0] not in rated]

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
