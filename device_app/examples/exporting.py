"""A device's examples as a file that `edgewit device add` reads back unchanged."""

import csv
import io
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec

from ...protocol.errors import EdgewitError
from ...storage.spreadsheets import FORMULA
from ...texts.text import LITERAL_MARK, NO_TAGS
from ..store.listing import Example

_SEPARATORS = {"": ",", ".csv": ",", ".tsv": "\t"}
# A spreadsheet that expects another separator starts a cell after any of these.
_BEFORE_FORMULA = re.compile(rf"(?:\A|(?<=[;,\t\n]))(?={FORMULA.pattern})")
# A leading apostrophe would be dropped, and what looks like a number or a date would be rewritten.
# What looks like a placeholder would be left out on the way back.
_CHANGED_ON_OPENING = re.compile(r"['#\[_]|Err:|[\W\d]*\d|.*\n")

Tags = Mapping[str, list[str]] | None


def as_file(examples: Sequence[Example], suffix: str = ".csv", tags: Tags = None) -> bytes:
    """For examples from the newest. The file starts with the oldest, so that adding it keeps their order.

    With `tags`, a text has one row, which lists them all. One that has only rejections has an empty cell.
    """
    rows: list[dict[str, Any]] = [
        {"text": example.text, "label": example.label}
        for example in reversed(examples)
        if example.applies or tags is not None
    ]
    if tags is not None:
        rows = [
            {"text": text, "label": tags.get(text)} for text in dict.fromkeys(row["text"] for row in rows)
        ]
    if suffix == ".json":
        return msgspec.json.format(msgspec.json.encode(rows)) + b"\n"
    if suffix == ".jsonl":
        return msgspec.json.Encoder().encode_lines(rows)
    if suffix not in _SEPARATORS:
        raise EdgewitError(
            f"Examples cannot be written as {suffix}. End the name in .csv, which spreadsheets open, "
            "or in .tsv, .json or .jsonl."
        )
    out = io.StringIO()
    writer = csv.writer(out, delimiter=_SEPARATORS[suffix])
    writer.writerow(("text", "label"))
    writer.writerows((_text_cell(row["text"]), _label_cell(row["label"])) for row in rows)
    return out.getvalue().encode("utf-8-sig")  # without the mark, Excel assumes the system's code page


def write_examples(examples: Sequence[Example], path: Path, tags: Tags = None) -> None:
    """A new file is readable by its owner alone, as the store is."""
    data = as_file(examples, path.suffix.lower(), tags)
    try:
        with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(data)
    except OSError as error:
        raise EdgewitError(f"Cannot write {path}: {error.strerror}. Choose another place.") from None


def tags_by_text(examples: Sequence[Example]) -> Tags:
    tags: dict[str, list[str]] = {}
    for example in reversed(examples):
        if example.applies:
            tags.setdefault(example.text, []).extend([example.label] * (example.label != NO_TAGS))
    return tags


def _label_cell(label: str | list[str] | None) -> str:
    return _cell(msgspec.json.encode(label).decode() if isinstance(label, list) else label or "")


def _cell(value: str) -> str:
    """The usual guard, an apostrophe, could not be told from a text's own on the way back."""
    return _BEFORE_FORMULA.sub(LITERAL_MARK, value)


def _text_cell(text: str) -> str:
    cell = _cell(text)
    return LITERAL_MARK + cell if _CHANGED_ON_OPENING.match(cell) and cell[0] != LITERAL_MARK else cell
