"""CSV that is safe to open in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Sequence

FORMULA = re.compile(r'[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20]')  # full-width signs count in some locales


def spreadsheet(rows: Iterable[Sequence[object]]) -> bytes:
    """UTF-8 with the mark that Excel needs. Text that a spreadsheet would run gets an apostrophe first."""
    out = io.StringIO()
    csv.writer(out).writerows([as_cell(c) if isinstance(c, str) else c for c in row] for row in rows)
    return out.getvalue().encode("utf-8-sig")


def as_cell(cell: str) -> str:
    if ";" in cell:  # where a semicolon parts the columns, a formula could start after one
        return ";".join(map(as_cell, cell.split(";")))
    return f"'{cell}" if FORMULA.match(cell) else cell
