"""A folder that holds a folder for each label, with a file for each text. Mail may lie in mailboxes."""

import os
import re
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from ..errors import InputError
from ..text import quoted
from .decoding import MAX_FILE_BYTES, decode, read_bytes
from .mail import is_mail_file, read_mail_file
from .tables import Record, Wanted

MAX_FILES = 100_000

_SYSTEM_FILES = ("thumbs.db", "desktop.ini", "__macosx", "table_of_contents")
_TEXT_SUFFIXES = ("", ".txt", ".text", ".md")
_MAILDIR = ("cur", "new", "tmp")
_LAYOUT = (
    "Give one file, or a folder that holds a folder for each label, with a .txt or .eml file for each text."
)


def read_folder(folder: Path, wanted: Wanted) -> list[Record]:
    try:
        files = _measured(folder, wanted)
    except OSError as error:
        raise InputError(f"{error.filename} cannot be read ({error.strerror}). Check the path.") from None
    wanted.saw_label = True
    records, guesses = [], []
    for file, label, is_mail in files:
        place, said = file.relative_to(folder).as_posix(), []
        if is_mail:
            records += read_mail_file(file, wanted, label, f"{place}: ")
            continue
        try:
            text = decode(
                read_bytes(file), wanted.columns.encoding, said.append, wanted.columns.legacy_encoding
            )
        except InputError as error:
            raise InputError(f"{place}: {error}") from None
        records.append(Record(place, text, label))
        guesses += [f"{place}: {guess}" for guess in said]
    if guesses:
        others = f" Other files whose encoding was guessed: {len(guesses) - 1:,}." if guesses[1:] else ""
        wanted.warn(guesses[0] + others)
    return records


def _measured(folder: Path, wanted: Wanted) -> list[tuple[Path, str, bool]]:
    """The files in a fixed order and within the limits, each with its label and whether it is mail."""
    files, beside, size = [], [], 0
    for label in _entries(folder):
        name = (folder if label.name == "mbox" else Path(label)).name.removesuffix(".mbox").removeprefix(".")
        name = "" if name in _MAILDIR or name.endswith(".eml") else name
        if not label.is_dir():
            files += [(Path(label), name, True)] if (is_mail := is_mail_file(Path(label))) else []
            beside += [] if is_mail else [label.name]
            continue
        holders = [each for part in _MAILDIR if (each := Path(label, part)).is_dir()] or [Path(label)]
        for entry in chain.from_iterable(map(_entries, holders)):
            file, is_mail = Path(entry), is_mail_file(Path(entry))
            if entry.is_dir():
                raise InputError(
                    f"{label.name}/{entry.name} is a folder, where a text belongs. "
                    f"If {quoted(label.name)} holds a folder for each label, give that one."
                )
            if not (
                is_mail or (entry.is_file() and file.suffix.lower().rstrip(".0123456789") in _TEXT_SUFFIXES)
            ):
                raise InputError(f"{label.name}/{entry.name} is not a text file. {_LAYOUT}")
            files.append((file, name, is_mail))
            size += 0 if is_mail else entry.stat().st_size
            if len(files) > MAX_FILES or size > MAX_FILE_BYTES:
                raise _too_large()
    if not files:
        raise InputError(f"It is a folder with no folders of texts in it. {_LAYOUT}")
    if beside:
        wanted.warn(
            f"Files in no label's folder were left out: {len(beside):,}, such as {quoted(min(beside))}."
        )
    return sorted(files)


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        for count, entry in enumerate(entries):
            if count >= MAX_FILES:
                raise _too_large()
            # Maildir's folders start with a dot, and it marks a trashed message with a T.
            is_hidden = entry.name.startswith(".") and not Path(entry, "cur").is_dir()
            if not (is_hidden or entry.name.lower() in _SYSTEM_FILES or re.search(r":2,[A-S]*T", entry.name)):
                yield entry


def _too_large() -> InputError:
    return InputError(
        f"It is over the limit of {MAX_FILES:,} files or {MAX_FILE_BYTES // 2**20} MiB. Split it."
    )
