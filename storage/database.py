"""A SQLite file with a schema version, migrations, and errors that people can act on."""

import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec

from ..protocol.errors import EdgewitError

_Record = TypeVar("_Record")


class StoreError(EdgewitError):
    """The store could not be read or written. What it had committed is unchanged."""


def as_json(record: msgspec.Struct | None) -> str | None:
    """A record as a column's text, which SQLite's JSON functions can read."""
    return None if record is None else msgspec.json.encode(record).decode()


class Database:
    """One connection, which threads take turns on. Other processes may open the same file.

    `migrations[n]` is the SQL that takes the schema from version n to n + 1. Without `migrate`, an older
    file is left as it is, so that the release that wrote it can still open it.
    """

    def __init__(
        self, path: Path, migrations: Sequence[str], *, create: bool = False, migrate: bool = True
    ) -> None:
        self.path = path
        self.turn = threading.RLock()
        if create and not path.exists():
            path.touch(mode=0o600)  # SQLite gives its log files the same mode
        with self._explained():
            self._connection = sqlite3.connect(
                f"{path.resolve().as_uri()}?mode=rw",
                uri=True,
                timeout=30,
                isolation_level=None,
                check_same_thread=False,
            )
        self._connection.row_factory = sqlite3.Row
        self._durable: bool | None = None
        try:
            self._prepare(migrations, create, migrate)
        except BaseException:
            self.close()
            raise

    def _prepare(self, migrations: Sequence[str], create: bool, migrate: bool) -> None:
        version = self.value("PRAGMA user_version")
        if version > len(migrations):
            raise StoreError(
                f"{self.path} is from a newer Edgewit (store version {version}; this one reads up to "
                f"{len(migrations)}). It was left untouched. Upgrade Edgewit to open it."
            )
        if version == 0 and not create:
            raise self._damaged("it is empty")
        for pragma in ("journal_mode=WAL", "foreign_keys=ON", "secure_delete=ON", "temp_store=MEMORY"):
            self.execute(f"PRAGMA {pragma}")
        self.execute("PRAGMA journal_size_limit=8388608")
        if version == len(migrations) or not migrate:
            return
        with self.transaction():
            for script in migrations[self.value("PRAGMA user_version") :]:
                for statement in script.split(";\n"):
                    self.execute(statement)
            self.execute(f"PRAGMA user_version={len(migrations)}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        with self.turn:
            self._connection.close()

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        """All or nothing. A transaction inside another is part of it.

        A durable one is on the disk when it ends. The others survive a killed process, but a power
        cut may undo them, so they are for what can be derived or asked for again.
        """
        with self.turn:
            if not self._connection.in_transaction and durable != self._durable:
                self.execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            with self._begun("BEGIN IMMEDIATE"):
                yield

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        """Let several reads see one moment, without holding up other processes' writes."""
        with self.turn, self._begun("BEGIN"):
            yield

    @contextmanager
    def _begun(self, begin: str) -> Iterator[None]:
        if self._connection.in_transaction:
            yield
            return
        self.execute(begin)
        try:
            yield
            self.execute("COMMIT")
        finally:
            if self._connection.in_transaction:
                self._connection.rollback()

    def execute(self, sql: str, *parameters: object) -> int:
        """Run a statement, and return how many rows it changed."""
        with self.turn, self._explained():
            return self._connection.execute(sql, parameters).rowcount

    def execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> int:
        with self.turn, self._explained():
            return self._connection.executemany(sql, rows).rowcount

    def rows(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        with self.turn, self._explained():
            return self._connection.execute(sql, parameters).fetchall()

    def row(self, sql: str, *parameters: object) -> sqlite3.Row | None:
        return next(iter(self.rows(sql, *parameters)), None)

    def value(self, sql: str, *parameters: object) -> Any:
        """The first column of the first row, or None."""
        row = self.row(sql, *parameters)
        return None if row is None else row[0]

    def define(self, name: str, function: Callable[[str], str]) -> None:
        """Let this connection's SQL call a pure function of one text."""
        with self.turn:
            self._connection.create_function(name, 1, function, deterministic=True)

    def data_version(self) -> int:
        """A number that changes whenever another connection commits."""
        return self.value("PRAGMA data_version")

    def decoded(self, data: bytes | str, kind: type[_Record]) -> _Record:
        """A record that was stored as JSON. SQLite keeps no checksums, so damage may first show here."""
        try:
            return msgspec.json.decode(data, type=kind)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise self._damaged(error) from None

    def check(self) -> None:
        """Read the whole file, and raise if any of it is damaged."""
        verdict = self.value("PRAGMA quick_check(1)")
        if verdict != "ok":
            raise self._damaged(" ".join(verdict.split()))

    def scrub(self) -> None:
        """Rewrite the file and empty its log, so that deleted rows are in neither."""
        self.execute("VACUUM")
        if self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise StoreError(
                f"Another process is reading {self.path}, so its log is not yet empty. Try again."
            )

    def copy_to(self, path: Path) -> None:
        """Write a consistent copy, whoever else is writing."""
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        with self.turn, self._explained(), closing(sqlite3.connect(path)) as copy:
            self._connection.backup(copy)

    def _damaged(self, detail: object) -> StoreError:
        return StoreError(f"{self.path} is damaged ({detail}). It was left as it is. Restore a backup of it.")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError:  # SQLite's own complaint quotes the damage
            raise self._damaged("its schema is not text") from None
        except sqlite3.DatabaseError as error:
            match getattr(error, "sqlite_errorcode", 0) & 0xFF:
                case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                    raise self._damaged(error) from None
                case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                    advice = "The disk is full or failing. Nothing stored is lost. Free some space."
                case sqlite3.SQLITE_BUSY:
                    advice = "Another process is holding it. Try again."
                case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                    advice = "Check that it exists and that you may write to its folder."
                case _:
                    raise
            raise StoreError(f"Cannot use {self.path}: {error}. {advice}") from None
