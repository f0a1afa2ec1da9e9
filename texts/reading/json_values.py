"""JSON text as values, with whole numbers as they were written."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ..errors import InputError
from .tables import MAX_ROWS, too_many_rows

_GAP = re.compile(r"(?:[\s,]++|(?://|#).*+)*+")  # between values: spaces, commas and comment lines
_OPENING = re.compile(
    r'\s*(?:\[\s*)*\{\s*"|\s*\[\s*(?:\[\s*)?"(?:[^"\\\n]|\\.)*+"\s*(?:,|\]\s*\Z)|\s*\[\s*\]\s*\Z'
)


def looks_like_json(text: str) -> bool:
    """A plain line may start with a bracket too, so this looks a little further."""
    gap = _GAP.match(text)
    start = gap.end() if gap else 0
    return _OPENING.match(text[start : start + 2**16]) is not None


def json_values(text: str) -> Iterator[tuple[str, Any]]:
    """Each top-level value, with its place."""
    # pandas writes a missing cell as NaN.
    decoder = json.JSONDecoder(
        object_pairs_hook=_members, parse_int=str, parse_constant=lambda _: None, strict=False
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


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A repeated key gets a space, so that it is not lost."""
    members = {}
    for key, value in pairs:
        members[f"{key} " if key in members else key] = value
    return members


def fields(value: Any) -> dict[str, Any]:
    """An object's members by name. Any other value has none."""
    return value if isinstance(value, dict) else {}


def elements(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
