"""What a row's label cell means: one label, several, or none."""

import ast
import json
import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from ..errors import InputError
from ..text import BETWEEN_TAGS, LITERAL_MARK, match_label, name_key, quoted, tidy_name
from .json_values import fields
from .tables import SHEET_ERROR, Record, Wanted, cell_text

_PRODIGY_ANSWERS = {"accept", "reject", "ignore"}
_UNSUBMITTED = ("draft", "discarded")
_NAMING_FIELDS = ("choices", "rating", "name", "value", "label", "title", "nodes")
_ARRAY = re.compile(r"\[(?:\s*+(?:'[^']*+'|-?\d++\.?+\d*+)\s*+,?)++\s*+\]")  # as NumPy prints one
_FLAG, _SCORE = re.compile(r"[01]\.?"), re.compile(r"(?i)true|false|0?\.\d+")
_PLACEHOLDERS = {"", "nan", "<na>", "n/a", "null", "(blank)", "(none)"}
_UNLESS_LABELS = {"none", "na", "-", "?", "-1", "uncategorized", "uncategorised"}
"""These may be real labels, so they are placeholders only where the labels are known, and lack them."""


def accepted(records: list[Record], wanted: Wanted) -> list[Record]:
    """Without what Prodigy marks as rejected or ignored, and Argilla as a draft or discarded."""
    answers = {name_key(answer) for answer in {record.answer for record in records}} - {""}
    refused, kept = {"reject", "ignore"} if answers <= _PRODIGY_ANSWERS else (), []
    for record in records:
        given, states = _parsed(record.label), _parsed(record.status)
        if isinstance(fields(given).get("value"), list):
            given, states = given["value"], given.get("status")
        if isinstance(given, list) and given:
            if not isinstance(states, list) or len(states) != len(given):
                states = [fields(each).get("status") for each in given]
            final = [each for each, state in zip(given, states, strict=True) if state not in _UNSUBMITTED]
            if not final:
                continue
            record = record._replace(label=json.dumps(final, default=str)) if final != given else record
        kept += [record] * (name_key(record.answer) not in refused)
    if len(kept) < len(records):
        wanted.warn(
            "Rows whose 'answer' is reject or ignore, or whose status is draft or discarded, were left out: "
            f"{len(records) - len(kept):,}. They do not say which label is right."
        )
    return kept


def label_reader(
    records: Sequence[Record], labels: Sequence[str] | None, whole: Sequence[str], *, multi_label: bool
) -> Callable[[str], list[str] | None]:
    """From a cell to its labels, or to None if it has yet to get any. Those that are `whole` are not split.

    They are spelled as in `labels`, or without those as they first come.
    """
    keys = set(map(name_key, {record.label for record in records}))
    given = set(map(name_key, labels or whole))
    absent, spellings = (_PLACEHOLDERS | (_UNLESS_LABELS if labels else set())) - given, {}
    # Hugging Face gives -1 to rows whose class is withheld. Beside 0 and 1 alone, it is a sentiment.
    if "2" in keys and all(key.isdecimal() for key in keys - absent - {"-1"}):
        absent |= {"-1"} - given
    known = given if labels else given | keys
    are_pairs = {re.sub(r'\.0*|[\s,"]', "", key) for key in keys - absent} == {"[01]", "[10]"}

    def spelled(name: str) -> str:
        return match_label(name, labels) if labels else spellings.setdefault(name_key(name), tidy_name(name))

    @cache
    def read(cell: str) -> list[str] | None:
        if name_key(cell) in absent or SHEET_ERROR.fullmatch(cell):
            return None
        values = [cell] if name_key(cell) in given else _names(_parsed(cell))
        if values == [cell] and name_key(cell) not in given:
            values = _split(cell, known, multi_label)
        repeats = len(set(values)) < len(values) and all(map(_FLAG.fullmatch, values))
        if are_pairs or repeats or (values[1:] and all(map(_SCORE.fullmatch, values))):
            raise InputError(f"{quoted(cell)} is a flag for each label. List the names of those that hold.")
        names = [spelled(each) for each in values if name_key(each) not in absent]
        return names if len(set(names)) > 1 else names[:1]  # several people's answers are votes

    return read


def exported_labels(cell: str, state: str) -> list[str] | None:
    """A device writes one label as it is, and tags as JSON. The row's `state` names each."""
    name = tidy_name(cell)
    is_one = name in fields(fields(_parsed(state)).get("origins")) or not name.startswith("[")
    return ([name] if is_one else list(map(tidy_name, _names(_parsed(cell))))) if name else None


def _split(cell: str, known: Collection[str], multi_label: bool) -> list[str]:
    """A label's own comma has a space after it, and its parts are seldom labels. doccano joins with #."""
    if all(name_key(part) in known and part for part in cell.split("#")) and "#" in cell:
        return cell.split("#")
    parts = [part for part in BETWEEN_TAGS.split(cell) if part.strip()]
    are_known = [name_key(part) in known for part in parts]
    is_list = all(are_known) or (", " not in cell and (any(are_known) or re.search(r"\D,\D", cell)))
    return parts if multi_label or is_list else [cell]


def _parsed(cell: str) -> Any:
    """A list or an object as JSON, Python or NumPy writes it. Any other cell stays as it is."""
    text = cell.replace(LITERAL_MARK, "").strip()
    if text.startswith(("[", "{", "('")):
        with suppress(ValueError, RecursionError):
            return json.loads(text, parse_int=str)
        if _ARRAY.fullmatch(text):
            return [quoted or number for quoted, number in re.findall(r"'([^']*)'|(-?[\d.]+)", text)]
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            value = ast.literal_eval(text[:20_000])
            return list(value) if isinstance(value, list | tuple | set) else fields(value) or cell
    return cell


def _names(value: Any, depth: int = 0) -> list[str]:
    """An object names its label in one of a few usual fields."""
    field = next((name for name in _NAMING_FIELDS if name in fields(value)), None)
    is_span = depth and isinstance(value, list) and len(value) == 3 and str(value[0]).isdecimal()
    is_other = isinstance(value, dict) and (not field or value.keys() & {"start", "start_offset", "score"})
    if is_span or is_other or depth > 5:
        raise InputError(
            "Its label holds spans or scores, or an object with no name. Give each whole text a label or a "
            "list of labels, or name the field that has them, as in --label-column labels.name."
        )
    if not (field or isinstance(value, list)):
        return [cell_text(value)]
    return [name for each in ([fields(value)[field]] if field else value) for name in _names(each, depth + 1)]
