"""CSV, TSV and plain lines."""

import io
import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from ..errors import InputError
from ..text import LITERAL_MARK, name_key, quoted
from .tables import MAX_TITLE_ROWS, Record, Row, Wanted, filled, pick

_SEPARATORS = ",\t;|"
_NAMED = {"tab": "\t", "\\t": "\t", "comma": ",", "semicolon": ";", "pipe": "|"}
_EXCEL_HINT = re.compile(r'\A"?sep=(.)"?[,;\t ]*$', re.IGNORECASE | re.MULTILINE)
_MAX_HEADER_CHARS = 2**16


class _Start(NamedTuple):
    """A place where the table may begin."""

    offset: int
    line: int
    separator: str


def read_delimited(text: str, wanted: Wanted, separator: str | None, is_table: bool) -> list[Record]:
    """Read a table. Unless `is_table`, a file with no header is read as one text a line."""
    if hint := _EXCEL_HINT.match(text):
        text, separator, is_table = text[hint.end() :], separator or hint[1], True
    separators = _checked(separator) if separator else _SEPARATORS
    candidates = _first_rows(text, separators)
    header = wanted.likeliest(row for row, _ in candidates)
    if header is None:
        return []
    start = next(start for row, start in candidates if row is header)
    if not is_table and not _heads_a_table(text, header, start, candidates[0][1], wanted):
        lines = (Row(f"Line {n}", [line]) for n, line in enumerate(io.StringIO(text), 1))
        return [Record(row.place, row.cells[0]) for row in filled(lines)]
    positions = wanted.locate(header)
    if len(header.cells) == 1:
        start = start._replace(separator="\n")  # nothing to separate, so a comma is text
    header, *body = filled(_rows(text, start))
    _check_widths(header, body, positions, start.separator)
    records = pick(header, body, wanted)
    if wanted.labelled:
        _check_swallowed_rows(records, start.separator, positions["label"] > positions["text"])
    return records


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
    offset, line, separator = start
    end = re.escape(separator) + r"\n"
    pad = rf"[^\S{end}]*+"
    # Many programs write tab-separated files with no quoting, so there `"Hi" she said` is a cell.
    bare = rf'(?!{pad}"[^"{end}]*+(?:[{end}]|\Z))' if separator in "\t\n" else rf'(?!{pad}")'
    cell = re.compile(rf'(?:{pad}"((?:[^"]++|"")*+)"{pad}|{bare}([^{end}]*+))([{end}]|\Z)')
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
            cells.append(match[2] if match[1] is None else match[1].replace('""', '"'))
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


def _check_swallowed_rows(records: list[Record], separator: str, label_follows: bool) -> None:
    """Two stray quotes on different rows make valid CSV, in which one text holds the rows between."""
    labels = {name_key(label) for label in {record.label for record in records}} - {""}
    for record in records:
        if "\n" in record.text and separator in record.text and not record.text.startswith(LITERAL_MARK):
            lines = [line.split(separator) for line in record.text.split("\n")]
            beside = lines[0][1:] if label_follows else lines[-1][:-1]
            if all(len(cells) > 1 for cells in lines[1:-1]) and labels & set(map(name_key, beside)):
                raise InputError(
                    f"{record.place}: Its quoted text seems to run on into the next rows. "
                    "Close the quote, or use JSON Lines or xlsx if the text is as intended."
                )
