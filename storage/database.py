"""A SQLite file with a schema version, migrations, and errors that people can act on."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from .connections import WRITING, connect, log_bytes, reading_mode, stamps
from .sql import BATCH_ROWS, Migration, Sql, StoreError, as_json
from .wal import LOG_BYTES, checkpoint, warn_of_network_folder

__all__ = ["Database", "StoreError", "as_json"]

_LOST = object()
"""In place of stamps, when opening a file again has failed and must be tried at its next use."""

_RETIRED = -1
"""The version of a file whose contents have moved to another database."""

_FLUSH_THE_DRIVE = "PRAGMA fullfsync=ON"  # macOS's plain fsync leaves data in the drive's own cache


class Database(Sql):
    """One connection, which threads take turns on. Other processes may open the same file.

    `migrations[n]` takes the schema from version n to n + 1. Without `migrate`, an older
    file is left as it is, so that the release that wrote it can still open it. With `or_read`, a file on a
    full or read-only disk is opened for reading, unmigrated, and each transaction tries anew to write.
    """

    def __init__(
        self,
        path: Path,
        migrations: Sequence[Migration],
        *,
        create: bool = False,
        migrate: bool = True,
        or_read: bool = False,
    ) -> None:
        super().__init__(str(path))
        self.path, self._migrations, self._migrate = path, migrations, migrate
        self._functions: dict[str, Callable[[str], str]] = {}
        self._openings = 0
        self._read_only_at: object = None  # the files' stamps, while it can only read
        if create and not path.exists():
            path.touch(mode=0o600)  # SQLite gives its log files the same mode
        if or_read and not create:
            self._open_somehow()
        else:
            self._open(WRITING, create)

    def _open(self, mode: str, create: bool = False) -> None:
        with self._explained():
            self._connection = connect(self.path, mode)
        self._durable: bool | None = None
        self._read_only_at = None
        self._openings += 1
        self._lineage += 1
        try:
            for name, function in self._functions.items():
                self._connection.create_function(name, 1, function, deterministic=True)
            self._prepare(self._migrations, create, mode == WRITING)
        except BaseException:
            self._connection.close()
            raise

    def _open_somehow(self) -> StoreError | None:
        """Returns why it can only read, if so."""
        try:
            return self._open(WRITING)
        except StoreError as error:
            if not error.unwritable:
                raise
            seen = stamps(self.path)
            try:
                self._open(reading_mode(self.path))
            except StoreError as another:
                raise (error if another.unwritable else another) from None
            self._read_only_at = seen
            return error

    def _catch_up(self, *, to_write: bool = False) -> None:
        """Open a file that could only be read again, if it has changed or is to be written."""
        seen = self._read_only_at
        if seen is None or (seen is not _LOST and self._connection.in_transaction):
            return
        if to_write or seen != stamps(self.path):
            self._connection.close()
            try:
                error = self._open_somehow()
            except StoreError:
                self._read_only_at = _LOST
                raise
            if error and to_write:
                raise error

    def _prepare(self, migrations: Sequence[Migration], create: bool, writing: bool) -> None:
        version = self._known_version()
        if version == 0 and not create:
            raise self.damaged("it is empty")
        self._execute("PRAGMA temp_store=MEMORY")
        if not writing:
            return
        self._execute(_FLUSH_THE_DRIVE)
        for pragma in ("journal_mode=WAL", "foreign_keys=ON", "secure_delete=ON", "wal_autocheckpoint=0"):
            self._execute(f"PRAGMA {pragma}")
        self._execute(f"PRAGMA journal_size_limit={LOG_BYTES}")
        if version == len(migrations) or not self._migrate:
            return
        with self.transaction():
            for step in migrations[self.version() :]:
                if callable(step):
                    step(self)
                else:
                    for statement in step.split(";\n"):
                        self._execute(statement)
            self._execute(f"PRAGMA user_version={len(migrations)}")
        if version:  # what a migration has erased stays in the file until the log is copied over it
            self.value("PRAGMA wal_checkpoint(TRUNCATE)")

    def _known_version(self) -> int:
        version = self.version()
        if version == _RETIRED:
            raise StoreError(
                f"What {self.path} held was moved to another database, so nothing was written. Try again."
            )
        self._refuse_newer(version, len(self._migrations))
        return version

    def retire(self) -> None:
        """Refuse every transaction after this one, also in processes that have the file open already."""
        self.execute(f"PRAGMA user_version={_RETIRED}")

    def close(self) -> None:
        with self.turn:
            self._read_only_at = None
            self._connection.close()

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        with self.turn:
            self._catch_up(to_write=True)
            if self._connection.in_transaction:
                yield
                return
            if durable != self._durable:
                self._execute(f"PRAGMA synchronous={'FULL' if durable else 'NORMAL'}")
                self._durable = durable
            with self._writing(), self._begun("BEGIN IMMEDIATE"):
                self._known_version()  # another process may have upgraded or retired it
                yield
            if self._changed_rows and log_bytes(self.path) > LOG_BYTES:
                with self._explained():
                    checkpoint(self._connection, self.path)

    @contextmanager
    def snapshot(self) -> Iterator[None]:
        with self.turn:
            self._catch_up()
            with self._begun("BEGIN"):
                yield

    @contextmanager
    def _begun(self, begin: str) -> Iterator[None]:
        if self._connection.in_transaction:
            yield
            return
        self._execute(begin)
        try:
            yield
            self._execute("COMMIT")
        finally:
            if self._connection.in_transaction:
                self._connection.rollback()

    def _execute(self, sql: str, parameters: Sequence[object] = ()) -> int:
        with self.turn, self._explained():
            return self._connection.execute(sql, parameters).rowcount

    def _execute_many(self, sql: str, rows: Iterable[Sequence[object]]) -> int:
        with self.turn, self._explained():
            return self._connection.executemany(sql, rows).rowcount

    def rows(self, sql: str, *parameters: object) -> list[sqlite3.Row]:
        with self.turn:
            try:
                self._catch_up()
                return self._connection.execute(sql, parameters).fetchall()
            except Exception:
                with self._explained():  # only now, since entering it takes as long as a small query
                    raise

    def batches(self, table: str, columns: Sequence[str]) -> Iterator[list[sqlite3.Row]]:
        with self._explained():
            cursor = self._connection.execute(f"SELECT {', '.join(columns)} FROM {table} ORDER BY rowid")
            while batch := cursor.fetchmany(BATCH_ROWS):
                yield batch

    def tables(self) -> dict[str, list[str]]:
        """Each table's columns. A table comes after those that were made before it."""
        sql = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%' ORDER BY rowid"
        return {
            table: [row[0] for row in self.rows("SELECT name FROM pragma_table_info(?)", table)]
            for (table,) in self.rows(sql)
        }

    def define(self, name: str, function: Callable[[str], str]) -> None:
        """Let this connection's SQL call a pure function of one text."""
        with self.turn:
            self._functions[name] = function
            self._connection.create_function(name, 1, function, deterministic=True)

    def data_version(self) -> int:
        """A number that changes whenever another connection commits."""
        return self.value("PRAGMA data_version") + (self._openings << 32)

    def version(self) -> int:
        return self.value("PRAGMA user_version")

    def check(self) -> None:
        """Read the whole file, and raise if any of it is damaged. Warn if its folder is unfit for it."""
        warn_of_network_folder(self.path)
        verdict = self.value("PRAGMA quick_check(1)")
        if verdict != "ok":
            raise self.damaged(" ".join(verdict.split()))

    @contextmanager
    def deleting_in_little_room(self) -> Iterator[None]:
        """A transaction in which emptying a table hardly grows the log. Foreign keys are not checked.

        Freed pages are not overwritten, so what they held is gone only after `scrub`.
        """
        with self.turn:
            self._catch_up(to_write=True)
            try:
                self._execute("PRAGMA secure_delete=OFF")
                self._execute("PRAGMA foreign_keys=OFF")
                with self.transaction():
                    yield
            finally:
                self._execute("PRAGMA secure_delete=ON")
                self._execute("PRAGMA foreign_keys=ON")

    def scrub(self) -> None:
        """Rewrite the file and empty its log, so that deleted rows are in neither."""
        self._execute("VACUUM")
        if self.value("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise StoreError(
                f"Another process is reading {self.path}, so its log is not yet empty. Try again."
            )

    def copy_to(self, path: Path) -> None:
        """Write a consistent copy, whoever else is writing."""
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))
        with self.turn, self._explained(), closing(sqlite3.connect(path)) as copy:
            copy.execute(_FLUSH_THE_DRIVE)
            self._connection.backup(copy)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except UnicodeDecodeError:  # SQLite's own complaint quotes the damage
            raise self.damaged("its schema is not text") from None
        except sqlite3.DatabaseError as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            match code:
                case sqlite3.SQLITE_CORRUPT | sqlite3.SQLITE_NOTADB:
                    raise self.damaged(error) from None
                case sqlite3.SQLITE_FULL | sqlite3.SQLITE_IOERR:
                    advice = "The disk is full or failing. Nothing stored is lost. Free some space."
                case sqlite3.SQLITE_BUSY:
                    advice = "Another process is holding it. Try again."
                case sqlite3.SQLITE_CANTOPEN | sqlite3.SQLITE_READONLY | sqlite3.SQLITE_PERM:
                    advice = "Check that it exists and that you may write to its folder."
                case _:
                    raise
            raise StoreError(
                f"Cannot use {self.path}: {error}. {advice}", unwritable=code != sqlite3.SQLITE_BUSY
            ) from None
