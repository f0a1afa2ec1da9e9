"""CSV, TSV and plain lines."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ..errors import InputError
from ..text import LITERAL_MARK, name_key, quoted
from .tables import (
    LATE_HEADER_ROWS,
    MAX_TITLE_ROWS,
    Record,
    Row,
    Wanted,
    cell_keys,
    filled,
    first_lines,
    pick,
    plain_lines,
)

_SEPARATORS = ",\t;|"
_NAMED = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
_EXCEL_HINT = re.compile(r'\A"?sep=(.)"?[,;\t ]*$', re.IGNORECASE | re.MULTILINE)
_MAX_HEADER_CHARS = 2**16


class _Start(NamedTuple):
    """A place where the table may begin."""

    offset: int
    line: int
    separator: str
    quoted_breaks: bool = True
    """Whether a quoted cell may span lines."""
    quote: str = '""'
    """How a quote is written inside a quoted cell."""


def read_delimited(text: str, wanted: Wanted, separator: str | None, is_table: bool) -> list[Record]:
    """Read a table. Unless `is_table`, a file with no header is read as one text a line."""
    if hint := _EXCEL_HINT.match(text):
        text, separator, is_table = text[hint.end() :], separator or hint[1], True
    separators = _checked(separator) if separator else _SEPARATORS
    if not wanted.header:
        return _read_table(text, _headerless_start(text, separators, wanted), wanted)
    candidates = _first_rows(text, separators)
    header = wanted.likeliest(row for row, _ in candidates)
    if header is None:
        return []
    start = next(start for row, start in candidates if row is header)
    if wanted.missing(header.cells):
        _refuse_late_header(text, wanted)
    if not is_table and not _heads_a_table(text, header, start, candidates[0][1], wanted):
        return plain_lines(text)
    wanted.locate(header)
    if len(header.cells) == 1:
        start = start._replace(separator="\n")  # nothing to separate, so a comma is text
    return _read_table(text, start, wanted)


def _read_table(text: str, start: _Start, wanted: Wanted) -> list[Record]:
    try:
        rows = list(filled(_rows(text, start)))
    except InputError:
        if start.quote != '""' or '\\"' not in text:
            raise
        return _read_table(text, start._replace(quote='\\"'), wanted)  # as ledger and MySQL write
    if not rows:
        return []
    header, body = (rows[0], rows[1:]) if wanted.header else (wanted.numbers(rows), rows)
    positions = wanted.locate(header)
    label = wanted.position_of("label", header.cells)
    swallowing = _swallowing_row(body, positions["text"], label, start.separator, wanted)
    if swallowing and start.separator == "\t":
        wanted.warn(f"{swallowing.place} opens a quote that a later row closes. Each line was read as a row.")
        return _read_table(text, start._replace(quoted_breaks=False), wanted)
    _check_widths(header, body, positions, start.separator)
    if swallowing:
        raise InputError(
            f"{swallowing.place}: Its quoted text seems to run on into the next rows. "
            "Close the quote, or use JSON Lines or xlsx if the text is as intended."
        )
    return pick(header, body, wanted, start.separator)


def _headerless_start(text: str, separators: str, wanted: Wanted) -> _Start:
    """The separator that most lines have enough of. Sentences hold commas, so those come last."""
    lines = first_lines(text)
    needed = max(1, *(int(key) - 1 for key in wanted.keys.values()))

    def share(separator: str) -> tuple[int, int]:
        splits = [_width(line, separator) - 1 for line in lines]
        enough = [count for count in splits if count >= needed]
        return len(enough), len(lines) + 1 if separator == "\t" else max(map(enough.count, enough), default=0)

    return _Start(0, 1, max(sorted(separators, key=",".__eq__), key=share))


def _width(line: str, separator: str) -> int:
    try:
        return len(next(_rows(line, _Start(0, 1, separator))).cells)
    except InputError:
        return 0


def _refuse_late_header(text: str, wanted: Wanted) -> None:
    lines = first_lines(text, LATE_HEADER_ROWS)
    for line in lines[MAX_TITLE_ROWS + 1 :]:
        if wanted.keys["text"] in line.casefold():
            wanted.refuse_as_late(f"The line {quoted(line)}", cell_keys(line))


def _checked(separator: str) -> str:
    separator = _NAMED.get(separator.lower(), separator)
    if len(separator) != 1 or separator in '"\r\n':
        raise InputError(f"{quoted(separator)} cannot be a separator. Give one character, or 'tab'.")
    return separator


def _first_rows(text: str, separators: str) -> list[tuple[Row, _Start]]:
    """Each of the first lines, split by each separator. A title's quotes need not pair up."""
    found = []
    line, previous = 1, 0
    for match in islice(re.finditer(r"^[^\S\n]*+\S", text, re.MULTILINE), MAX_TITLE_ROWS + 1):
        offset = match.start()
        line, previous = line + text.count("\n", previous, offset), offset
        window = text[offset : offset + _MAX_HEADER_CHARS]
        splits = []
        for separator in separators:
            try:
                splits.append((next(_rows(window, _Start(0, line, separator))), separator))
            except InputError:
                continue
        splits = splits or [(Row(f"Row {line}", [window.partition("\n")[0]]), separators[0])]
        splits.sort(key=lambda split: -len(split[0].cells))
        found += [(row, _Start(offset, line, separator)) for row, separator in splits]
    return found


def _heads_a_table(text: str, header: Row, start: _Start, first: _Start, wanted: Wanted) -> bool:
    """Tell a header from a plain line that happens to read "Call, text, or write"."""
    if len(header.cells) == 1:
        return start.line == first.line and not wanted.missing(header.cells)
    has_label = "label" in map(name_key, header.cells)
    if wanted.missing(header.cells) and not has_label:
        return False
    if has_label and not wanted.missing(header.cells):
        return True
    try:
        below = [len(row.cells) for row in islice(filled(_rows(text, start)), 1, 20)]
    except InputError:
        return start.line == first.line
    return 2 * sum(width >= len(header.cells) for width in below) > len(below)


def _rows(text: str, start: _Start) -> Iterator[Row]:
    """Split rows into cells.

    The csv module will not do: when strict it refuses a space after a closing quote,
    and when lenient it lets an unclosed quote swallow the rest of the file.
    """
    offset, line, separator, quoted_breaks, quote = start
    end = re.escape(separator) + r"\n"
    pad = rf"[^\S{end}]*+"
    # Many programs write tab-separated files with no quoting, so there a quote may be any character.
    bare = {"\t": "", "\n": rf'(?!{pad}"[^"\n]*+(?:\n|\Z))'}.get(separator, rf'(?!{pad}")')
    inside = '[^"]' if quoted_breaks else r'[^"\n]'
    inside = f'{inside}++|""' if quote == '""' else rf"\\.|{inside}"
    cell = re.compile(rf'(?:{pad}"((?:{inside})*+)"{pad}|{bare}([^{end}]*+))([{end}]|\Z)')
    number = line
    while offset < len(text):
        place = f"Row {number}" if number == line else f"Row {number} (line {line})"
        cells, row_offset = [], offset
        while True:
            match = cell.match(text, offset)
            if match is None:
                raise InputError(
                    f"{place}: A cell opens with a quote that does not close at its end. "
                    'Put the whole cell in quotes, and write each quote inside it as "".'
                )
            cells.append(match[2] if match[1] is None else match[1].replace(quote, '"'))
            offset = match.end()
            if match[3] in ("\n", ""):
                break
        yield Row(place, cells)
        number, line = number + 1, line + text.count("\n", row_offset, offset)


def _check_widths(header: Row, body: list[Row], positions: dict[str, int], separator: str) -> None:
    """Refuse a row whose extra cells may be pieces of its text."""
    width = len(header.cells)
    named = max(at for at, cell in enumerate(header.cells) if cell.strip()) + 1
    narrowest = min((len(row.cells) for row in body), default=width)
    # An extra blank cell is harmless if every row has it, or if a shift would show in the last column.
    last_is_read = named - 1 in (positions["text"], positions.get("label"))
    for row in body:
        if len(row.cells) > width and (
            any(map(str.strip, row.cells[named:])) or not (last_is_read or len(row.cells) == narrowest)
        ):
            raise InputError(
                f"{row.place}: It has {len(row.cells)} cells, but the header has {width}. "
                f"If the text holds {quoted(separator)}, put it in double quotes."
            )


def _swallowing_row(
    body: list[Row], text: int, label: int | None, separator: str, wanted: Wanted
) -> Row | None:
    """Two stray quotes on different rows make valid CSV, in which one text holds the rows between."""
    if label is None:
        return None
    cells = {row.cells[label] for row in body if label < len(row.cells)}
    labels = set(map(name_key, cells.union(wanted.labels or ()))) - {""}
    for row in body:
        cell = row.cells[text] if text < len(row.cells) else ""
        if "\n" in cell and separator in cell and not cell.startswith(LITERAL_MARK):
            lines = [line.split(separator) for line in cell.split("\n")]
            beside = lines[0][1:] if label > text else lines[-1][:-1]
            if all(len(cells) > 1 for cells in lines[1:-1]) and labels & set(map(name_key, beside)):
                return row
    return None
