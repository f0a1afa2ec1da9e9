"""Examples and texts from people's files.

A file is read whole or refused whole. Whatever is guessed, shortened or left out is an `InputWarning`.
"""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from ..emoji import EMOJI_LABELS, label_by_emoji
from ..errors import InputError, InputWarning
from ..text import MAX_TEXT_CHARS, NO_TAGS, Example, match_label, text_start, tidy_name, tidy_text
from .formats import InputPath
from .labels import accepted, exported_labels, label_reader
from .tables import MAX_ROWS, Columns, Record, Wanted, too_many_rows

__all__ = ["MAX_TEXT_CHARS", "Columns", "Example", "match_label", "read_examples", "read_texts", "tidy_text"]

_DETECT = Columns()


class Exported(NamedTuple):
    """A row of a device's export. It has no `labels` if it waits to be rated."""

    place: str
    text: str
    labels: list[str] | None
    state: str


class Reading(NamedTuple):
    examples: list[Example]
    without_emoji: int = 0
    """How many raw messages had no emoji, or nothing else."""
    is_by_emoji: bool = False
    unrated: Sequence[str] = ()
    """For a device, the texts that have no label yet."""
    exported: Sequence[Exported] = ()
    """For a device, the rows of an export, in place of all else."""


def read_examples(
    path: str | PathLike[str],
    labels: Sequence[str] | None = None,
    columns: Columns = _DETECT,
    *,
    multi_label: bool = False,
) -> list[Example]:
    """An example for each label of each row, in order, with the label spelled as in `labels`.

    Without `labels` any label is accepted, and case variants take the spelling that comes first.
    If they are the emoji categories, a file with no labels of its own is labelled by its emojis.

    A row with no text or no label gives none. With `multi_label`, an empty list gives one whose label is "".
    """
    return read_file(path, labels, columns, multi_label=multi_label).examples


def read_file(
    path: str | PathLike[str],
    labels: Sequence[str] | None,
    columns: Columns,
    *,
    for_device: bool = False,
    multi_label: bool = False,
    known: Sequence[str] = (),
) -> Reading:
    """As `read_examples`, with a count of the messages that gave none.

    With `for_device`, a chat of several senders is refused unless `columns` says whose messages to keep.
    Without `labels`, those that are `known` still tell which cells hold several.
    """
    if columns.from_emoji and labels is not None and not set(EMOJI_LABELS) <= set(labels):
        raise InputError(
            "This run's labels are not the emoji categories. "
            "Leave out --from-emoji, or use a run that was made with --labels emoji."
        )
    may_be_raw = set(labels or ()) == set(EMOJI_LABELS) and not columns.label
    with _naming(path) as said:
        source = InputPath(Path(path))
        if not columns.from_emoji and (columns.header or not may_be_raw):
            # A file of raw messages may have a column such as "tags", which is not its labels.
            named = replace(columns, label="label") if may_be_raw else columns
            wanted = Wanted(named, True, said.append, labels, for_device)
            try:
                return _labelled(source.records(wanted), wanted, known, multi_label=multi_label)
            except InputError:
                if wanted.saw_label or not may_be_raw:
                    raise
                said.clear()
        wanted = Wanted(columns, False, said.append, for_device=for_device)
        return _by_emoji(source.records(wanted), wanted)


def read_texts(
    path: str | PathLike[str], columns: Columns = _DETECT, *, for_device: bool = False
) -> list[str]:
    """The texts of a table or a chat, or the lines of a plain file, in order and with repeats.

    `for_device` is as in `read_file`.
    """
    with _naming(path) as said:
        wanted = Wanted(columns, False, said.append, for_device=for_device)
        return _texts(InputPath(Path(path)).records(wanted), wanted)


def read_other_texts(path: str | PathLike[str], columns: Columns) -> list[str]:
    """As `read_texts`, for a command's further file, which may not be laid out like its main one.

    The options are used if they fit it, and otherwise it is read as if there were none.
    """
    usual = Columns(legacy_encoding=columns.encoding)
    given = replace(columns, user=None, encoding=None, legacy_encoding=columns.encoding)
    with _naming(path) as said:
        source = InputPath(Path(path))
        wanted = Wanted(given, False, said.append)
        try:
            return _texts(source.records(wanted), wanted)
        except InputError:
            if columns.text and columns.header and wanted.saw_columns:
                raise
            said.clear()
        wanted = Wanted(usual, False, said.append)
        return _texts(source.records(wanted), wanted)


def has_labels(path: str | PathLike[str], columns: Columns = _DETECT) -> bool:
    """Whether the file has a label column. One that cannot be read has none, and its reader says why."""
    wanted = Wanted(columns, True, lambda _: None)
    with suppress(InputError):
        InputPath(Path(path)).records(wanted)
    return wanted.saw_label


def _labelled(records: list[Record], wanted: Wanted, known: Sequence[str], *, multi_label: bool) -> Reading:
    if wanted.for_device and any(each.state for each in records):
        rows = zip(records, _texts(records, wanted), strict=True)
        return Reading(
            [],
            exported=[
                Exported(r.place, text, exported_labels(r.label, r.state), r.state) for r, text in rows
            ],
        )
    records, kept, unlabelled = accepted(records, wanted), [], []
    read = label_reader(records, wanted.labels, known, multi_label=multi_label)
    for record in records:
        try:
            labels = read(record.label)
        except InputError as error:
            raise InputError(f"{record.place}: {error}") from None
        (kept if labels or (multi_label and labels is not None) else unlabelled).append(record)
    if sum(len(read(record.label) or ()) for record in kept) > MAX_ROWS:
        raise too_many_rows()
    if unlabelled:
        fate = "are kept for you to rate" if wanted.for_device else "were left out"
        wanted.warn(f"Texts with no label {fate}: {len(unlabelled):,} ({unlabelled[0].place} is one).")
    examples = [
        Example(text, label, _user(record))
        for record, text in zip(kept, _texts(kept, wanted), strict=True)
        for label in read(record.label) or [NO_TAGS]
    ]
    names = set() if wanted.labels else {each.label for each in examples} - set(known)
    if whole := sorted(each for each in names if ", " in each and not names.isdisjoint(each.split(", "))):
        wanted.warn(f"Labels such as {whole[0]!r} were kept whole. If they list several, use --multi-label.")
    return Reading(examples, unrated=_texts(unlabelled, wanted) if wanted.for_device else ())


def _by_emoji(records: list[Record], wanted: Wanted) -> Reading:
    examples, without = [], 0
    for record, text in zip(records, _texts(records, wanted), strict=True):
        found, user = label_by_emoji(text), _user(record)
        examples += [Example(example.text, example.label, user) for example in found]
        without += not found
    return Reading(examples, without, is_by_emoji=True)


def _texts(records: list[Record], wanted: Wanted) -> list[str]:
    """An encoder reads far less than the limit, so a longer text loses nothing by being cut to it."""
    texts, long = [], []
    for record in records:
        try:
            text, was_cut = text_start(record.text)
        except InputError as error:
            raise InputError(f"{record.place}: {error}") from None
        texts.append(text)
        if was_cut:
            long.append(record.place)
    if long:
        wanted.warn(
            f"Texts of over {MAX_TEXT_CHARS:,} characters were cut to that length: "
            f"{len(long):,} ({long[0]} is one)."
        )
    return texts


def _user(record: Record) -> str | None:
    return tidy_name(record.user) or None if record.user else None


@contextmanager
def _naming(path: str | PathLike[str]) -> Iterator[list[str]]:
    """Put the path before an error and each warning. A guess may be the error's cause, so both are told."""
    said: list[str] = []
    try:
        yield said
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    finally:
        for sentence in said:
            warnings.warn(f"{path}: {sentence}", InputWarning, stacklevel=4)
