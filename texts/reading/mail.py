"""Mail: a mailbox in the mbox format, or one message. A message's text is its subject and its body."""

import codecs
import csv
import email
import email.policy
import html
import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from email.message import Message
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from ..errors import InputError
from ..text import MAX_TEXT_CHARS, listed, name_key
from .decoding import encoding_of
from .tables import Record, Wanted, limited

MAX_MAILBOX_BYTES, MAX_MAIL_CHARS = 2**35, 2**30
_START_BYTES = 2**20
"""No more of a message is parsed. Attachments follow its words."""

_SEPARATOR = re.compile(rb"From (?:-? ?|\S{1,300} +\w{3},? .{4,16}\d:\d\d[^\r\n]{0,40})\r?\n")
_HEADERS = re.compile(rb"(?:\xef\xbb\xbf)?(?:[A-Za-z][\w-]*+:.*+\n(?:[ \t].*+\n)*+){3,}+\r?\n")
_NEEDED = (rb"(?im)^from:.*@|^mime-version:", rb"(?im)^(?:subject|date|message-id):")
_UNSEEN = re.compile(
    r"(?is)<(title|style|script)\b.*?(?:</\1\s*>|\Z)|<!--.*?(?:-->|\Z)|</?(?:[abiu]|em|strong|span)\b[^<>]*>"
)
_EXPUNGED = 8
"""Thunderbird's flag on a message that was moved or deleted, and is still in the file."""
_GMAILS_OWN = re.compile(
    r"inbox|sent|important|unread|opened|starred|archived|drafts?|chats?|spam|trash|category .*|imap_.*"
)


def is_mail(start: bytes) -> bool:
    headers = _HEADERS.match(start)
    return bool(_SEPARATOR.match(start) or (headers and all(re.search(each, headers[0]) for each in _NEEDED)))


def is_mail_file(path: Path) -> bool:
    with (
        suppress(OSError),
        path.open("rb") if path.is_file() else io.BytesIO() as file,
    ):  # a pipe is read once
        return is_mail(file.read(2**16))
    return False


def read_mail_file(path: Path, wanted: Wanted, label: str | None = None, place: str = "") -> list[Record]:
    if path.stat().st_size > MAX_MAILBOX_BYTES:
        raise InputError(
            f"It is over the limit of {MAX_MAILBOX_BYTES // 2**30} GiB. Export fewer labels at a time."
        )
    with path.open("rb") as file:
        return read_mail(file, wanted, label, place)


def read_mail(file: BinaryIO, wanted: Wanted, label: str | None = None, place: str = "") -> list[Record]:
    """Without a `label` for them all, messages have those that Gmail gave them."""
    wanted.saw_label = True
    records, unknown, known = [], set(), set(map(name_key, wanted.labels or ()))
    sum(1 for _ in limited(_messages(file)))  # counting them is far quicker than parsing
    file.seek(0)
    for number, data in enumerate(_messages(file), 1):
        try:
            message = email.message_from_bytes(data.removeprefix(codecs.BOM_UTF8))
            text = f"{_header(message, 'subject')}\n{_body(message)}"[: MAX_TEXT_CHARS + 1]
            names = next(csv.reader([" ".join(_header(message, "x-gmail-labels").split())]))
            if int(_header(message, "x-mozilla-status") or "0", 16) & _EXPUNGED:
                continue
        except (RecursionError, ValueError, TypeError, csv.Error):
            text, names = "", []  # so it is counted among those that have no text
        names = [
            each for each in names if name_key(each) in known or not _GMAILS_OWN.fullmatch(name_key(each))
        ]
        unknown |= {each for each in names if known and name_key(each) not in known}
        names = [each for each in names if each not in unknown] if label is None else [label] * bool(label)
        records.append(Record(f"{place}Message {number}", text, json.dumps(names) if names else ""))
        wanted.characters += len(text)
        if wanted.characters > MAX_MAIL_CHARS:
            raise InputError(f"Its texts are over the limit of {MAX_MAIL_CHARS:,} characters. Split it.")
    if unknown and label is None:
        wanted.warn(f"Gmail's labels that are not in use here were left out: {listed(sorted(unknown))}.")
    return records


def _messages(file: BinaryIO) -> Iterator[bytes]:
    """The mailbox module needs a file on a disk, and holds each message whole."""
    message = bytearray()
    for line in iter(partial(file.readline, _START_BYTES), b""):
        if line.startswith(b"From ") and _SEPARATOR.match(line):
            yield from [bytes(message)] if message.strip() else []
            message.clear()
        elif len(message) < _START_BYTES:
            message += line[1:] if line.startswith(b">From ") else line
    yield bytes(message)


def _header(message: Message, name: str) -> str:
    raw = next((value for key, value in message.raw_items() if key.lower() == name), "")
    return str(email.policy.default.header_fetch_parse(name, raw[:2000]))


def _body(message: Message) -> str:
    """The words of its parts, without attachments. Of alternatives, the first is the plainest."""
    if message.get_filename() or message.get_content_maintype() not in ("multipart", "text"):
        return ""
    data: Any = message.get_payload(decode=not message.is_multipart())
    if isinstance(data, list):
        texts = list(filter(str.strip, map(_body, data)))
        return "\n".join(texts[:1] if message.get_content_subtype() == "alternative" else texts)
    charset = message.get_content_charset("utf-8")
    try:
        text = data.decode("cp1252" if charset == "iso-8859-1" else charset)  # as mail programs read it
    except (LookupError, ValueError):
        text = data.decode(encoding_of(data), "replace")
    if message.get_content_subtype() == "html":
        return " ".join(html.unescape(re.sub("<[^<>]*>", " ", _UNSEEN.sub("", text))).split())
    return text if message.get_content_subtype() == "plain" else ""
