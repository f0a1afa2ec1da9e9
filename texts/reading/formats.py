"""Which reader a file needs. The contents decide, and the extension only settles what they leave open."""

import io
import re
from pathlib import Path, PurePath

from ..errors import InputError
from .binary.parquet import read_parquet
from .chats.senders import as_typed, chat_records
from .chats.whatsapp import looks_like_whatsapp, read_whatsapp
from .decoding import decode, read_bytes
from .delimited import read_delimited
from .fasttext import looks_like_fasttext, read_fasttext
from .folders import read_folder
from .json_records import read_json
from .json_values import looks_like_json
from .mail import is_mail, is_mail_file, read_mail, read_mail_file
from .tables import MAX_ROWS, Columns, Record, Wanted, too_many_rows

_ZIP = b"PK\x03\x04"
_PARQUET = b"PAR1\x15"  # the magic, and the first byte of a page or of the footer
_ALONE = "export of a chat. Save its messages alone, one a line or in a table."
_UNREAD = {
    r'(?s)\A<!DOCTYPE html>.*class="history"': "Telegram's HTML export. Export the chat again, as JSON.",
    r"\A\[LINE\]": f"LINE's {_ALONE}",
    r"\A(?:Conversation: .*\s+)?From: .*\nType: (?:incoming|outgoing)\n": f"Signal's {_ALONE}",
}


class InputPath:
    """A file or folder. A file is read once, so that a pipe can be parsed again for other columns."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._data = None if path.is_dir() or is_mail_file(path) else read_bytes(path)

    def records(self, wanted: Wanted) -> list[Record]:
        if self._data is None:
            _refuse_sheet(wanted.columns)
            records = (
                read_folder(self._path, wanted) if self._path.is_dir() else read_mail_file(self._path, wanted)
            )
        else:
            records = _from_bytes(self._data, self._path.name, wanted.columns, wanted)
        if wanted.app:
            records = chat_records(wanted.app, (as_typed(each, wanted.app) for each in records), wanted)
        if wanted.sender is not None and not wanted.is_chat:
            raise InputError("It is not a chat's export. Leave out --sender.")
        if empty := [each.place for each in records if not each.text.strip()]:
            wanted.warn(
                f"Rows with no text, or a placeholder, were left out: {len(empty):,} ({empty[0]} is one)."
            )
            records = [each for each in records if each.text.strip()]
        if len(records) > MAX_ROWS:
            raise too_many_rows()
        return records


def _from_bytes(data: bytes, name: str, columns: Columns, wanted: Wanted) -> list[Record]:
    if data.startswith(_ZIP):
        from .binary.archives import only_file
        from .binary.workbooks import read_workbook

        inner = only_file(data, wanted.warn)
        if inner is None:
            return read_workbook(data, wanted, columns.sheet)
        name, data = inner
    _refuse_sheet(columns)
    if data.startswith(_PARQUET):
        return read_parquet(data, wanted)
    if not is_mail(data):
        text = _unfenced(decode(data, columns.encoding, wanted.warn, columns.legacy_encoding))
        if not is_mail(data := text.encode(errors="replace")):
            return _from_text(text, PurePath(name).suffix.lower(), columns, wanted)
    return read_mail(io.BytesIO(data), wanted)


def _from_text(text: str, suffix: str, columns: Columns, wanted: Wanted) -> list[Record]:
    labelled = wanted.labelled
    if labelled and not text.strip():
        raise InputError("It is empty. Export it again.")
    if looks_like_json(text):
        return read_json(text, wanted)
    said_table = bool(columns.text or columns.separator) or not columns.header
    if not said_table:
        if looks_like_whatsapp(text, wanted):
            return read_whatsapp(text, wanted)
        if looks_like_fasttext(text, wanted):
            return read_fasttext(text, wanted)
    for start, problem in _UNREAD.items():
        if re.search(start, text[: 2**16]):
            raise InputError(f"It is {problem}")
    named_json = suffix in (".json", ".jsonl", ".ndjson")
    if named_json and text.lstrip().startswith(tuple("[{" if labelled else '[{"')):
        return read_json(text, wanted)
    is_table = labelled or named_json or said_table or suffix in (".csv", ".tsv")
    return read_delimited(text, wanted, columns.separator, is_table)


def _refuse_sheet(columns: Columns) -> None:
    if columns.sheet is not None:
        raise InputError("It is not a workbook, so it has no sheets. Leave out --sheet.")


def _unfenced(text: str) -> str:
    """Drop the Markdown fence around a file pasted from a page, and keep its line numbers."""
    if text.startswith("```") and text.rstrip().endswith("\n```"):
        return text[text.index("\n") : text.rindex("\n```")]
    return text
