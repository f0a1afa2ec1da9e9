"""Running a store's SQL on PostgreSQL, with the values and rows that SQLite would give."""

import itertools
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any, ClassVar

import psycopg
from psycopg.types.numeric import Int8

FUNCTIONS = """
CREATE AGGREGATE total(float8) (SFUNC = float8pl, STYPE = float8, INITCOND = '0');
CREATE FUNCTION max(float8, float8) RETURNS float8 IMMUTABLE RETURN greatest($1, $2);
CREATE FUNCTION min(float8, float8) RETURNS float8 IMMUTABLE RETURN least($1, $2);
CREATE FUNCTION json_extract(document text, path text) RETURNS text IMMUTABLE
RETURN document::json #>> string_to_array(substr(path, 3), '.')
"""
"""Those of SQLite's that the stores use."""

_TYPES = {"INTEGER": "BIGINT", "REAL": "DOUBLE PRECISION", "TEXT": 'TEXT COLLATE "C"', "BLOB": "BYTEA"}
_NUMERIC = psycopg.postgres.types["numeric"].oid


def migration(script: str) -> bytes:
    return re.sub(rf"\b({'|'.join(_TYPES)})\b", lambda found: _TYPES[found[0]], script).encode()


@lru_cache(1024)
def statement(sql: str) -> bytes:
    places = itertools.count(1)
    return re.sub(r"\?(\d*)", lambda found: f"${found[1] or next(places)}", sql).encode()


def values(parameters: Sequence[object]) -> list[object]:
    return [_value(each) for each in parameters]


def _value(value: object) -> object:
    if isinstance(value, int):  # a bool too
        return Int8(int(value))
    # PostgreSQL's text cannot hold a NUL, and one device's would fail everyone in its transaction.
    return value.replace("\0", "\ufffd") if isinstance(value, str) else value


class _Row(tuple):
    __slots__ = ()
    places: ClassVar[dict[str, int]]

    def __getitem__(self, key: Any) -> Any:
        return super().__getitem__(self.places[key] if isinstance(key, str) else key)

    def keys(self) -> list[str]:
        return list(self.places)


@lru_cache(1024)
def _row_type(names: tuple[bytes, ...]) -> type[_Row]:
    places = {name.decode(): names.index(name) for name in names}
    return type("Row", (_Row,), {"__slots__": (), "places": places})


def row_factory(cursor: psycopg.Cursor[Any]) -> Callable[[Sequence[Any]], Any]:
    result = cursor.pgresult
    if result is None:
        return tuple
    columns = range(result.nfields)
    row = _row_type(tuple(result.fname(column) or b"" for column in columns))
    if any(result.ftype(column) == _NUMERIC for column in columns):  # such as a sum of integers
        return lambda found: row(map(_plain_number, found))
    return row


def _plain_number(value: object) -> object:
    if isinstance(value, Decimal):
        return int(value) if value == value.to_integral() else float(value)
    return value
