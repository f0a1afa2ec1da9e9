"""The owner's texts and their labels.

Each row of the table `examples` gives a text one label. Its `given` is 0 for one that was added, and 1 for
feedback. Where a text may have any number of labels, there are two more kinds of row. One whose `given` is
`REJECTED` says that the tag does not apply. One whose label is `NO_TAGS` says that the text has no other tags
than those of its rows. A text with no row at all is waiting to be rated.
"""

import time
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

import msgspec
import numpy as np

from ...models.shard import is_validation
from ...texts.text import NO_TAGS
from .facts import Contribution, Offered, Revision

if TYPE_CHECKING:
    from . import Store

REJECTED = -1

IS_EXAMPLE = (
    "(label != '' OR NOT EXISTS (SELECT 1 FROM examples AS other "
    "WHERE other.text = examples.text AND other.label != '' AND other.given >= 0))"
)
"""Holds for the rows that an owner sees. That with `NO_TAGS` is one only while its text has none."""

_AT_ONCE = 500

Pair = tuple[str, str]
"""A text and a label."""


class Stored(NamedTuple):
    """A row of examples with its text. A text that waits to be rated has one with no `label`."""

    id: int
    text_id: int
    text: str
    label: str | None
    given: int
    added_at: float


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

    def add_unrated(self, texts: Sequence[str]) -> None:
        with self._store.transaction():
            self._add_texts(texts)
            self.revise()

    def complete(self, texts: Iterable[str]) -> None:
        """Note that these have no other tags, among all those that have been offered so far."""
        texts, newest = list(texts), max(self._store.fact(Offered).since.values(), default=0)
        with self._store.transaction():
            self._store.execute_many(
                "DELETE FROM examples WHERE label = '' AND NOT given AND id < ? "
                "AND text = (SELECT id FROM texts WHERE text = ?)",
                ((newest, text) for text in texts),
            )
            self.add([(text, NO_TAGS) for text in texts])

    def offer(self, labels: Sequence[str]) -> None:
        """Texts that were complete before a label came have said nothing of it."""
        known = self._store.fact(Offered).since
        if not known.keys() >= set(labels):
            last = self._store.value("SELECT seq FROM sqlite_sequence WHERE name = 'examples'") or 0
            self._store.save(Offered(dict.fromkeys(labels, last + 1) | known))

    def drop(self, examples: Sequence[Pair]) -> None:
        """Their texts stay, so each must have another label."""
        sql = "DELETE FROM examples WHERE label = ?2 AND text = (SELECT id FROM texts WHERE text = ?1)"
        with self._store.transaction():
            if self._store.execute_many(sql, examples):
                self.revise()

    def held(self, texts: Sequence[str], labels: Collection[str]) -> dict[Pair, int]:
        """The `given` of each row that these texts have with one of the `labels`."""
        sql = (
            "SELECT texts.text, label, given FROM json_each(?) JOIN texts ON texts.text = value "
            "JOIN examples ON examples.text = texts.id"
        )
        found = {}
        for start in range(0, len(texts), _AT_ONCE):
            rows = self._store.rows(sql, msgspec.json.encode(texts[start : start + _AT_ONCE]).decode())
            found |= {(text, label): given for text, label, given in rows if label in labels}
        return found

    def rate(self, text: str, verdicts: Mapping[str, bool], *, keeps_others: bool = False) -> int:
        """Take feedback on whether some labels apply. Returns the text's id."""
        with self._store.transaction():
            self._add_texts([text])
            text_id = self._store.value("SELECT id FROM texts WHERE text = ?", text)
            if not keeps_others:
                self._store.execute("DELETE FROM examples WHERE text = ?", text_id)
            self._store.execute_many(
                "INSERT OR REPLACE INTO examples VALUES (NULL, ?, ?, ?, ?)",
                [
                    (text_id, label, 1 if applies else REJECTED, time.time())
                    for label, applies in verdicts.items()
                ],
            )
            self.revise()
        return text_id

    def everything(self) -> list[Stored]:
        """By their texts, from the one that was labelled longest ago. Those to rate come last."""
        rows = self._store.rows(
            "SELECT examples.id, texts.id, texts.text, label, given, added_at "
            "FROM texts LEFT JOIN examples ON examples.text = texts.id "
            "ORDER BY max(examples.id) OVER (PARTITION BY texts.id) NULLS LAST, texts.id, examples.id"
        )
        return [Stored(*row) for row in rows]

    def restore(self, text: str, verdicts: Mapping[str, int], added_at: float) -> int:
        """Give a text just these labels, each with its `given`. Returns the newest example's id."""
        store = self._store
        self._add_texts([text])
        text_id = store.value("SELECT id FROM texts WHERE text = ?", text)
        store.execute("DELETE FROM examples WHERE text = ?", text_id)
        rows = [(text_id, label, given, added_at or time.time()) for label, given in verdicts.items()]
        store.execute_many("INSERT INTO examples VALUES (NULL, ?, ?, ?, ?)", rows)
        return store.value("SELECT max(id) FROM examples") or 0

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
        """How many texts have each label. `NO_TAGS` counts those that have none."""
        sql = f"SELECT label, count(*) FROM examples WHERE given >= 0 AND {IS_EXAMPLE} GROUP BY label"
        return {row[0]: row[1] for row in self._store.rows(sql)}

    def count_untagged(self, labels: Collection[str]) -> int:
        """How many texts have no tags, although one of these was on offer."""
        since = self._store.fact(Offered).since
        first = min((since[label] for label in labels if label in since), default=None)
        return self._store.value(
            f"SELECT count(*) FROM examples WHERE label = '' AND id >= ? AND {IS_EXAMPLE}", first
        )

    def labels(self) -> set[str]:
        """All that the owner has given or rejected."""
        return {row[0] for row in self._store.rows("SELECT DISTINCT label FROM examples WHERE label != ''")}

    def count_unrated(self) -> int:
        return self._store.value("SELECT count(*) FROM texts WHERE id NOT IN (SELECT text FROM examples)")

    def unrated(self, feature_id: str) -> np.ndarray:
        """The ids of the encoded texts that wait to be rated."""
        sql = "SELECT text FROM features WHERE feature_id = ? AND text NOT IN (SELECT text FROM examples)"
        return np.array([row[0] for row in self._store.rows(f"{sql} ORDER BY text", feature_id)], np.int64)

    def complete_texts(self) -> list[int]:
        """The ids of those that have no tags but their own."""
        return [row[0] for row in self._store.rows("SELECT text FROM examples WHERE label = ''")]

    def latest_feedback(self, limit: int) -> list[str]:
        """The texts of the owner's newest ratings."""
        rows = self._store.rows(
            "SELECT texts.text FROM examples JOIN texts ON texts.id = examples.text "
            "WHERE given GROUP BY texts.id ORDER BY max(examples.id) DESC LIMIT ?",
            limit,
        )
        return [row[0] for row in rows]

    def texts(self, ids: np.ndarray) -> list[str]:
        sql = "SELECT text FROM json_each(?) JOIN texts ON texts.id = value ORDER BY key"
        return [row[0] for row in self._store.rows(sql, msgspec.json.encode(ids.tolist()).decode())]

    def labels_of(self, text: str) -> dict[str, bool]:
        """Each label that a text has here, and whether it came by feedback."""
        sql = "SELECT label, given FROM texts JOIN examples ON examples.text = texts.id WHERE texts.text = ?"
        rows = self._store.rows(f"{sql} AND given >= 0 AND label != ''", text)
        return {row[0]: bool(row[1]) for row in rows}

    def places_of_unknown(self, texts: Sequence[str]) -> list[int]:
        """Where `texts` has one that is no example."""
        sql = (
            "SELECT key FROM json_each(?) WHERE NOT EXISTS (SELECT 1 FROM texts "
            "JOIN examples ON examples.text = texts.id WHERE texts.text = value) ORDER BY key"
        )
        return [row[0] for row in self._store.rows(sql, msgspec.json.encode(texts).decode())]
