"""A schema in a PostgreSQL database, with a version, migrations and one writer at a time."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from typing import TypeVar

import psycopg

from ...protocol.errors import EdgewitError
from ..sql import BATCH_ROWS, Migration, Row, Sql, StoreError
from . import dialect
from .peers import PostgresPeers
from .server import LOCKS, SCHEMA, SERVING, SILENCE_S, WRITING, Server, is_read_only

_Result = TypeVar("_Result")

_WRITE = f"BEGIN; SELECT pg_advisory_xact_lock({LOCKS}, {WRITING})"
_WRITE_LIGHTLY = f"{_WRITE}; SET LOCAL synchronous_commit = off"
_READ = "BEGIN ISOLATION LEVEL REPEATABLE READ"


class Postgres(Sql):
    """A lost connection is a StoreError, and the first use outside that transaction makes another.

    `migrations[n]` takes the schema from version n to n + 1. With `create`, the database must have no such
    schema yet, and `creating` makes it.
    """

    def __init__(
        self, url: str, migrations: Sequence[Migration], *, create: bool = False, migrate: bool = True
    ) -> None:
        self.server, self._migrations = Server(url), migrations
        super().__init__(self.server.name)
        self._connection = self.server.connect()
        self._cursor = self._new_cursor()
        self._is_begun, self._closed = False, threading.Event()
        self._wire = threading.Lock()
        threading.Thread(target=self._keep_alive, name="postgres", daemon=True).start()
        try:
            if create:
                self._refuse_if_taken()
            elif self._known_version() < len(migrations) and migrate:
                with self.unserved("Stop the earlier release's processes before you upgrade."):
                    self._migrate(self._known_version())
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        with self.turn, self._wire:
            self._closed.set()
            self._connection.close()

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        with self.turn:
            if self._is_begun:
                yield
                return
            with self._writing(), self._begun(_WRITE if durable else _WRITE_LIGHTLY):
                self._leave_if_read_only()
                yield

    def snapshot(self) -> AbstractContextManager[None]:
        return self._begun(_READ)

    def _execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        query, values = dialect.statement(sql), dialect.values(parameters)
        return self._call(lambda cursor: cursor.execute(query, values).rowcount)

    def _execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> int:
        values = [dialect.values(row) for row in rows]

        def send(cursor: psycopg.Cursor[Row]) -> int:
            cursor.executemany(dialect.statement(sql), values)
            return cursor.rowcount

        return self._call(send) if values else 0

    def rows(self, sql: str, *parameters: object) -> list[Row]:
        query, values = dialect.statement(sql), dialect.values(parameters)
        return self._call(lambda cursor: cursor.execute(query, values, binary=True).fetchall())

    def batches(self, table: str, columns: Sequence[str]) -> Iterator[list[Row]]:
        sql = "SELECT 1 FROM pg_attribute WHERE attrelid = CAST(? AS regclass) AND attname = 'rowid'"
        order = "rowid" if self.value(sql, table) else "1"
        query = f"SELECT {', '.join(columns)} FROM {table} ORDER BY {order}"
        self.script(f"DECLARE all_{table} CURSOR FOR {query}")
        while batch := self.rows(f"FETCH {BATCH_ROWS} FROM all_{table}"):
            yield batch
        self.script(f"CLOSE all_{table}")

    def script(self, statements: str | bytes) -> None:
        """Run PostgreSQL's own statements, in one round trip."""
        query = statements.encode() if isinstance(statements, str) else statements
        self._call(lambda cursor: cursor.execute(query, prepare=False))

    def version(self) -> int:
        exists = self.value("SELECT to_regclass(?) IS NOT NULL", f"{SCHEMA}.version")
        return self.value("SELECT number FROM version") if exists else 0

    def is_connected(self) -> bool:
        return not self._connection.closed

    def check(self) -> None:
        """The server looks after its own files."""
        self._known_version()

    @contextmanager
    def creating(self) -> Iterator[None]:
        """Make the schema, which is there only if the block succeeds."""
        with self.transaction():
            self._refuse_if_taken()
            self.script(f"CREATE SCHEMA {SCHEMA}; CREATE TABLE version AS SELECT 0 AS number")
            self.script(dialect.FUNCTIONS)
            self._migrate(0)
            yield

    def peers(self, on_news: Callable[[], None]) -> PostgresPeers:
        return PostgresPeers(self.server, on_news, self.is_connected)

    def drop(self) -> None:
        self.script(f"DROP SCHEMA {SCHEMA} CASCADE")

    @contextmanager
    def unserved(self, advice: str) -> Iterator[None]:
        """A transaction during which no process serves the store."""
        with self.transaction():
            if not self.value(f"SELECT pg_try_advisory_xact_lock({LOCKS}, {SERVING})"):
                raise EdgewitError(f"{self.name} is being served. {advice}")
            yield

    def _leave_if_read_only(self) -> None:
        """Drop a connection that cannot write, so that the next use looks for the primary again."""
        if is_read_only(self._connection):
            with self._wire:
                self._connection.close()
            raise StoreError(f"Cannot write to {self.name}: it is read-only. Connect to the primary server.")

    def _refuse_if_taken(self) -> None:
        if self.value("SELECT 1 FROM pg_namespace WHERE nspname = ?", SCHEMA):
            raise EdgewitError(
                f"{self.name} already holds a run, which was left untouched. Choose another database, or "
                "serve that run with `edgewit coordinator serve NEW_DIR --database URL`."
            )

    def _known_version(self) -> int:
        version = self.version()
        if not version:
            raise StoreError(
                f"{self.name} holds no run. Make one with `edgewit coordinator init --database`. "
                "If it was moved to SQLite, use the folder that it was moved to."
            )
        self._refuse_newer(version, len(self._migrations))
        return version

    def _migrate(self, version: int) -> None:
        for step in self._migrations[version:]:
            if callable(step):
                step(self)
            else:
                self.script(dialect.migration(step))
        self.execute("UPDATE version SET number = ?", len(self._migrations))

    @contextmanager
    def _begun(self, begin: str) -> Iterator[None]:
        with self.turn:
            if self._is_begun:
                yield
                return
            try:
                self.script(begin)
                self._is_begun = True
                yield
                # After a failed statement, a COMMIT would roll back and say nothing.
                if self._connection.info.transaction_status == psycopg.pq.TransactionStatus.INERROR:
                    raise StoreError(f"A statement failed in {self.name}, so nothing was written. Try again.")
                self._call(lambda _: self._connection.commit())
            except BaseException:
                with self._wire, suppress(psycopg.Error):  # a lost connection's is undone already
                    self._connection.rollback()
                raise
            finally:
                self._is_begun = False

    def _call(self, use: Callable[[psycopg.Cursor[Row]], _Result]) -> _Result:
        with self.turn:
            try:
                if self._connection.closed and not self._is_begun and not self._closed.is_set():
                    self._reconnect()
                with self._wire:
                    return use(self._cursor)
            except psycopg.Error as error:
                raise self.server.explained(error) from None

    def _reconnect(self) -> None:
        self._connection = self.server.connect()
        self._cursor = self._new_cursor()
        self._lineage += 1
        try:
            self._known_version()  # it may have been upgraded or moved meanwhile
        except StoreError:
            self._connection.close()
            raise

    def _new_cursor(self) -> psycopg.Cursor[Row]:
        return self._connection.cursor(row_factory=dialect.row_factory)

    def _keep_alive(self) -> None:
        """Show that a process which computes for long inside a transaction is not frozen."""
        while not self._closed.wait(SILENCE_S / 5):
            with self._wire, suppress(psycopg.Error):  # the transaction's own next statement reports it
                if self._is_begun:
                    self._connection.execute("SELECT", prepare=False)
