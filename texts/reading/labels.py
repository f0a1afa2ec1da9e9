"""What a row's label cell means: one label, several, or none."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache

from ..errors import InputError
from ..text import BETWEEN_TAGS, match_label, name_key, quoted, tidy_name
from .tables import Record, Wanted, cell_text

_PRODIGY_ANSWERS = {"accept", "reject", "ignore"}
_PRINTED_LIST = re.compile(r"\[(?:\s*+'[^']*+'\s*+,?)++\s*+\]")  # as pandas writes a list or an array


def accepted(records: list[Record], wanted: Wanted) -> list[Record]:
    """In Prodigy's exports, a row's label holds only if its `answer` is "accept"."""
    answers = {name_key(answer) for answer in {record.answer for record in records}} - {""}
    if not answers or not answers <= _PRODIGY_ANSWERS:
        return records
    kept = [record for record in records if name_key(record.answer) not in ("reject", "ignore")]
    if len(kept) < len(records):
        wanted.warn(
            f"Rows whose 'answer' is reject or ignore, as Prodigy marks them, were left out: "
            f"{len(records) - len(kept):,}. A rejection does not say which label is right."
        )
    return kept


def label_reader(
    records: Sequence[Record], labels: Sequence[str] | None, *, multi_label: bool
) -> Callable[[str], list[str]]:
    """From a cell to its labels, spelled as in `labels`, or without those as they first come."""
    known = set(map(name_key, {record.label for record in records} if labels is None else labels))
    spellings: dict[str, str] = {}

    def spelled(value: str) -> str:
        if labels is not None:
            return match_label(value, labels)
        if not name_key(value):
            raise InputError("The label is empty. Fill it in or remove the row.")
        return spellings.setdefault(name_key(value), tidy_name(value))

    @cache
    def read(cell: str) -> list[str]:
        is_one = labels is not None and name_key(cell) in known
        values = [cell] if is_one else _parts(cell, known)
        if multi_label and not is_one and values == [cell] and not cell.lstrip().startswith(("[", "{")):
            values = [part for part in BETWEEN_TAGS.split(cell) if part.strip()]
        if len(set(values)) < len(values) and set(values) <= {"0", "1", "true", "false"}:
            raise InputError(f"{quoted(cell)} is a flag for each label. List the names of those that hold.")
        return list(dict.fromkeys(map(spelled, values)))

    return read


def _parts(cell: str, known: set[str]) -> list[str]:
    text = cell.strip()
    if _PRINTED_LIST.fullmatch(text):
        return text.split("'")[1::2]
    if text.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            value = json.loads(text)
            value = value.get("choices") if isinstance(value, dict) else value  # Label Studio's CSV
            if isinstance(value, list):
                value = [item.get("rating", item) if isinstance(item, dict) else item for item in value]
                if any(isinstance(item, list | dict) for item in value):
                    return [cell]
                return [cell_text(item) for item in value]
    joined = text.split("#")  # doccano's CSV
    return joined if len(joined) > 1 and all(name_key(part) in known - {""} for part in joined) else [cell]
