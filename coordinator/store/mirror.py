"""Columns of the table of devices, kept in memory by reading only the rows that have changed.

Each change gives a row the highest revision (see version_11.sql). Writers take turns, so no change can be
committed behind one that has been read, whichever process makes it.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

import numpy as np

from ...storage.sql import Sql

_Arrays = TypeVar("_Arrays", bound=tuple)

_ROWS_AT_ONCE = 5000


class Mirror(Generic[_Arrays]):
    """`empty` is a named tuple of arrays with no rows. `parse` makes a row of them from the `selected`."""

    def __init__(
        self, database: Sql, revision: str, selected: str, empty: _Arrays, parse: Callable[..., tuple]
    ) -> None:
        self._database, self._empty, self._parse = database, empty, parse
        self._changed = (
            f"SELECT id, {revision}, {selected} FROM devices WHERE {revision} > ? "
            f"ORDER BY {revision} LIMIT {_ROWS_AT_ONCE}"
        )
        self._lineage: int | None = None
        self._forget()

    @contextmanager
    def look(self) -> Iterator[_Arrays]:
        """The columns as this connection sees them now, by device id. Where there is no device they are 0."""
        with self._database.turn:
            while self._read_more():
                pass
            yield self._columns

    def _forget(self) -> None:
        self._revision, self._room, self._columns = 0, list(self._empty), self._empty

    def _read_more(self) -> bool:
        rows = self._database.rows(self._changed, self._revision)
        lineage, self._lineage = self._lineage, self._database.lineage()
        if lineage != self._lineage and self._revision:
            self._forget()
            return True
        if rows:
            ids = np.array([row[0] for row in rows])
            parsed = [self._parse(*row[2:]) for row in rows]
            self._reach(int(ids.max()) + 1)
            for column, values in zip(self._columns, zip(*parsed, strict=True), strict=True):
                column[ids] = values
            self._revision = rows[-1][1]
        return len(rows) == _ROWS_AT_ONCE

    def _reach(self, size: int) -> None:
        if size > len(self._room[0]):
            more = size + size // 4 - len(self._room[0])
            self._room = [
                np.concatenate([each, np.zeros((more, *each.shape[1:]), each.dtype)]) for each in self._room
            ]
        if size > len(self._columns[0]):
            self._columns = type(self._empty)(*(each[:size] for each in self._room))


def code_of(value: object) -> int:
    """A number to compare or group by, within this process. It is 0 only for None."""
    return 0 if value is None else hash(repr(value)) | 1
