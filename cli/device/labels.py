"""`edgewit device labels`: the labels that this device gives, and those that its owner makes."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..output import json_option, show
from . import home_option, open_device

if TYPE_CHECKING:
    from ...device_app import Device, DeviceStatus


@click.group(epilog="Example: edgewit device labels add taxes")
def labels() -> None:
    """List the labels, and make your own. Yours never leave this device, and nor do their examples."""


@labels.command("list", epilog="Example: edgewit device labels list")
@home_option
@json_option
def list_labels(home: Path | None, as_json: bool) -> None:
    """List the labels, and mark your own."""
    with open_device(home) as opened:
        _report(opened, as_json)


@labels.command(epilog='Example: edgewit device labels add taxes "book club"')
@click.argument("names", metavar="LABEL...", nargs=-1, required=True)
@home_option
@json_option
def add(names: tuple[str, ...], home: Path | None, as_json: bool) -> None:
    """Make labels of your own."""
    with open_device(home) as opened:
        opened.add_labels(names)
        _report(opened, as_json)


@labels.command(epilog="Example: edgewit device labels remove taxes")
@click.argument("label")
@home_option
@json_option
def remove(label: str, home: Path | None, as_json: bool) -> None:
    """Stop using a label of your own. Its examples are kept, and count again if you add it again."""
    with open_device(home) as opened:
        opened.remove_label(label)
        _report(opened, as_json)


@labels.command(epilog="Example: edgewit device labels share taxes")
@click.argument("label")
@click.option("--no", "is_refused", is_flag=True, help="Keep yours apart, and do not ask again.")
@home_option
@json_option
def share(label: str, is_refused: bool, home: Path | None, as_json: bool) -> None:
    """Once the fleet has a label that you had made, let your examples of it train the fleet."""
    with open_device(home) as opened:
        opened.share_label(label, not is_refused)
        _report(opened, as_json)


def describe_questions(state: "DeviceStatus") -> list[str]:
    return [
        f"The fleet now has the label {theirs!r} too. Should your examples of {ours!r} train it? "
        "Answer with `edgewit device labels share LABEL`, or add --no."
        for ours, theirs in state.labels_to_share.items()
    ]


def _report(device: "Device", as_json: bool) -> None:
    state, names = device.status(), device.labels
    lines = [f"{name}\tyour own" if name in state.own_labels else name for name in names]
    value = {"labels": names, "own_labels": state.own_labels, "labels_to_share": state.labels_to_share}
    show(as_json, value, "\n".join([*lines, *describe_questions(state)]) or "There are no labels yet.")
