"""Workbooks of Excel and of OpenDocument."""

import io
import re
import zipfile
from collections.abc import Iterator
from itertools import dropwhile, islice
from typing import Any

from ...errors import InputError
from ...text import listed, name_key, quoted
from ..tables import (
    LATE_HEADER_ROWS,
    MAX_TITLE_ROWS,
    Record,
    Row,
    Wanted,
    cell_text,
    filled,
    find_header,
    pick,
)
from .archives import opened_zip, unpacked

MAX_UNPACKED_BYTES = 128 * 2**20
MAX_CELLS = 5_000_000

_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^<>]*?\br=["']([A-Z]+)(\d{1,10})["'][^<>]*(?<!/)>""")
_SHARED_STRING = re.compile(rb"<(?:\w+:)?si\b")
_SHARED_USE = re.compile(rb"""\bt=["']s["'][^<>]*>\s*<(?:\w+:)?v>(\d{1,10})<""")
_ODS_TAG = re.compile(rb"<table:(?:covered-)?table-(row|cell)\b([^<>]*)>|<text:s\b([^<>]*)>")
_ODS_TIMES = re.compile(rb"""(?:-repeated|:c)\s*=\s*["']([^"']*)""")
_DAMAGED = "It is a zip archive, but not a readable xlsx or ods workbook. Save it again as xlsx or CSV."


def read_workbook(data: bytes, wanted: Wanted, sheet: str | None) -> list[Record]:
    """Read the named sheet, or the only visible one that has the wanted columns."""
    from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

    try:
        book = CalamineWorkbook.from_filelike(_bounded(data))
        if sheet is None:
            names = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        elif not (names := [name for name in book.sheet_names if name_key(name) == name_key(sheet)]):
            raise InputError(f"It has no sheet {quoted(sheet)}. Use one of: {listed(book.sheet_names)}.")
        grids = {name: book.get_sheet_by_name(name).to_python(skip_empty_area=False) for name in names}
    except CalamineError:
        raise InputError(_DAMAGED) from None
    if not wanted.header:
        return _read_headerless(grids, wanted)
    headers = {name: row for name in grids if (row := find_header(_rows(name, grids[name]), wanted))}
    fitting = [name for name, header in headers.items() if not wanted.missing(header.cells)]
    if len(fitting) > 1:
        raise _several_sheets(fitting)
    if not fitting:
        for name, grid in grids.items():
            for row in islice(filled(_rows(name, grid)), MAX_TITLE_ROWS + 1, LATE_HEADER_ROWS):
                wanted.refuse_as_late(row.place, [name_key(cell) for cell in row.cells])
    header = wanted.likeliest(headers.values())
    if header is None:
        return []
    name = next(name for name in headers if headers[name] is header)
    header, *body = dropwhile(header.__ne__, filled(_rows(name, grids[name])))
    return pick(header, body, wanted)


def _read_headerless(grids: dict[str, list[list[Any]]], wanted: Wanted) -> list[Record]:
    sheets = {name: rows for name, grid in grids.items() if (rows := list(filled(_rows(name, grid))))}
    if len(sheets) > 1:
        raise _several_sheets(list(sheets))
    return [record for rows in sheets.values() for record in pick(wanted.numbers(rows), rows, wanted)]


def _several_sheets(names: list[str]) -> InputError:
    return InputError(f"Several sheets could be read: {listed(names)}. Choose one with --sheet.")


def _rows(sheet: str, grid: list[list[Any]]) -> Iterator[Row]:
    for number, cells in enumerate(grid, 1):
        yield Row(f"Row {number} of sheet {quoted(sheet)}", [cell_text(cell) for cell in cells])


def _bounded(data: bytes) -> io.BytesIO:
    """A copy that is safe to open. calamine ends the process when it runs out of memory.

    The archive is repacked so that calamine sees only bytes that were measured here.
    """
    with opened_zip(data, _DAMAGED) as archive:
        members = [m for m in archive.infolist() if m.filename.endswith((".xml", ".rels", "mimetype"))]
        _check_unpacked(sum(member.file_size for member in members))
        parts = {member.filename: unpacked(archive, member) for member in members}
    shared = [len(string) for string in _SHARED_STRING.split(parts.get("xl/sharedStrings.xml", b""))[1:]]
    uses = (int(use[1]) for part in parts.values() for use in _SHARED_USE.finditer(part))
    _check_unpacked(sum(shared[use] for use in uses if use < len(shared)))
    if sum(map(_area, parts.values())) + _ods_area(parts.get("content.xml", b"")) > MAX_CELLS:
        raise InputError(
            f"Its sheets span more than {MAX_CELLS:,} cells. Delete stray cells far from the table, "
            "or save the sheet as CSV."
        )
    copy = io.BytesIO()
    with zipfile.ZipFile(copy, "w") as archive:
        for name, part in parts.items():
            archive.writestr(name, part)
    copy.seek(0)
    return copy


def _check_unpacked(size: int) -> None:
    if size > MAX_UNPACKED_BYTES:
        raise InputError(
            f"It unpacks to more than {MAX_UNPACKED_BYTES // 2**20} MiB. Split it, or save the sheet as CSV."
        )


def _area(xml: bytes) -> int:
    """The cells in the rectangle from A1 to a sheet's furthest values, all of which calamine allocates."""
    rows, letters = 0, b""
    for cell in _FILLED_CELL.finditer(xml):
        rows = max(rows, int(cell[2]))
        if (len(cell[1]), cell[1]) > (len(letters), letters):
            letters = cell[1]
    return rows * sum((letter - ord("A") + 1) * 26**at for at, letter in enumerate(reversed(letters[:4])))


def _ods_area(xml: bytes) -> int:
    """The same over all sheets. A row, a cell or a space may stand for any number, which are all unpacked."""
    row = rows = column = height = width = size = copies = end = 0
    for tag in _ODS_TAG.finditer(xml):
        stated = _ODS_TIMES.search(tag[2] or tag[3] or b"")
        times = (int(stated[1]) if stated[1].isdigit() and len(stated[1]) < 12 else 2**40) if stated else 1
        size, end = size + copies * (tag.end() - end + (0 if tag[1] else times)), tag.end()
        if tag[1] == b"row":
            row, rows, column, copies = row + times, times, 0, 0
        elif tag[1]:
            column, copies = column + times, times * rows * (b":value" in tag[2])
            height, width = (row, max(width, column)) if copies else (height, width)
    _check_unpacked(size + copies * (len(xml) - end))
    return height * width
