"""Telegram Desktop's JSON export, of one chat or of an account: https://core.telegram.org/import-export."""

from collections.abc import Iterator
from typing import Any

from ...text import name_key
from ..json_values import elements, fields
from ..tables import Record, Wanted, cell_text
from .senders import chat_records

_KINDS = ("message", "service", "unsupported")
_NAMES = ("mention", "mention_name")


def telegram_messages(document: Any, wanted: Wanted) -> list[Record] | None:
    """None if it is no such export, or if someone has added labels, which makes it a table."""
    root = fields(document)
    listed = [
        chat for part in ("chats", "left_chats") for chat in elements(fields(root.get(part)).get("list"))
    ]
    messages = [m for chat in (document, *listed) for m in elements(fields(chat).get("messages"))]
    first = next((m for m in map(fields, messages) if _is_entry(m)), None)
    if first is None or (wanted.labelled and not wanted.missing(list(first))):
        return None
    return chat_records("Telegram", _written(messages, wanted), wanted)


def _is_entry(message: dict[str, Any]) -> bool:
    return "date" in message and (_kind(message) in _KINDS or {"type", "from_id"} <= message.keys())


def _kind(message: dict[str, Any]) -> str:
    return name_key(cell_text(message.get("type")))


def _written(messages: list[Any], wanted: Wanted) -> Iterator[Record]:
    unread = []
    for number, message in enumerate(map(fields, messages), 1):
        kind = _kind(message)
        # What is written in the rich text editor has a `rich_message` in place of its text.
        if kind == "message" and isinstance(message.get("text"), str | list):
            # A forwarded message is not the habit of the person who passed it on.
            sender = message.get("forwarded_from", message.get("from") or message.get("from_id"))
            yield Record(f"Message {number}", _text(message.get("text")), user=cell_text(sender) or "unnamed")
        elif kind != "service":
            unread.append(number)
    if unread:
        wanted.warn(
            "Messages of an unknown type, or with no plain text, were left out: "
            f"{len(unread):,} (Message {unread[0]} is one)."
        )


def _text(value: Any) -> str:
    """Formatted text is a list of strings and of objects that each hold one."""
    pieces = []
    for part in value if isinstance(value, list) else [value]:
        entity = fields(part)
        piece = entity.get("text", part)
        if isinstance(piece, str) and entity.get("type") not in _NAMES:
            pieces.append(piece)
    return "".join(pieces)
