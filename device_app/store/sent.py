"""The owner's record of what has left the device."""

import time
from typing import TYPE_CHECKING, NamedTuple

from .facts import Traffic

if TYPE_CHECKING:
    from . import Store

SENT_KEPT = 200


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


class SentLog:
    def __init__(self, store: "Store") -> None:
        self._store = store

    def note(self, request: str, body: bytes, recipient: str) -> None:
        with self._store.transaction(durable=False):
            sql = (
                "UPDATE sent SET times = times + 1, sent_at = ? "
                "WHERE id = (SELECT max(id) FROM sent) AND request = ? AND body = ? AND recipient = ?"
            )
            repeated = self._store.execute(sql, time.time(), request, body, recipient)
            if not repeated:
                sql = "INSERT INTO sent VALUES (NULL, ?, ?, ?, ?, 1, ?)"
                self._store.execute(sql, time.time(), request, len(body), body, recipient)
                self._store.execute("DELETE FROM sent WHERE id <= last_insert_rowid() - ?", SENT_KEPT)
            traffic = self._store.fact(Traffic)
            self._store.save(traffic, bytes=traffic.bytes + len(body))

    def latest(self) -> list[Sent]:
        """The latest requests that had a body, newest first."""
        rows = self._store.rows(
            "SELECT * FROM sent ORDER BY id DESC"
        )  # a read-only store may lack newer columns
        return [Sent(*row[1:]) for row in rows]
