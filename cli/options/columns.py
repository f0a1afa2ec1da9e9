"""The options of every command that reads a person's file."""

from collections.abc import Callable
from functools import wraps
from typing import Any, overload

import click

from ...texts.reading.tables import Columns

_Command = Callable[..., Any]

_OPTIONS = {  # a field of Columns: its flag, value and help
    "text": ("--text-column", "NAME", "The column of texts, if not 'text'."),
    "label": ("--label-column", "NAME", "The column of labels, if not 'label'."),
    "user": ("--user-column", "NAME", "The column of users, if not 'user'."),
    "separator": ("--separator", "CHAR", "One character, or 'tab'. Detected by default."),
    "encoding": ("--encoding", "NAME", "Such as cp1251. Detected by default."),
    "sheet": ("--sheet", "NAME", "The sheet to read from an xlsx workbook."),
}


@overload
def column_options(command: _Command, /) -> _Command: ...
@overload
def column_options(*, label: bool = True, user: bool = True) -> Callable[[_Command], _Command]: ...
def column_options(command: _Command | None = None, /, *, label: bool = True, user: bool = True) -> _Command:
    """Add the reading options to a command, which receives them as one `columns` argument."""
    fields = [field for field in _OPTIONS if {"label": label, "user": user}.get(field, True)]

    def decorate(command: _Command) -> _Command:
        @wraps(command)
        def with_columns(*args: Any, **options: Any) -> Any:
            columns = Columns(**{field: options.pop(f"columns_{field}") for field in fields})
            return command(*args, columns=columns, **options)

        decorated: _Command = with_columns
        for field in reversed(fields):
            flag, metavar, text = _OPTIONS[field]
            decorated = click.option(flag, f"columns_{field}", metavar=metavar, help=text)(decorated)
        return decorated

    return decorate(command) if command else decorate
