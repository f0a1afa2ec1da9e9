"""The table of events: a run's history, beside its rounds."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from ...storage.sql import Sql

EventKind = Literal[
    "rollback",
    "rollout",
    "settings",
    "labels",
    "backup",
    "rest",
    "wake",
    "sum",
    "pause",
    "resume",
    "stop",
    "revocation",
]

CHANGES: tuple[EventKind, ...] = ("rollback", "rollout", "settings", "labels", "backup")
"""The kinds in which an operator changes the model or its training. Some others come by the thousand."""


class Event(msgspec.Struct, frozen=True):
    """Something that happened after `round` had closed, and before the next did."""

    id: int
    kind: EventKind
    round: int
    text: str
    at: float


class Events:
    """Where `kinds` is None, it stands for them all."""

    def __init__(self, database: Sql) -> None:
        self._database = database

    def add(self, kind: EventKind, round: int, text: str, now: float) -> None:
        """`round` is the last one closed, and `text` is a sentence for the operator."""
        sql = "INSERT INTO events VALUES ((SELECT coalesce(max(id), 0) + 1 FROM events), ?, ?, ?, ?)"
        self._database.execute(sql, kind, round, text, now)

    def count(self, kinds: Sequence[EventKind] | None = None) -> int:
        return self._database.value(f"SELECT count(*) FROM events WHERE {_of_kinds(kinds)}", *kinds or ())

    def latest(self, limit: int, kinds: Sequence[EventKind] | None = None, skip: int = 0) -> list[Event]:
        """From the newest."""
        sql = f"SELECT * FROM events WHERE {_of_kinds(kinds)} ORDER BY id DESC LIMIT ? OFFSET ?"
        return [Event(*row) for row in self._database.rows(sql, *kinds or (), limit, skip)]

    def all(self, kinds: Sequence[EventKind] | None = None) -> list[Event]:
        """From the oldest."""
        sql = f"SELECT * FROM events WHERE {_of_kinds(kinds)} ORDER BY id"
        return [Event(*row) for row in self._database.rows(sql, *kinds or ())]


def _of_kinds(kinds: Sequence[EventKind] | None) -> str:
    return "TRUE" if kinds is None else f"kind IN ({', '.join('?' * len(kinds)) or 'NULL'})"
