"""The processes that serve one PostgreSQL store find each other by its locks and notifications.

Each has a session that holds SERVING, shared, and one of them holds LEADING too. The database takes both from
a process that dies or falls silent. Nothing but liveness rests on them: every write is made under WRITING.
A process that cannot write gives up LEADING, so that one that can moves the rounds on.
"""

import logging
import selectors
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Self

import psycopg

from ..sql import StoreError
from .server import LEADING, LOCKS, SERVING, SILENCE_S, WRITING, Server, session_id

log = logging.getLogger(__name__)

_POLL_S = 0.5
_CHANNEL = "edgewit"
_HOLDERS = (
    f"SELECT pid FROM pg_locks WHERE locktype = 'advisory' AND granted AND classid = {LOCKS} "
    "AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) AND objid ="
)
# The database's timeouts pass over a session that froze halfway through sending or receiving a statement.
_END_THE_STUCK = (
    "SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity "
    f"WHERE pid IN ({_HOLDERS} {WRITING}) AND wait_event_type = 'Client' "
    f"AND state_change < now() - interval '{SILENCE_S} s' AND application_name NOT IN "
    f"(SELECT application_name FROM pg_stat_activity WHERE pid IN ({_HOLDERS} {SERVING}))"
)
_POLL = (
    f"SELECT CASE WHEN $1 THEN pg_try_advisory_lock({LOCKS}, {LEADING}) END, "
    f"(SELECT count(*) FROM ({_HOLDERS} {SERVING}) AS serving), ({_END_THE_STUCK})"
)


class PostgresPeers:
    """A `storage.peers.Peers`, for the length of a `with` block."""

    def __init__(self, server: Server, on_news: Callable[[], None], can_write: Callable[[], bool]) -> None:
        self._server, self._on_news, self._can_write = server, on_news, can_write
        self._leads_until, self._count = 0.0, 1
        self._must_ring, self._stopping = threading.Event(), threading.Event()

    def __enter__(self) -> Self:
        try:
            connection = self._join()
        except psycopg.Error as error:
            raise self._server.explained(error) from None
        self._bell, self._clapper = socket.socketpair()
        self._clapper.setblocking(False)
        self._thread = threading.Thread(target=self._attend, args=(connection,), name="peers", daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        self._wake()
        self._thread.join()
        self._bell.close()
        self._clapper.close()

    def leads(self) -> bool:
        return time.monotonic() < self._leads_until

    def ring(self) -> None:
        if not self._must_ring.is_set():
            self._must_ring.set()
            self._wake()

    def count(self) -> int:
        return self._count

    def _wake(self) -> None:
        with suppress(OSError):  # it is full, so the thread will wake, or closed, so it has ended
            self._clapper.send(b".")

    def _join(self) -> psycopg.Connection:
        connection = self._server.connect()
        try:
            connection.execute(
                f"SET idle_session_timeout = '{SILENCE_S}s'; LISTEN {_CHANNEL}; "
                f"SELECT pg_advisory_lock_shared({LOCKS}, {SERVING})".encode()
            )
            connection.execute("SET synchronous_commit = off")  # a ring need not wait for the disk
            self._poll(connection)
        except BaseException:
            connection.close()
            raise
        return connection

    def _poll(self, connection: psycopg.Connection) -> None:
        asked_at, leads, can_write = time.monotonic(), self._leads_until > 0, self._can_write()
        if leads and not can_write:
            leads, self._leads_until = False, 0.0
            connection.execute(f"SELECT pg_advisory_unlock({LOCKS}, {LEADING})".encode())
        [(has_won, self._count, _)] = connection.execute(_POLL.encode(), [can_write and not leads]).fetchall()
        # It lapses before the database would give the lock away, so a process that thaws knows at once.
        self._leads_until = asked_at + SILENCE_S - _POLL_S if leads or has_won else 0.0

    def _attend(self, connection: psycopg.Connection | None) -> None:
        while connection:
            try:
                self._listen(connection)
            except psycopg.Error as error:
                log.warning("%s", self._server.explained(error))
            finally:
                self._leads_until = 0.0
                connection.close()
            connection = self._join_again()

    def _join_again(self) -> psycopg.Connection | None:
        while not self._stopping.wait(_POLL_S):
            with suppress(StoreError, psycopg.Error):
                connection = self._join()
                log.info("Connected to %s again.", self._server.name)
                self._on_news()  # rings may have been missed
                return connection
        return None

    def _listen(self, connection: psycopg.Connection) -> None:
        own, poll_at = session_id(connection), time.monotonic() + _POLL_S
        with selectors.DefaultSelector() as selector:
            selector.register(connection.fileno(), selectors.EVENT_READ)
            selector.register(self._bell, selectors.EVENT_READ)
            while not self._stopping.is_set():
                if self._must_ring.is_set():
                    self._must_ring.clear()
                    connection.execute(f"NOTIFY {_CHANNEL}".encode())
                if time.monotonic() >= poll_at:
                    self._poll(connection)
                    poll_at = time.monotonic() + _POLL_S
                if {notice.pid for notice in connection.notifies(timeout=0)} - {own}:
                    self._on_news()
                if any(key.fileobj is self._bell for key, _ in selector.select(poll_at - time.monotonic())):
                    self._bell.recv(4096)
