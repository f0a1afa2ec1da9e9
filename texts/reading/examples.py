"""Examples and texts from people's files. A file is read whole or refused whole."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TypeVar

from ..errors import InputError
from ..text import MAX_TEXT_CHARS, match_label, name_key, tidy_name, tidy_text
from .decoding import decode, read_bytes
from .delimited import read_delimited
from .json_records import looks_like_json, read_json
from .tables import MAX_ROWS, Columns, Record, Row, Wanted, too_many_rows
from .workbooks import read_workbook

__all__ = ["MAX_TEXT_CHARS", "Columns", "Example", "match_label", "read_examples", "read_texts", "tidy_text"]

_DETECT = Columns()
_T = TypeVar("_T")


@dataclass(frozen=True)
class Example:
    text: str
    label: str
    user: str | None = None


def read_examples(
    path: str | PathLike[str], labels: Sequence[str] | None = None, columns: Columns = _DETECT
) -> list[Example]:
    """Every row's example, in order, with its label spelled as in `labels`.

    Without `labels` any label is accepted, and case variants take the spelling that comes first.
    """
    spellings: dict[str, str] = {}

    @cache
    def label_of(value: str) -> str:
        if labels is not None:
            return match_label(value, labels)
        if not name_key(value):
            raise InputError("The label is empty. Fill it in or remove the row.")
        return spellings.setdefault(name_key(value), tidy_name(value))

    def example(record: Record) -> Example:
        return Example(tidy_text(record.text), label_of(record.label), tidy_name(record.user or "") or None)

    with _naming(path):
        return _build(_records(Path(path), columns, Wanted(columns, labelled=True)), example)


def read_texts(path: str | PathLike[str], columns: Columns = _DETECT) -> list[str]:
    """The texts of a table, or the lines of a plain file, in order and with repeats."""
    with _naming(path):
        records = _records(Path(path), columns, Wanted(columns, labelled=False))
        return _build(records, lambda record: tidy_text(record.text))


def has_labels(path: str | PathLike[str], columns: Columns = _DETECT) -> bool:
    """Whether the file has a label column. One that cannot be read has none, and its reader says why."""
    wanted = _Watched(columns, labelled=True)
    with suppress(InputError):
        _records(Path(path), columns, wanted)
    return wanted.saw_label


class _Watched(Wanted):
    saw_label = False

    def locate(self, header: Row) -> dict[str, int]:
        self.saw_label |= "label" not in self.missing(header.cells)
        return super().locate(header)


def _records(path: Path, columns: Columns, wanted: Wanted) -> list[Record]:
    """The contents decide the format. The extension only settles what they leave open."""
    labelled = wanted.labelled
    data = read_bytes(path)
    if data.startswith(b"PK\x03\x04"):
        return read_workbook(data, wanted, columns.sheet)
    if columns.sheet is not None:
        raise InputError("It is not an xlsx workbook, so it has no sheets. Leave out --sheet.")
    text = _unfenced(decode(data, columns.encoding))
    if labelled and not text.strip():
        raise InputError("It is empty. Export it again.")
    suffix = path.suffix.lower()
    named_json = suffix in (".json", ".jsonl", ".ndjson")
    if looks_like_json(text) or (named_json and text.lstrip().startswith(tuple("[{" if labelled else '[{"'))):
        return read_json(text, wanted)
    is_table = labelled or named_json or suffix in (".csv", ".tsv") or bool(columns.text or columns.separator)
    return read_delimited(text, wanted, columns.separator, is_table)


def _unfenced(text: str) -> str:
    """Drop the Markdown fence around a file pasted from a page, and keep its line numbers."""
    if text.startswith("```") and text.rstrip().endswith("\n```"):
        return text[text.index("\n") : text.rindex("\n```")]
    return text


def _build(records: list[Record], make: Callable[[Record], _T]) -> list[_T]:
    if len(records) > MAX_ROWS:
        raise too_many_rows()
    built = []
    for record in records:
        try:
            built.append(make(record))
        except InputError as error:
            raise InputError(f"{record.place}: {error}") from None
    return built


@contextmanager
def _naming(path: str | PathLike[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
