"""`edgewit coordinator labels`: list, add, rename, remove, merge and describe a run's labels."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..output import json_option, show
from .operator import folder_argument, open_store

if TYPE_CHECKING:
    from ...coordinator.store import Store


@click.group("labels", epilog="Example: edgewit coordinator labels add fleet billing")
def label_commands() -> None:
    """Change the labels in place, served or not. Heads, devices and their examples are kept."""


@label_commands.command("list", epilog="Example: edgewit coordinator labels list fleet")
@folder_argument
@json_option
def list_labels(folder: Path, as_json: bool) -> None:
    """List the run's labels, each with any description."""
    with open_store(folder) as store:
        run = store.run()
    lines = (
        f"{label.name}\t{run.descriptions.get(label.id, '')}".rstrip() for label in run.label_list.labels
    )
    show(as_json, run.labels, "\n".join(lines))


@label_commands.command(epilog='Example: edgewit coordinator labels add fleet billing "lost parcel"')
@folder_argument
@click.argument("names", metavar="LABEL...", nargs=-1, required=True)
@json_option
def add(folder: Path, names: tuple[str, ...], as_json: bool) -> None:
    """Add labels. They are predicted once some device has taught them."""
    from ...coordinator.labels import add_labels

    with open_store(folder) as store:
        add_labels(store, names)
        ended = (
            " The run has ended, so to learn them, add rounds or set rounds=0." if store.run().done else ""
        )
        _report(store, as_json, ended)


@label_commands.command(epilog="Example: edgewit coordinator labels rename fleet urgent today")
@folder_argument
@click.argument("old")
@click.argument("new")
@json_option
def rename(folder: Path, old: str, new: str, as_json: bool) -> None:
    """Rename a label, here and in every device's examples."""
    from ...coordinator.labels import rename_label

    with open_store(folder) as store:
        rename_label(store, old, new)
        _report(store, as_json)


@label_commands.command(epilog="Example: edgewit coordinator labels remove fleet spam")
@folder_argument
@click.argument("label")
@json_option
def remove(folder: Path, label: str, as_json: bool) -> None:
    """Remove a label. Owners keep its examples, which count again if you add it again."""
    from ...coordinator.labels import retire_label

    with open_store(folder) as store:
        retire_label(store, label)
        _report(store, as_json)


@label_commands.command(epilog="Example: edgewit coordinator labels merge fleet refund billing")
@folder_argument
@click.argument("label", metavar="FROM")
@click.argument("into")
@json_option
def merge(folder: Path, label: str, into: str, as_json: bool) -> None:
    """Make FROM a part of INTO, here and in every device's examples. It cannot be undone."""
    from ...coordinator.labels import retire_label

    with open_store(folder) as store:
        retire_label(store, label, into)
        _report(store, as_json)


@label_commands.command(epilog='Example: edgewit coordinator labels describe fleet p1 "urgent, fix it today"')
@folder_argument
@click.argument("label")
@click.argument("text")
@json_option
def describe(folder: Path, label: str, text: str, as_json: bool) -> None:
    """Say what a label means, where its name does not. Devices predict from that until there are examples."""
    from ...coordinator.labels import describe_label

    with open_store(folder) as store:
        describe_label(store, label, text)
        _report(store, as_json)


def _report(store: "Store", as_json: bool, advice: str = "") -> None:
    from ...coordinator.reports.status import run_status

    [event] = store.events.latest(1, ["labels"])
    show(as_json, run_status(store), f"{event.text} Devices hear of it at their next check-in.{advice}")
