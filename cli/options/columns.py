"""The options of every command that reads a person's file."""

import csv
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

import click

from ...texts.errors import InputWarning
from ...texts.reading.tables import Columns
from ..output import warn

_Command = Callable[..., Any]

_TOLD = f"{__name__}.told"
_OPTIONS = {  # a field of Columns: its flag, value and help. A switch has no value.
    "text": ("--text-column", "NAME", "The column of texts, if not 'text'. Give it again to join columns."),
    "label": ("--label-column", "NAME", "The column of labels, or of lists of them, if not 'label'."),
    "user": ("--user-column", "NAME", "The column of users, if not 'user'."),
    "header": ("--no-header", None, "The first row is data. Give the columns by number, from 1."),
    "separator": ("--separator", "CHAR", "One character, or 'tab'. Detected by default."),
    "encoding": ("--encoding", "NAME", "Such as cp1251. Detected by default."),
    "sheet": ("--sheet", "NAME", "The sheet to read from a workbook."),
    "sender": ("--sender", "NAME", "Keep only this person's messages from a chat."),
    "all_senders": ("--all-senders", None, "Keep everyone's messages from a chat, other people's too."),
    "from_emoji": ("--from-emoji", None, "Label raw messages by the categories of their emojis."),
}


def column_options(
    *, label: bool = True, user: bool = True, all_senders: bool = False
) -> Callable[[_Command], _Command]:
    """Add the reading options to a command, which receives them as one `columns` argument.

    What its files warn of is printed as it arises, and `file_warnings` has it for the result.
    """
    offered = {"label": label, "from_emoji": label, "user": user, "all_senders": all_senders}
    fields = [field for field in _OPTIONS if offered.get(field, True)]

    def decorate(command: _Command) -> _Command:
        @wraps(command)
        def with_columns(*args: Any, **options: Any) -> Any:
            given = {field: options.pop(f"columns_{field}") for field in fields}
            texts = given["text"]
            given |= {"header": not given["header"], "text": texts if texts[1:] else next(iter(texts), None)}
            with _telling_warnings():
                return command(*args, columns=Columns(**given), **options)

        decorated: _Command = with_columns
        for field in reversed(fields):
            flag, metavar, text = _OPTIONS[field]
            option = click.option(
                flag,
                f"columns_{field}",
                metavar=metavar,
                is_flag=not metavar,
                multiple=field == "text",
                help=text,
            )
            decorated = option(decorated)
        return decorated

    return decorate


def file_warnings() -> list[str]:
    """What the running command's files have warned of."""
    return click.get_current_context().meta.setdefault(_TOLD, [])


def label_list(given: str) -> list[str]:
    """The value of --labels. It is a row of CSV, so that a label in double quotes may hold a comma."""
    if given.strip().lower() == "emoji":
        from ...texts.emoji import EMOJI_LABELS

        return list(EMOJI_LABELS)
    return [label.strip() for row in csv.reader(given.splitlines(), skipinitialspace=True) for label in row]


@contextmanager
def _telling_warnings() -> Iterator[None]:
    told, show_other = file_warnings(), warnings.showwarning

    def show(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
        if category is not InputWarning:
            show_other(message, category, *place, **more)
        elif str(message) not in told:
            told.append(str(message))
            warn(told[-1:])

    with warnings.catch_warnings(action="always", category=InputWarning):
        warnings.showwarning = show
        yield
