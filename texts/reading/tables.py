"""What every format shares: the reading options, finding the header, and picking cells from rows."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from ..errors import InputError
from ..text import listed, name_key, quoted

MAX_ROWS = 500_000
MAX_TITLE_ROWS = 50


@dataclass(frozen=True)
class Columns:
    """How to read a file. Whatever is None is detected, or has its usual name."""

    text: str | None = None
    label: str | None = None
    user: str | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None


class Row(NamedTuple):
    place: str
    """Where a person finds it, such as "Row 3"."""
    cells: Sequence[str]


class Record(NamedTuple):
    """The cells that matter from one row, as they were written."""

    place: str
    text: str
    label: str = ""
    user: str | None = None


class Wanted:
    """The columns to look for, by role: text, and in a labelled file also label and user."""

    def __init__(self, columns: Columns, labelled: bool) -> None:
        given = {"text": columns.text}
        if labelled:
            given |= {"label": columns.label, "user": columns.user}
        self.labelled = labelled
        self.keys = {role: name_key(name or role) for role, name in given.items()}
        if columns.user is None and "user" in (self.keys["text"], self.keys.get("label")):
            self.keys.pop("user", None)
        if len(set(self.keys.values())) < len(self.keys):
            raise InputError("One column cannot serve twice. Check the column options.")
        self._required = [role for role in self.keys if role != "user" or columns.user]

    def missing(self, header: Sequence[str]) -> list[str]:
        """The roles for which `header` lacks a column."""
        keys = set(map(name_key, header))
        return [role for role in self._required if self.keys[role] not in keys]

    def locate(self, header: Row) -> dict[str, int]:
        """Each role's position in the header."""
        if missing := self.missing(header.cells):
            names = " or ".join(quoted(self.keys[role]) for role in missing)
            options = " and ".join(f"--{role}-column" for role in missing)
            raise InputError(
                f"{header.place}: No column is named {names} among "
                f"{listed([cell for cell in header.cells if cell.strip()])}. "
                f"Name the columns in the file, or use {options}."
            )
        keys = [name_key(cell) for cell in header.cells]
        for key in self.keys.values():
            if keys.count(key) > 1:
                raise InputError(f"{header.place}: Several columns are named {quoted(key)}. Rename one.")
        return {role: keys.index(key) for role, key in self.keys.items() if key in keys}

    def likeliest(self, rows: Iterable[Row]) -> Row | None:
        """The first row that has every column, or else the one most like a header."""
        lone, best, best_score = None, None, (0, 0)
        for row in rows:
            missing = len(self.missing(row.cells))
            names = [name_key(cell) for cell in row.cells if cell.strip()]
            if not missing and (len(names) > 1 if lone is None else "label" in names):
                return row
            if not missing and lone is None:
                lone = row  # "Text" alone may be a title, with the header still to come
            score = (len(self._required) - missing, min(2, len(names)))
            if score > best_score:
                best, best_score = row, score
        return lone or best


def filled(rows: Iterable[Row]) -> Iterator[Row]:
    """The rows that are not blank, up to the limit."""
    for count, row in enumerate(row for row in rows if any(map(str.strip, row.cells))):
        if count > MAX_ROWS + MAX_TITLE_ROWS:
            raise too_many_rows()
        yield row


def too_many_rows() -> InputError:
    return InputError(f"It is over the limit of {MAX_ROWS:,} rows. Split it.")


def find_header(rows: Iterable[Row], wanted: Wanted) -> Row | None:
    return wanted.likeliest(islice(filled(rows), MAX_TITLE_ROWS + 1))


def pick(header: Row, body: Iterable[Row], wanted: Wanted) -> list[Record]:
    """One record a row. A header repeated further down, as in files joined together, is skipped."""
    positions = wanted.locate(header)
    repeats = len(header.cells) > 1
    heading = [name_key(cell) for cell in header.cells]
    return [
        record(row, positions)
        for row in body
        if not (repeats and name_key(row.cells[0]) == heading[0] and [*map(name_key, row.cells)] == heading)
        and not _is_only_numbered(row, positions)
    ]


def _is_only_numbered(row: Row, positions: dict[str, int]) -> bool:
    """A blank row of a sheet whose numbering was filled down past the data."""
    first, *rest = row.cells or [""]
    return 0 not in positions.values() and first.strip().isdecimal() and not "".join(rest).strip()


def record(row: Row, positions: dict[str, int]) -> Record:
    cells = {role: row.cells[at] if at < len(row.cells) else "" for role, at in positions.items()}
    return Record(row.place, **cells)


def cell_text(value: object) -> str:
    """A typed cell as a spreadsheet shows it."""
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)
