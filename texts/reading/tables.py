"""What every format shares: the reading options, finding the header, and picking cells from rows."""

import io
import json
import math
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple, TypeVar

from ..errors import InputError
from ..text import STATE_COLUMN, listed, name_key, quoted

MAX_ROWS = 500_000
MAX_TITLE_ROWS = 50
LATE_HEADER_ROWS = 10_000
"""How far to look for a header past the limit, in order to name that as the cause."""

_FILLED_LINE = re.compile(r"^[^\S\n]*+\S.{0,1000}", re.MULTILINE)
_UNNAMED = re.compile(r"(?:unnamed: \d+)?")  # pandas names a blank heading so
_IN_ONE_CELL = "If a separator split the text, put the whole text in one cell."
SHEET_ERROR = re.compile(
    r"\s*(?:#(?:(?:ERROR|REF|VALUE|DIV/0|NUM|NULL|SPILL|CALC|BUSY|WERT|BEZUG)!|NAME\?|N/A|NV)|Err:5\d\d)\s*"
)
_NO_TEXT = re.compile(rf"{SHEET_ERROR.pattern}|[\s\0\u200b]*|\[(?:deleted|removed)\]|_No response_")
_USUAL = {"text": ("fields.text",), "label": ("labels", "tags", "label.responses", "responses.label")}
"""Where a role's own name is no column, these are looked for."""

_CHATS = (
    ("Discord", "content", "author", "authorid"),
    ("Discord", "content", "author.name", "timestampedited"),
    ("Messenger", "content", "sender_name", "timestamp_ms"),
    ("Messenger", "text", "sendername", "timestamp"),
    ("Slack", "text", "user", "ts"),
)
"""The columns of the text and the sender, and another by which the app's export is known."""

_T = TypeVar("_T")


@dataclass(frozen=True)
class Columns:
    """How to read a file. Whatever is None is detected, or has its usual name."""

    text: str | Sequence[str] | None = None
    """Several columns are joined, each on a line of its own."""
    label: str | None = None
    user: str | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header: bool = True
    """If false, the first row is data, and `text`, `label` and `user` are column numbers from "1"."""
    sender: str | None = None
    """The one person whose messages to keep from a chat."""
    from_emoji: bool = False
    """Label each text by its emojis, even if the file has labels."""
    legacy_encoding: str | None = None
    """As `encoding`, but only in place of a guess: a file in UTF-8, UTF-16 or UTF-32 is read as that."""
    all_senders: bool = False
    """Keep everyone's messages from a chat, which a device otherwise refuses."""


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
    answer: str = ""
    status: str = ""
    state: str = ""


class Wanted:
    """One reading of a file: the columns to look for by role, and what the readers found on the way."""

    def __init__(
        self,
        columns: Columns,
        labelled: bool,
        warn: Callable[[str], None],
        labels: Sequence[str] | None = None,
        for_device: bool = False,
    ) -> None:
        if columns.all_senders and columns.sender is not None:
            raise InputError("Give either --sender or --all-senders, and not both.")
        texts = columns.text if isinstance(columns.text, list | tuple) else [columns.text]
        given = {f"text {number or ''}".strip(): name for number, name in enumerate(texts or [None])}
        if labelled:
            given["label"] = columns.label
        if columns.user or (labelled and columns.header):
            given["user"] = columns.user
        self.columns, self.labelled, self.labels, self.warn = columns, labelled, labels, warn
        self.header, self.sender, self.for_device = columns.header, columns.sender, for_device
        self.saw_label = self.saw_columns = self.is_chat = False
        self.app, self.characters = "", 0
        self.keys = {role: name_key(str(name or role)) for role, name in given.items()}
        if not columns.header and not all(re.fullmatch(r"[1-9][0-9]{0,3}", k) for k in self.keys.values()):
            options = " and ".join(f"--{role}-column" for role in self.keys if role.isalpha())
            raise InputError(f"With --no-header, give {options} by number, counting from 1.")
        if columns.user is None and "user" in (self.keys["text"], self.keys.get("label")):
            self.keys.pop("user", None)
        if len(set(self.keys.values())) < len(self.keys):
            raise InputError("One column cannot serve twice. Check the column options.")
        self._required = [role for role in self.keys if role != "user" or columns.user]

    def _sought(self, keys: Collection[str]) -> tuple[dict[str, str], str]:
        """Each role's column in a header with these keys, and the app whose chat it is, if any."""
        sought = dict(self.keys)
        for role, usual in _USUAL.items():
            if role in sought and role not in keys and not getattr(self.columns, role):
                sought[role] = next((name for name in usual if name in keys), role)
        for app, text, sender, mark in () if self.labelled else _CHATS:
            if all(name in keys for name in (text, sender, mark)) and sought["text"] in (text, "text"):
                return sought | {"text": text, "user": sender}, app
        return sought, ""

    def missing(self, header: Sequence[str]) -> list[str]:
        """The roles for which `header` lacks a column."""
        keys = set(map(name_key, header))
        sought, _ = self._sought(keys)
        return [role for role in self._required if sought[role] not in keys]

    def locate(self, header: Row) -> dict[str, int]:
        """Each role's position in the header. Further columns of labels are "label 1" and so on."""
        missing, keys = self.missing(header.cells), [name_key(cell) for cell in header.cells]
        self.saw_label |= self.labelled and "label" not in missing
        self.saw_columns |= not missing
        if missing:
            names = " or ".join(quoted(self.keys[role]) for role in missing)
            raise InputError(
                f"{header.place}: No column is named {names} among "
                f"{listed([cell for cell in header.cells if cell.strip()])}. {self._remedy(missing, keys)}"
            )
        sought, self.app = self._sought(keys)
        for role, key in sought.items():
            if role != "label" and keys.count(key) > 1:
                raise InputError(f"{header.place}: Several columns are named {quoted(key)}. Rename one.")
        if label := sought.get("label"):
            sought |= {"status": f"{label.removesuffix('.value')}.status", "state": STATE_COLUMN} | (
                {} if "answer" in sought.values() else {"answer": "answer"}
            )
        positions = {role: keys.index(key) for role, key in sought.items() if key in keys}
        # Jira repeats the column for each label, and pandas numbers the repeats.
        repeats = [
            at for at, key in enumerate(keys) if label and re.fullmatch(rf"{re.escape(label)}(\.\d+)?", key)
        ]
        return positions | {f"label {at}": at for at in repeats if at != positions["label"]}

    def _remedy(self, missing: list[str], keys: list[str]) -> str:
        if missing == ["label"] and "answer" in keys and "accept" in keys:
            return "It is Prodigy's export of choices, so use --label-column accept."
        if missing == ["label"] and "_task_hash" in keys:
            return (
                "It is a Prodigy export with no label for whole texts. "
                "Use --label-column answer to learn which were accepted."
            )
        options = " and ".join(dict.fromkeys(f"--{role.split()[0]}-column" for role in missing))
        if not self.header:
            return f"Check {options}, and the --separator."
        by_number = " With no header, add --no-header and give those by number."
        return f"Name the columns in the file, or use {options}.{by_number if 'text' in missing else ''}"

    def position_of(self, role: str, header: Sequence[str]) -> int | None:
        keys = list(map(name_key, header))
        return keys.index(key) if (key := self._sought(keys)[0].get(role, role)) in keys else None

    def numbers(self, body: Sequence[Row]) -> Row:
        """A header for rows that have none. It fits the narrowest whole row, so that a wider one shows."""
        first = body[0]
        if {"text", "label"} <= set(map(name_key, first.cells)):
            raise InputError(f"{first.place}: It is a header. Leave out --no-header, and name the columns.")
        needed = max(map(int, self.keys.values()))
        width = min((len(row.cells) for row in body if len(row.cells) >= needed), default=len(first.cells))
        return Row(first.place, [str(number) for number in range(1, width + 1)])

    def is_named_in(self, line: str) -> bool:
        """Whether a line could be a header with the text's column."""
        return self.keys["text"] in cell_keys(line)

    def refuse_as_late(self, place: str, keys: Sequence[str]) -> None:
        """Stop at a row below the titles' limit that would have been the header."""
        needed = {self.keys["text"], self.keys.get("label", "label")}
        if needed <= set(keys):
            self.saw_label = True
            raise InputError(
                f"{place} is the header, but the limit is {MAX_TITLE_ROWS} title rows above it. Delete those."
            )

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


def cell_keys(line: str) -> list[str]:
    """The names in a line, whatever its separator."""
    return [name_key(cell.strip().strip('"')) for cell in re.split(r"[,;\t|]", line)]


def first_lines(text: str, count: int = MAX_TITLE_ROWS + 1) -> list[str]:
    """The start of each of the first lines that are not blank."""
    return [line[0] for line in islice(_FILLED_LINE.finditer(text), count)]


def plain_lines(text: str) -> list[Record]:
    lines = (Row(f"Line {number}", [line]) for number, line in enumerate(io.StringIO(text), 1))
    return [Record(row.place, row.cells[0]) for row in filled(lines)]


def filled(rows: Iterable[Row]) -> Iterator[Row]:
    """The rows that are not blank, up to the limit."""
    return limited(row for row in rows if any(map(str.strip, row.cells)))


def limited(rows: Iterable[_T]) -> Iterator[_T]:
    for number, row in enumerate(rows):
        if number > MAX_ROWS + MAX_TITLE_ROWS:
            raise too_many_rows()
        yield row


def too_many_rows() -> InputError:
    return InputError(f"It is over the limit of {MAX_ROWS:,} rows. Split it.")


def find_header(rows: Iterable[Row], wanted: Wanted) -> Row | None:
    return wanted.likeliest(islice(filled(rows), MAX_TITLE_ROWS + 1))


def pick(header: Row, body: Iterable[Row], wanted: Wanted, separator: str = ",") -> list[Record]:
    """One record a row. A header repeated further down, as in files joined together, is skipped."""
    positions = wanted.locate(header)
    repeats = len(header.cells) > 1 and wanted.header
    heading = [name_key(cell) for cell in header.cells]
    rows = [
        row
        for row in body
        if not (repeats and name_key(row.cells[0]) == heading[0] and [*map(name_key, row.cells)] == heading)
        and not _is_only_numbered(row, positions)
    ]
    return [record(row, positions) for row in _whole_texts(header, rows, positions, separator, wanted)]


def _whole_texts(
    header: Row, rows: list[Row], positions: dict[str, int], separator: str, wanted: Wanted
) -> list[Row]:
    """Rejoin, refuse or warn of each text that may have been split at its separators."""
    text, width = positions["text"], len(header.cells)
    split = [row for row in rows if _run_on(_cell(row, text), _cell(row, text + 1))]
    if text == 0 and len(split) == len(rows):  # the file has a space after each separator
        split = []
    if wanted.header:
        blank = [at for at, cell in enumerate(header.cells) if _UNNAMED.fullmatch(name_key(cell))]
        blank = [at for at in blank if at not in positions.values()]
        # A column before the text that every row fills is an index.
        unnamed = [at for at in blank if at > text or not all(_cell(row, at).strip() for row in rows)]
    else:
        unnamed = list(range(max(positions.values()) + 1, width)) if split else []
    end = next(at for at in count(text + 1) if at not in unnamed)
    if apart := [at for at in unnamed if not text < at < end]:
        _check_shifted(rows, positions, apart, wanted)
    if end > text + 1:
        return _rejoined(rows, slice(text, end), separator, wanted)
    # A split would have pushed a later label out of its column.
    is_unchecked = end not in positions.values() and (wanted.position_of("label", header.cells) or 0) <= text
    if split and end < width and is_unchecked and not header.cells[end].startswith(" "):
        wanted.warn(
            f"Texts that seem to run on into the next column were read without it: {len(split):,} "
            f"({split[0].place} is one). {_IN_ONE_CELL}"
        )
    return rows


def _check_shifted(rows: list[Row], positions: dict[str, int], unnamed: list[int], wanted: Wanted) -> None:
    """Where named columns follow a text that was split, its pieces push their values into unnamed ones."""
    text, label = positions["text"], positions.get("label", -1)
    extras = [{row.cells[at] for at in unnamed if at < len(row.cells)} - {""} for row in rows]
    whole = {record(row, positions).label for row, extra in zip(rows, extras, strict=True) if not extra}
    labels = set(map(name_key, whole.union(wanted.labels or ()))) - {""}
    for row, extra in zip(rows, extras, strict=True):
        if extra:
            has_moved = text < label < len(row.cells) and name_key(row.cells[label]) not in labels
            if _run_on(_cell(row, text), _cell(row, text + 1), *extra) or (
                has_moved and labels.intersection(map(name_key, extra))
            ):
                raise _spill_error(row)
    if doubtful := [row for row, extra in zip(rows, extras, strict=True) if "".join(extra).strip()]:
        wanted.warn(
            f"Rows that fill a column with no name were read without it: {len(doubtful):,} "
            f"({doubtful[0].place} is one). {_IN_ONE_CELL}"
        )


def _rejoined(rows: list[Row], span: slice, separator: str, wanted: Wanted) -> list[Row]:
    """A spreadsheet splits an unquoted text at its separators, and saves the pieces in unnamed columns."""
    spilled = [row for row in rows if "".join(row.cells[span][1:]).strip()]
    unclear = [row for row in spilled if not _run_on(*row.cells[span][:2])]
    if len(unclear) == len(rows) > 1:
        wanted.warn("The unnamed column after the text was left out, since every row fills it.")
        return rows
    if unclear:
        raise _spill_error(unclear[0])
    if spilled:
        wanted.warn(
            f"Texts split over unnamed columns were joined: {len(spilled):,} ({spilled[0].place} is one)."
        )
    joined = {}
    for row in spilled:
        cells = list(row.cells)
        cells[span.start] = separator.join(cells[span]).rstrip(f"{separator} ")
        joined[row.place] = Row(row.place, cells)
    return [joined.get(row.place, row) for row in rows]


def _run_on(text: str, *later: str) -> bool:
    """A space follows a comma in a sentence, but seldom starts a cell of notes."""
    return not text.startswith(" ") and any(cell.startswith(" ") and cell.strip() for cell in later)


def _spill_error(row: Row) -> InputError:
    return InputError(
        f"{row.place}: Its text seems to run on into a column with no name. "
        "Put the whole text in one cell, or name that column if it holds something else."
    )


def _is_only_numbered(row: Row, positions: dict[str, int]) -> bool:
    """A blank row of a sheet whose numbering was filled down past the data."""
    first, *rest = row.cells or [""]
    return 0 not in positions.values() and first.strip().isdecimal() and not "".join(rest).strip()


def record(row: Row, positions: dict[str, int]) -> Record:
    """Its texts are joined, without placeholders. The labels of several columns become a list."""
    cells = {role: _cell(row, at) for role, at in positions.items()}
    texts, labels = (
        [cells.pop(role) for role in positions if role.startswith(each)] for each in ("text", "label")
    )
    texts = [each for each in texts if each not in ("nan", "<NA>", "NULL", "\\N")] if texts[1:] else texts
    text = "\n".join(each for each in texts if cells.get("state") or not _NO_TEXT.fullmatch(each))
    labels = list(filter(str.strip, labels))
    return Record(row.place, text, json.dumps(labels) if labels[1:] else "".join(labels), **cells)


def _cell(row: Row, at: int) -> str:
    return row.cells[at] if at < len(row.cells) else ""


def cell_text(value: object) -> str:
    """A typed cell as a spreadsheet shows it."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)
