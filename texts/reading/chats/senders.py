"""Whose messages to keep, and how apps write them in a table."""

import html
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress

from ...errors import InputError
from ...text import listed, name_key, quoted, tidy_name
from ..tables import Record, Wanted, limited


def as_typed(message: Record, app: str) -> Record:
    """Messenger writes UTF-8's bytes as characters. The others have mentions, and emojis by their names."""
    from emoji import emojize

    if app == "Messenger":
        with suppress(UnicodeError):
            text, user = ((each or "").encode("latin-1").decode() for each in (message.text, message.user))
            return message._replace(text=re.sub(r"\AReacted \S+ to your message\s*\Z", "", text), user=user)
        return message
    text = html.unescape(re.sub(r"<[@#!][^<>]*>( has \w+ the channel)?|:skin-tone-\d:", "", message.text))
    return message._replace(text=emojize(text, language="alias"))


def chat_records(app: str, messages: Iterable[Record], wanted: Wanted) -> list[Record]:
    """The wanted sender's messages, or everyone's. Each comes with its sender as its `user`.

    A device trains on what it stores, so it takes other people's messages only if its owner says so.
    """
    if wanted.labelled:
        raise InputError(
            f"It is a {app} chat, which has no labels. Its emojis can label it, for a run with "
            "--labels emoji. Or label its messages yourself, with `edgewit device ui --file`."
        )
    wanted.is_chat = True
    messages = list(limited(messages))
    records = [message for message in messages if message.text.strip(" \t\n\xa0\x00\u200b")]
    if wanted.app and len(records) < len(messages):
        wanted.warn(f"Messages with no text were left out: {len(messages) - len(records):,}.")
    senders = [sender or "" for sender, _ in Counter(record.user for record in records).most_common()]
    if wanted.sender is not None:
        chosen = _meant(wanted.sender, senders)
        records = [record for record in records if record.user in chosen]
    elif len(senders) > 1:
        if not wanted.columns.all_senders:
            _refuse_or_warn(senders, wanted)
        return records
    return [record._replace(user=None) for record in records]


def _refuse_or_warn(senders: list[str], wanted: Wanted) -> None:
    if wanted.for_device:
        raise InputError(
            f"It is a chat of {len(senders):,} senders: {listed(senders)}. Take only your own messages "
            "with --sender NAME, or other people's too with --all-senders."
        )
    wanted.warn(
        f"It is a chat of {len(senders):,} senders, and all were read: {listed(senders)}. "
        "To learn one person's habits, name them with --sender."
    )


def _meant(name: str, senders: list[str]) -> set[str]:
    """A name's emojis and a phone number's spaces need not be typed."""
    if exact := {sender for sender in senders if name_key(sender) == name_key(name)}:
        return exact
    close = {sender for sender in senders if _letters(sender) == _letters(name)}
    if len(close) != 1:
        choice = f"Use one of: {listed(list(map(tidy_name, senders)))}." if senders else "It has no messages."
        raise InputError(f"No one sender is named {quoted(name)}. {choice}")
    return close


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name_key(name)))
