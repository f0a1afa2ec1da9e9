"""Which database a coordinator's folder keeps its run in, and copying a run from one to another."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING

from ...storage.database import Database
from ...storage.folders import replace_file
from ...storage.sql import Migration, Sql
from .migrations import version_13, version_15

if TYPE_CHECKING:
    from ...storage.postgres.database import Postgres

STORE = "coordinator.sqlite3"
DATABASE_URL = "database.url"
"""A folder that has this file keeps its run in PostgreSQL."""
WRITE_FAILED = "write.failed"
"""An empty file, which takes no room. It tells other processes that the disk refused the latest write."""


def _script(name: str, dialect: str = "") -> str:
    """One text serves both databases, unless there is another for the dialect."""
    shared, own = (Path(__file__).parent / "migrations" / f"{name}{each}.sql" for each in ("", dialect))
    return (own if own.exists() else shared).read_text(encoding="utf-8")


def _migrations(dialect: str = "") -> tuple[Migration, ...]:
    return tuple(step if callable(step) else _script(step, dialect) for step in _VERSIONS)


_VERSIONS: tuple[Migration, ...] = (
    "schema",
    *(f"version_{number}" for number in range(2, 13)),
    version_13.migrate,
    "version_14",
    version_15.migrate,
    "version_16",
)
"""Each is the name of a script in `migrations`, or a function. A new run is made by taking them all."""
MIGRATIONS = _migrations()


def has_run(folder: Path) -> bool:
    return (folder / STORE).is_file() or (folder / DATABASE_URL).is_file()


def url_of(folder: Path) -> str | None:
    path = folder / DATABASE_URL
    return path.read_text(encoding="utf-8").strip() if path.is_file() else None


def save_url(folder: Path, url: str) -> None:
    replace_file(folder / DATABASE_URL, f"{url}\n".encode())


def open_database(folder: Path, *, create: bool, migrate: bool) -> "Database | Postgres":
    url, mark = url_of(folder), folder / WRITE_FAILED
    if url is None:
        database = Database(folder / STORE, MIGRATIONS, create=create, migrate=migrate)
    else:
        database = open_postgres(url, migrate=migrate)

    def note_write(is_written: bool) -> None:
        with suppress(OSError):
            (mark.unlink if is_written else mark.touch)()

    database.on_write = note_write
    return database


def open_postgres(url: str, *, create: bool = False, migrate: bool = True) -> "Postgres":
    from ...storage.postgres.database import Postgres

    return Postgres(url, _migrations(".postgres"), create=create, migrate=migrate)


@contextmanager
def copied_to_postgres(source: Database, url: str) -> Iterator["Postgres"]:
    """The database has the run only if the block succeeds."""
    with open_postgres(url, create=True) as target, target.creating():
        target.script(_script("postgres"))
        _copy(source, target, source.tables())
        target.script(f"ANALYZE {', '.join(source.tables())}")
        yield target


def copy_to_sqlite(source: Sql, path: Path) -> None:
    """Write a consistent copy, whoever else is writing."""
    if isinstance(source, Database):
        source.copy_to(path)
        return
    with source.snapshot(), Database(path, MIGRATIONS, create=True) as target, target.transaction():
        _copy(source, target, target.tables())


def _copy(source: Sql, target: Sql, tables: dict[str, list[str]]) -> None:
    for table, columns in tables.items():
        target.execute(f"DELETE FROM {table}")  # a migration may have given it first rows
        insert = f"INSERT INTO {table} ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        copied = sum(target.execute_many(insert, batch) for batch in source.batches(table, columns))
        if copied != source.value(f"SELECT count(*) FROM {table}"):
            raise source.damaged(f"not all of its {table} could be read")
