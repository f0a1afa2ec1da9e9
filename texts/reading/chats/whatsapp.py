"""WhatsApp's text export. Android writes `DATE - Name: text`, and iOS `[DATE] Name: text`.

Older versions on iOS wrote `DATE: Name: text`.
Dates are never needed, so they are recognised by their shape in any locale, and not parsed.
"""

import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from ...text import tidy_name
from ..tables import Record, Wanted, first_lines
from .notices import written_part
from .senders import chat_records

_LINES_TO_FIRST_SENDER = 5000
_MARKS = "\u200e\u200f\u061c\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069"
_NO_MARKS = dict.fromkeys(map(ord, _MARKS))
_OPENING = re.compile(
    rf"[\s{_MARKS}]*+(?:\[([^\[\]]{{8,60}})\]|([^\[\]\"]{{8,60}}?)(\s[-\u2013]|:)(?=\s|$))\s?"
)
_WORDS = r"[^\d:]{0,16}"  # such as "klo", "de la tarde" or "오전"
_DATE = (
    r"(?:(?:[A-Z]|民[國国]|令和|平成)?\d{1,4}\s?[-/.年년]\s?\d{1,2}\s?[-/.月월]\s?[A-Z]?\d{1,4}"
    r"|\d{1,2}[-/.\s][^\d:]{3,16}\d{2,4}|[^\W\d][^\d:]{2,10}\d{1,2},\s\d{4}|\d{1,2}[/.]\d{1,2}(?=\.?,|\s\d))"
)
_TIME = r"\d{1,2}(?:[:.]|\s?h\s?)\d\d(?:(?:[:.]|\smin\s)\d\d)?"
_STAMP = re.compile(
    rf"{_DATE}(?!\d){_WORDS}{_TIME}{_WORDS}|[^\d:]{{0,5}}{_TIME}(?!\d){_WORDS}{_DATE}\D{{0,3}}"
)
_NOT_PUNCTUATION = re.compile(r"[^-/:\[]")
_AFTER_SENDER = re.compile(r":(?:\s|$)")
_QUOTES = re.compile('["“”„«»「」]')


class _Opening(NamedTuple):
    """The first line of a message. A notice has no sender."""

    style: str
    sender: str | None
    body: str
    marked: bool


def looks_like_whatsapp(text: str, wanted: Wanted) -> bool:
    """A table's texts may quote a chat, but then a header comes first."""
    lines = first_lines(text)
    openings = [_opening(line) for line in lines]
    if openings and openings[0]:
        # A large group may open with many notices, and a new chat holds only the one about encryption.
        later = map(_opening, first_lines(text, _LINES_TO_FIRST_SENDER))
        return "WhatsApp" in lines[0] or any(opening and opening.sender for opening in later)
    sent = [opening for opening in openings if opening and opening.sender]
    above = lines[: next((at for at, opening in enumerate(openings) if opening), 0)]
    return len(sent) >= max(2, len(above)) and not any(map(wanted.is_named_in, above))


def read_whatsapp(text: str, wanted: Wanted) -> list[Record]:
    return chat_records("WhatsApp", _messages(text, wanted), wanted)


def _messages(text: str, wanted: Wanted) -> Iterator[Record]:
    sent = notices = 0
    for number, opening, lines in _entries(text):
        if opening is None:
            if "".join(lines).strip():
                wanted.warn("The lines above its first dated message were left out.")
        elif opening.sender:
            sent += 1
            body = written_part("\n".join(lines), opening.marked)
            yield Record(f"Line {number}", body, user=opening.sender)
        else:
            notices += 1
    if notices > sent:  # as in a diary or a log, which only looks like a chat
        wanted.warn(
            f"It was read as a WhatsApp chat, so dated lines with no sender were left out: {notices:,}."
        )


def _entries(text: str) -> Iterator[tuple[int, _Opening | None, list[str]]]:
    """Each message or notice, with the number of its first line."""
    start, current, lines = 1, None, []
    for number, line in enumerate(io.StringIO(text), 1):
        line = line.removesuffix("\n")
        opening = _opening(line)
        if opening and (current is None or _ends(current, opening)):
            yield start, current, lines
            start, current, lines = number, opening, [opening.body]
        else:
            lines.append(line)
    yield start, current, lines


def _ends(current: _Opening, later: _Opening) -> bool:
    """A date that someone typed, as in a timetable, seldom has the app's own style, or else a sender."""
    if later.style.endswith(":") and not later.style.startswith("["):  # which is how people type one, too
        return later.style == current.style
    return bool(later.sender) or later.style == current.style


def _opening(line: str) -> _Opening | None:
    found = _OPENING.match(line)
    stamp = (found[1] or found[2]).translate(_NO_MARKS).strip() if found else ""
    if not found or not _STAMP.fullmatch(stamp):
        return None
    style = _NOT_PUNCTUATION.sub("", f"[{stamp}" if found[1] else stamp + found[3])
    name, *body = _AFTER_SENDER.split(line[found.end() :], maxsplit=1)
    # In `Sam changed the subject to "Plan: B"`, the colon is inside a quotation.
    if not body or (len(_QUOTES.findall(name)) % 2 and _QUOTES.search(body[0])):
        return _Opening(style, None, "", False)
    sender = tidy_name(name.translate(_NO_MARKS)).removeprefix("~ ") or "unnamed"
    return _Opening(style, sender, body[0], line[0] in "\u200e\u200f")
