"""fastText's training files: one text a line, whose labels are the words that start with `__label__`."""

import json
import re

from .tables import Record, Wanted, first_lines, plain_lines

_LABEL = re.compile(r"(?<!\S)__label__([^\s,]+)\s*")


def looks_like_fasttext(text: str, wanted: Wanted) -> bool:
    """A table may spell its labels that way too, but then it has a header."""
    lines = first_lines(text)
    labelled = [line for line in lines if _LABEL.search(line)]
    headed = any(wanted.is_named_in(line) for line in lines if line not in labelled)
    return bool(labelled) and 2 * len(labelled) >= len(lines) and not headed


def read_fasttext(text: str, wanted: Wanted) -> list[Record]:
    wanted.saw_label = True
    records = [
        Record(line.place, _LABEL.sub("", line.text), json.dumps(_LABEL.findall(line.text)))
        for line in plain_lines(text)
    ]
    if len(records) > 1 and all(record.text.startswith(", ") for record in records):  # it was once CSV
        return [record._replace(text=record.text[1:]) for record in records]
    return records
