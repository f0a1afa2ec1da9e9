"""Telegram Desktop's JSON export, of one chat or of an account: https://core.telegram.org/import-export."""

from collections.abc import Iterator
from typing import Any

from ..json_values import elements, fields
from ..tables import Record, Wanted, cell_text
from .senders import chat_records

_NAMES = ("mention", "mention_name")


def telegram_messages(document: Any, wanted: Wanted) -> list[Record] | None:
    """None if it is no such export, or if someone has added labels, which makes it a table."""
    root = fields(document)
    listed = [
        chat for part in ("chats", "left_chats") for chat in elements(fields(root.get(part)).get("list"))
    ]
    messages = [m for chat in (document, *listed) for m in elements(fields(chat).get("messages"))]
    first = fields(messages[0]) if messages else {}
    if first.get("type") not in ("message", "service", "unsupported") or "date" not in first:
        return None
    if wanted.labelled and not wanted.missing(list(first)):
        return None
    return chat_records("Telegram", _written(messages), wanted)


def _written(messages: list[Any]) -> Iterator[Record]:
    for number, message in enumerate(map(fields, messages), 1):
        if message.get("type") == "message":
            # A forwarded message is not the habit of the person who passed it on.
            sender = message.get("forwarded_from", message.get("from") or message.get("from_id"))
            yield Record(f"Message {number}", _text(message.get("text")), user=cell_text(sender) or "unnamed")


def _text(value: Any) -> str:
    """Formatted text is a list of strings and of objects that each hold one."""
    pieces = []
    for part in value if isinstance(value, list) else [value]:
        entity = fields(part)
        piece = entity.get("text", part)
        if isinstance(piece, str) and entity.get("type") not in _NAMES:
            pieces.append(piece)
    return "".join(pieces)
