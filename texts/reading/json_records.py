"""JSON and JSON Lines."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..errors import InputError
from .tables import MAX_ROWS, Record, Row, Wanted, cell_text, filled, pick, record, too_many_rows

_GAP = re.compile(r"(?:[\s,]++|(?://|#).*+)*+")  # between values: spaces, commas and comment lines
_OPENING = re.compile(
    r'\s*(?:\[\s*)*\{\s*"|\s*\[\s*(?:\[\s*)?"(?:[^"\\\n]|\\.)*+"\s*(?:,|\]\s*\Z)|\s*\[\s*\]\s*\Z'
)


class _Object(tuple[tuple[str, Any], ...]):
    """An object's pairs. A dictionary would hide a repeated key."""


def looks_like_json(text: str) -> bool:
    """A plain line may start with a bracket too, so this looks a little further."""
    gap = _GAP.match(text)
    start = gap.end() if gap else 0
    return _OPENING.match(text[start : start + 2**16]) is not None


def read_json(text: str, wanted: Wanted) -> list[Record]:
    """Read objects, one a line or in an array. Where no label is wanted, bare strings will do."""
    items = list(_values(text))
    if len(items) == 1 and (inner := _unwrap(items[0][1], wanted)) is not None:
        if len(inner) > MAX_ROWS:
            raise too_many_rows()
        items = [(f"Item {number}", value) for number, value in enumerate(inner, 1)]
    if items and all(isinstance(value, list) for _, value in items):
        rows = list(filled(Row(place, [_scalar(place, v) for v in value]) for place, value in items))
        return pick(rows[0], rows[1:], wanted) if rows else []
    records = []
    layouts: dict[tuple[str, ...], dict[str, int]] = {}
    for place, value in items:
        if isinstance(value, str) and not wanted.labelled:
            records.append(Record(place, value))
        elif not isinstance(value, _Object):
            raise InputError(f'{place}: It is not an object. Write it as {{"text": "…", "label": "…"}}.')
        elif any(cell not in (None, "") for _, cell in value):
            keys = tuple(key for key, _ in value)
            if keys not in layouts:
                layouts[keys] = wanted.locate(Row(place, keys))
            used = layouts[keys].values()
            cells = [_scalar(place, cell) if at in used else "" for at, (_, cell) in enumerate(value)]
            records.append(record(Row(place, cells), layouts[keys]))
    return records


def _values(text: str) -> Iterator[tuple[str, Any]]:
    # pandas writes a missing cell as NaN.
    decoder = json.JSONDecoder(
        object_pairs_hook=_Object, parse_int=str, parse_constant=lambda _: None, strict=False
    )
    line, start, end = 1, 0, 0
    for _ in range(MAX_ROWS + 1):
        gap = _GAP.match(text, end)
        if gap is None or gap.end() == len(text):
            return
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            within = "" if error.lineno == line else f", in the value that starts on line {line}"
            raise InputError(
                f"Line {error.lineno}: It is not valid JSON ({error.msg}: column {error.colno}{within}). "
                "Correct it, or export the file again."
            ) from None
        except RecursionError:
            raise InputError(f"Line {line}: It is nested too deeply. Use a flat array of objects.") from None
        yield f"Line {line}", value
    raise too_many_rows()


def _unwrap(value: Any, wanted: Wanted) -> list[Any] | None:
    """The items of a whole document: an array, an object of columns, or an object around one array."""
    if not isinstance(value, _Object):
        return value if isinstance(value, list) else None
    keys = [key for key, _ in value]
    if not wanted.missing(keys):
        columns = [value[at] for at in wanted.locate(Row("Line 1", keys)).values()]
        return _transpose(columns) if all(isinstance(c, list | _Object) for _, c in columns) else None
    parts = dict(value)
    if isinstance(parts.get("columns"), list) and isinstance(parts.get("data"), list):
        return [parts["columns"], *parts["data"]]  # pandas' "split" layout
    arrays = [inner for _, inner in value if isinstance(inner, list) and inner]
    tables = [array for array in arrays if isinstance(array[0], _Object)] or arrays
    if len(tables) > 1:
        raise InputError("It holds several arrays. Save the one to read in a file of its own.")
    if not tables and all(isinstance(inner, _Object) for _, inner in value):
        return list(parts.values())
    return tables[0] if tables else None


def _transpose(columns: list[tuple[str, Any]]) -> list[Any]:
    cells = {key: dict(c if isinstance(c, _Object) else enumerate(c)) for key, c in columns}
    rows = dict.fromkeys(row for column in cells.values() for row in column)
    return [_Object((key, column.get(row)) for key, column in cells.items()) for row in rows]


def _scalar(place: str, value: Any) -> str:
    if isinstance(value, list | _Object):
        raise InputError(f"{place}: It has an array or object where one value belongs. Use a string.")
    return cell_text(value)
