"""`edgewit coordinator set` and `history`: change a run's settings, and see what has changed."""

from pathlib import Path

import click
import msgspec

from ..output import json_option, say, show, table
from .operator import folder_argument, local_time, note_if_exposed, open_store


@click.command("set", epilog="Example: edgewit coordinator set fleet deadline_s=300 codec=int8")
@folder_argument
@click.argument("assignments", metavar="KEY=VALUE...", nargs=-1, required=True)
@json_option
def set_settings(folder: Path, assignments: tuple[str, ...], as_json: bool) -> None:
    """Change settings from the next round on, served or not.

    They are written to DIR/config.toml, and any edits that wait there are taken too.
    """
    from ...coordinator.reconfigure import change_settings
    from ...coordinator.reports.status import run_status
    from ...protocol.settings import parse_assignments

    with open_store(folder) as store:
        changed = change_settings(store, parse_assignments(assignments))
        status = run_status(store)
    if "text_privacy" in changed:
        note_if_exposed(status.settings)
    told = f"{changed} That counts from the next round." if changed else "The run has those settings already."
    show(
        as_json,
        {**msgspec.structs.asdict(status), "changed": changed},
        " ".join(filter(None, (told, status.plan.text, status.why))),
    )


@click.command(epilog="Example: edgewit coordinator history fleet --changes")
@folder_argument
@click.option("--changes", is_flag=True, help="Only the operator's changes.")
@click.option("--last", default=50, type=click.IntRange(1, 10**9), show_default=True, help="How many.")
@json_option
def history(folder: Path, changes: bool, last: int, as_json: bool) -> None:
    """List the run's latest events, such as rollbacks, rollouts and changed settings."""
    from ...coordinator.store.events import CHANGES

    kinds = CHANGES if changes else None
    with open_store(folder) as store, store.snapshot():
        events, total = store.events.latest(last, kinds)[::-1], store.events.count(kinds)
    rows = [(local_time(event.at), event.round, event.kind, event.text) for event in events]
    show(as_json, events, table(("when", "after round", "kind", ""), rows) if rows else "No events yet.")
    if total > len(events):
        say(f"These are the latest {len(events):,} of {total:,}. For more, raise --last.")
