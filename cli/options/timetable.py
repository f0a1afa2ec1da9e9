"""The options that give simulated devices their speeds and hours."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import click

_HELP = {
    "online": "The share of the time that each device is online.  [default: 1]",
    "cycle_h": "The hours from one of a device's stays to its next.  [default: 24]",
    "train_s": "The seconds that the median device takes to train.  [default: 10]",
    "speed_spread": "The sigma of devices' log-normal speeds.  [default: 0.5]",
}


def timetable_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add the options to a command, which receives one `timetable`. It is None unless some are given."""

    @wraps(command)
    def with_timetable(**options: Any) -> Any:
        from ...simulation.timed.timetable import Timetable

        taken = {name: options.pop(name) for name in _HELP}
        given = {name: value for name, value in taken.items() if value is not None}
        return command(timetable=Timetable(**given) if given else None, **options)

    decorated: Callable[..., Any] = with_timetable
    for name, text in reversed(_HELP.items()):
        decorated = click.option(f"--{name.replace('_', '-')}", type=float, help=text)(decorated)
    return decorated
