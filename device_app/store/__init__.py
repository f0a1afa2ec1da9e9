"""A device's private store: examples, cached features, its model and what it has sent."""

import os
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

import msgspec
import numpy as np
import platformdirs

from ...models.shard import Shard, is_validation
from ...protocol.errors import EdgewitError
from ...storage.database import Database
from .facts import Backlog, Contribution, Fact, Link, Revision, StrategyMemory, Traffic

_TEXTS_AND_LABELS = "SELECT texts.text, label FROM examples JOIN texts ON texts.id = examples.text"
STORE = "device.sqlite3"
MIGRATIONS = tuple(
    Path(__file__).with_name(name).read_text(encoding="utf-8")
    for name in ("schema.sql", *(f"version_{number}.sql" for number in range(2, 5)))
)
SENT_KEPT = 200

_Fact = TypeVar("_Fact", bound=Fact)
_ROWS_AT_ONCE = 256
_ENCODED = (
    "SELECT texts.id, label, validation, added_at FROM examples JOIN texts ON texts.id = examples.text "
    "WHERE EXISTS (SELECT 1 FROM features WHERE feature_id = ? AND features.text = texts.id)"
)


class Dated(NamedTuple):
    """Examples, and how much older each is than the device's newest, so that silence alone fades nothing."""

    shard: Shard
    ages_s: np.ndarray


class Sent(NamedTuple):
    """A request that left the device. `body` is None once it has been erased.

    `recipient` is empty if the first release sent it before the device last joined.
    """

    sent_at: float
    request: str
    size: int
    body: bytes | None
    times: int
    recipient: str = ""


class StoredModel(NamedTuple):
    """The shared head to predict with, its bundle, and the personal part fitted to it."""

    bundle: str
    head: bytes
    personal: bytes


class Upload(NamedTuple):
    """A delta that waits for the coordinator's receipt."""

    task: str
    examples: int
    body: bytes


def default_home() -> Path:
    return Path(os.environ.get("EDGEWIT_HOME") or platformdirs.user_data_path("edgewit") / "device")


def not_joined(home: Path) -> EdgewitError:
    return EdgewitError(
        f"The device in {home} has not joined a run. Run `edgewit device join URL --token TOKEN`, "
        "or name another folder with --home."
    )


class Store(Database):
    """The agent, its worker and any number of apps may have it open at once."""

    def __init__(self, home: Path, *, create: bool = False) -> None:
        if create:
            home.mkdir(mode=0o700, parents=True, exist_ok=True)
        elif not (home / STORE).is_file():
            raise not_joined(home)
        super().__init__(home / STORE, MIGRATIONS, create=create, or_read=True)
        self.home = home

    def bundle_path(self, bundle: str) -> Path:
        return self.home / "bundles" / bundle

    def fact(self, kind: type[_Fact]) -> _Fact:
        value = self.value("SELECT value FROM facts WHERE name = ?", kind.__name__)
        return kind() if value is None else self.decoded(value, kind)

    def save(self, fact: Fact, **changes: object) -> None:
        value = msgspec.json.encode(msgspec.structs.replace(fact, **changes))
        with self.transaction():
            self.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", type(fact).__name__, value)

    def model(self) -> StoredModel | None:
        row = self.row("SELECT bundle, head, personal FROM model")
        return None if row is None else StoredModel(*row)

    def bundle(self) -> str | None:
        return self.value("SELECT bundle FROM model")

    def save_model(self, model: StoredModel) -> None:
        self.execute(
            "INSERT OR REPLACE INTO model (rowid, bundle, head, personal) VALUES (1, ?, ?, ?)", *model
        )

    def save_personal(self, personal: bytes) -> None:
        self.execute("UPDATE model SET personal = ?", personal)

    def add_examples(self, examples: Sequence[tuple[str, str]], labels: Sequence[str] | None = None) -> int:
        """Add each (text, label) that is new, unless the owner has rated that text. Returns how many.

        Given the run's `labels`, ratings from other runs do not count.
        """
        now = time.time()
        with self.transaction():
            rated = self._rated_texts(labels)
            self._add_texts(text for text, _ in examples)
            added = self.execute_many(
                "INSERT OR IGNORE INTO examples (text, label, given, added_at) SELECT id, ?, 0, ? FROM texts "
                "WHERE text = ?",
                ((label, now, text) for text, label in examples if text not in rated),
            )
            if added:
                self.revise()
        return added

    def new_examples(
        self, examples: Sequence[tuple[str, str]], labels: Sequence[str]
    ) -> list[tuple[str, str]]:
        """Those that `add_examples` would add."""
        with self.snapshot():
            rated = self._rated_texts(labels)
            held = {(text, label) for text, label in self.rows(_TEXTS_AND_LABELS)}
        return [pair for pair in dict.fromkeys(examples) if pair not in held and pair[0] not in rated]

    def _rated_texts(self, labels: Sequence[str] | None) -> set[str]:
        rows = self.rows(f"{_TEXTS_AND_LABELS} WHERE given")
        return {text for text, label in rows if labels is None or label in labels}

    def set_label(self, text: str, label: str) -> int:
        """Make `label` the text's only one. Returns the text's id."""
        with self.transaction():
            self._add_texts([text])
            text_id = self.value("SELECT id FROM texts WHERE text = ?", text)
            self.execute("DELETE FROM examples WHERE text = ?", text_id)
            self.execute("INSERT INTO examples VALUES (NULL, ?, ?, 1, ?)", text_id, label, time.time())
            self.revise()
        return text_id

    def _add_texts(self, texts: Iterable[str]) -> None:
        rows = ((text, is_validation(text)) for text in texts)
        last = self.value("SELECT max(id) FROM texts") or 0
        self.execute_many("INSERT OR IGNORE INTO texts (text, validation) VALUES (?, ?)", rows)
        self.execute("INSERT INTO backlog SELECT id FROM texts WHERE id > ?", last)

    def revise(self) -> None:
        """Note that the examples have changed."""
        revision = self.fact(Revision)
        self.save(revision, examples=revision.examples + 1)

    def has_news(self) -> bool:
        """Whether the device has yet to train since it joined, or since its examples changed."""
        return self.fact(Contribution).revision != self.fact(Revision).examples

    def label_counts(self) -> dict[str, int]:
        return {row[0]: row[1] for row in self.rows("SELECT label, count(*) FROM examples GROUP BY label")}

    def latest_feedback(self, limit: int) -> list[tuple[str, str]]:
        """The text and label of the owner's newest ratings."""
        rows = self.rows(
            "SELECT texts.text, label FROM examples JOIN texts ON texts.id = examples.text "
            "WHERE given ORDER BY examples.id DESC LIMIT ?",
            limit,
        )
        return [(row[0], row[1]) for row in rows]

    def labels_of(self, text: str) -> dict[str, bool]:
        """Each label that a text has here, and whether it came by feedback."""
        sql = "SELECT label, given FROM texts JOIN examples ON examples.text = texts.id WHERE texts.text = ?"
        return {row[0]: bool(row[1]) for row in self.rows(sql, text)}

    def places_of_unknown(self, texts: Sequence[str]) -> list[int]:
        """Where `texts` has one that is not stored."""
        sql = "SELECT key FROM json_each(?) WHERE value NOT IN (SELECT text FROM texts) ORDER BY key"
        return [row[0] for row in self.rows(sql, msgspec.json.encode(texts).decode())]

    def is_encoded(self, feature_id: str, text: str) -> bool:
        sql = (
            "SELECT 1 FROM texts JOIN features ON features.text = id AND feature_id = ? WHERE texts.text = ?"
        )
        return bool(self.value(sql, feature_id, text))

    def count_encoded(self, feature_id: str) -> int:
        return self.value("SELECT count(*) FROM features WHERE feature_id = ?", feature_id)

    def drop_other_features(self, feature_id: str) -> None:
        self.execute("DELETE FROM features WHERE feature_id != ?", feature_id)
        self._list_backlog(feature_id)

    def _list_backlog(self, feature_id: str) -> None:
        """Go through all the texts, once for each encoder."""
        if self.fact(Backlog).feature_id == feature_id:
            return
        with self.transaction(durable=False):
            self.execute("DELETE FROM backlog")
            self.execute(
                "INSERT INTO backlog SELECT id FROM texts WHERE NOT EXISTS "
                "(SELECT 1 FROM features WHERE feature_id = ? AND features.text = texts.id)",
                feature_id,
            )
            self.save(Backlog(feature_id))

    def unencoded(self, feature_id: str, limit: int) -> list[tuple[int, str]]:
        """The id and text of the newest texts that have no features yet."""
        self._list_backlog(feature_id)
        sql = "SELECT id, texts.text FROM backlog JOIN texts ON id = backlog.text ORDER BY backlog.text DESC"
        return [(row[0], row[1]) for row in self.rows(f"{sql} LIMIT ?", limit)]

    def save_features(self, feature_id: str, vectors: Iterable[tuple[int, np.ndarray]]) -> None:
        """Cache features by text id. Those of a text that was forgotten meanwhile are dropped."""
        rows = [(feature_id, vector.astype("<f4").tobytes(), text_id) for text_id, vector in vectors]
        with self.transaction(durable=False):
            self.execute_many("INSERT OR IGNORE INTO features SELECT ?, id, ? FROM texts WHERE id = ?", rows)
            if self.fact(Backlog).feature_id == feature_id:
                self.execute_many("DELETE FROM backlog WHERE text = ?", [row[2:] for row in rows])

    def features(self, feature_id: str, text_ids: Sequence[int]) -> Iterator[np.ndarray]:
        """The features of encoded texts, in order and a block at a time, so that memory stays small."""
        for start in range(0, len(text_ids), _ROWS_AT_ONCE):
            wanted = text_ids[start : start + _ROWS_AT_ONCE]
            marks = ",".join("?" * len(wanted))
            sql = f"SELECT text, vector FROM features WHERE feature_id = ? AND text IN ({marks})"
            vectors = {row[0]: row[1] for row in self.rows(sql, feature_id, *wanted)}
            yield np.frombuffer(b"".join(vectors[text] for text in wanted), "<f4").reshape(len(wanted), -1)

    def table(self, feature_id: str, text_ids: np.ndarray) -> np.ndarray:
        """The features of one encoded text or more, as [texts, width]."""
        return np.concatenate(list(self.features(feature_id, text_ids.tolist())))

    def examples_since(self, feature_id: str, labels: Sequence[str], example: int) -> tuple[Shard, int]:
        """As `shard`, but of those after the example with that id. Also returns the newest id."""
        rows = self.rows(f"{_ENCODED} AND examples.id > ? ORDER BY examples.id", feature_id, example)
        return self._dated(rows, labels).shard, self.value("SELECT max(id) FROM examples") or 0

    def shard(self, feature_id: str, labels: Sequence[str]) -> Shard:
        """The encoded examples that have one of `labels`. Its rows are text ids."""
        return self.dated_examples(feature_id, labels).shard

    def dated_examples(self, feature_id: str, labels: Sequence[str]) -> Dated:
        return self._dated(self.rows(f"{_ENCODED} ORDER BY examples.id", feature_id), labels)

    def dated_feedback(self, feature_id: str, labels: Sequence[str], limit: int) -> Dated:
        """The newest of the examples that came by feedback."""
        rows = self.rows(f"{_ENCODED} AND given ORDER BY examples.id DESC LIMIT ?", feature_id, limit)
        return self._dated(rows[::-1], labels)

    def _dated(self, rows: Sequence[sqlite3.Row], labels: Sequence[str]) -> Dated:
        index = {label: place for place, label in enumerate(labels)}
        usable = ((text, index[label], side, at) for text, label, side, at in rows if label in index)
        texts, places, sides, times = np.fromiter(usable, np.dtype((np.float64, 4))).T
        shard = Shard(self.fact(Link).name, texts.astype(np.int64), places.astype(np.int64), sides > 0)
        newest = self.value("SELECT added_at FROM examples ORDER BY id DESC LIMIT 1") or 0.0
        return Dated(shard, times.max(initial=newest) - times)

    def queue_upload(self, upload: Upload) -> None:
        self.execute("INSERT OR IGNORE INTO outbox VALUES (?, ?, ?)", *upload)

    def next_upload(self) -> Upload | None:
        row = self.row("SELECT task, examples, body FROM outbox")
        return None if row is None else Upload(*row)

    def count_queued(self) -> int:
        return self.value("SELECT count(*) FROM outbox")

    def finish_upload(self, task: str, recipient: str) -> None:
        with self.transaction(durable=False):  # sending it again would do no harm
            self.execute("DELETE FROM outbox WHERE task = ?", task)
            traffic = self.fact(Traffic)
            uploads_to = traffic.uploads_to | {recipient: traffic.uploads_to.get(recipient, 0) + 1}
            self.save(traffic, uploads=traffic.uploads + 1, uploads_to=uploads_to)

    def drop_run_state(self) -> None:
        """Delete what was meant for one run alone."""
        with self.transaction():
            self.execute("DELETE FROM outbox")
            self.save(StrategyMemory())

    def note_sent(self, request: str, body: bytes, recipient: str) -> None:
        """Add a request to the owner's record of what has left the device."""
        with self.transaction(durable=False):
            repeated = self.execute(
                "UPDATE sent SET times = times + 1, sent_at = ? "
                "WHERE id = (SELECT max(id) FROM sent) AND request = ? AND body = ? AND recipient = ?",
                *(time.time(), request, body, recipient),
            )
            if not repeated:
                sql = "INSERT INTO sent VALUES (NULL, ?, ?, ?, ?, 1, ?)"
                self.execute(sql, time.time(), request, len(body), body, recipient)
                self.execute("DELETE FROM sent WHERE id <= last_insert_rowid() - ?", SENT_KEPT)
            traffic = self.fact(Traffic)
            self.save(traffic, bytes=traffic.bytes + len(body))

    def sent(self) -> list[Sent]:
        """The latest requests that had a body, newest first."""
        rows = self.rows("SELECT * FROM sent ORDER BY id DESC")  # a read-only store may lack newer columns
        return [Sent(*row[1:]) for row in rows]
