"""The dashboard's actions as `edgewit coordinator` commands. They work whether or not the run is served."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from ...protocol.errors import EdgewitError
from ..output import json_option, say, show, table, warn
from .links import present_link

if TYPE_CHECKING:
    from ...coordinator.reports.downloads import Table
    from ...coordinator.store import Store
    from ...protocol.settings import Settings

folder_argument = click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))

commands = click.Group()


def note_if_simulated(folder: Path) -> None:
    from ...coordinator.folder import is_simulated

    if is_simulated(folder):
        warn(
            [
                f"The head in {folder} is a simulation's. Any noise in it came from the seed and "
                "protects nothing, so whoever has the head may read words of its texts."
            ]
        )


def note_if_exposed(settings: "Settings") -> None:
    from ...protocol.settings import TEXT_PRIVACY

    if not settings.text_mu or settings.text_mu > TEXT_PRIVACY:
        told = (
            f"With text_privacy off or over {TEXT_PRIVACY:g}, texts can be read back from what devices send."
        )
        warn([f"{told} Devices sit out unless their owners join with --no-text-privacy."])


def open_store(folder: Path) -> "Store":
    """The import waits until here, so that `--help` is quick."""
    from ...coordinator.store import Store

    return Store(folder)


@contextmanager
def _steering(folder: Path, as_json: bool, done: str = "", plan: bool = False) -> Iterator["Store"]:
    """Yield the store, and then show where the run stands."""
    from ...coordinator.reports.served import describe
    from ...coordinator.reports.status import run_status

    with open_store(folder) as store:
        yield store
        status = run_status(store)
    told = done, status.plan.text if plan else "", status.why, describe(status.served, status.served_sha256)
    show(as_json, status, " ".join(filter(None, told)))


def local_time(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds).astimezone():%Y-%m-%d %H:%M %Z}"


@commands.command(epilog="Example: edgewit coordinator pause fleet")
@folder_argument
@json_option
def pause(folder: Path, as_json: bool) -> None:
    """Hand out no more tasks, and stop the round's clock."""
    from ...coordinator import actions

    with _steering(folder, as_json) as store:
        actions.pause(store)


@commands.command(epilog="Example: edgewit coordinator resume fleet")
@folder_argument
@json_option
def resume(folder: Path, as_json: bool) -> None:
    """Go on after a pause or a stop."""
    from ...coordinator import actions

    with _steering(folder, as_json, plan=True) as store:
        actions.resume(store)


@commands.command(epilog="Example: edgewit coordinator stop fleet")
@folder_argument
@json_option
def stop(folder: Path, as_json: bool) -> None:
    """End the run now, and call off an open round. Devices keep the served head."""
    from ...coordinator import actions

    with _steering(folder, as_json) as store:
        actions.stop(store)


@commands.command(epilog="Example: edgewit coordinator add-rounds fleet 10")
@folder_argument
@click.argument("count", type=int)
@json_option
def add_rounds(folder: Path, count: int, as_json: bool) -> None:
    """Run COUNT more rounds than planned.

    A run that is stopped or done goes on for just COUNT rounds: stopped at 106 of 5,020, 3 more end it
    at 109. To go on with its old plan, use `resume`. A privacy budget may end it sooner.
    """
    from ...coordinator import actions

    with _steering(folder, as_json, f"Added {count:,}.", plan=True) as store:
        actions.add_rounds(store, count)


@commands.command(epilog="Example: edgewit coordinator rollback fleet 12")
@folder_argument
@click.argument("head")
@json_option
def rollback(folder: Path, head: str, as_json: bool) -> None:
    """Serve, and train on from, a kept HEAD: a round, or the start of a hash."""
    from ...coordinator import actions
    from ...coordinator.reports.labels import warning_of_lack

    with _steering(folder, as_json, "Rolled back.") as store:
        digest = actions.roll_back(store, head)
        if lack := warning_of_lack(store.run(), store.round_of(digest)):
            warn([f"That head will get some labels' texts wrong. {lack}"])


@commands.command(epilog="Example: edgewit coordinator revoke fleet kitchen-pi")
@folder_argument
@click.argument("device", required=False)
@click.option("--token", help="Withdraw this token, given whole or by its id.")
@json_option
def revoke(folder: Path, device: str | None, token: str | None, as_json: bool) -> None:
    """Shut out the DEVICE of that name for good, or withdraw a token."""
    from ...coordinator import actions

    if (device is None) == (token is None):
        raise click.UsageError("Give either a device's name or --token.")
    with _steering(folder, as_json, "Revoked.") as store:
        if device is not None:
            actions.revoke_device(store, device)
        elif token is not None:
            actions.revoke_token(store, token)


@commands.command(epilog="Example: edgewit coordinator token fleet --days 1")
@folder_argument
@click.option("--role", type=click.Choice(["enrol", "operator"]), default="enrol", show_default=True)
@click.option("--days", type=float, help="How long it works.  [default: 7 to enrol, 365 for an operator]")
@click.option("--name", help="Whom or what it is for.")
@click.option(
    "--address", metavar="URL", help="Where phones reach the coordinator. Shows a link and QR code."
)
@json_option
def token(
    folder: Path,
    role: Literal["enrol", "operator"],
    days: float | None,
    name: str | None,
    address: str | None,
    as_json: bool,
) -> None:
    """Make a token for devices to join with, or for an operator to sign in with."""
    from ...coordinator.http.operator_api import ADDRESS, MAX_LIFETIME_DAYS, TokenRequest, make_token
    from ...protocol.messages import as_line

    if days is not None and not 0 < days <= MAX_LIFETIME_DAYS:
        raise click.BadParameter(f"Give more than 0 and at most {MAX_LIFETIME_DAYS}.", param_hint="--days")
    if address and (role != "enrol" or not re.fullmatch(ADDRESS, address)):
        raise click.BadParameter("Give one such as https://hub.local:8470, to enrol.", param_hint="--address")
    with open_store(folder) as store:
        made = make_token(store, TokenRequest(role, days, as_line(name or "", 64) or None, address))
    show(as_json, made, f"{made.token}\n{made.link or ''}".strip())
    if made.link and not as_json:
        present_link(made.link, "give an address that they reach")
    say(f"It is shown only now, and works until {local_time(made.expires_at)}.")


@commands.command(epilog="Example: edgewit coordinator tokens fleet")
@folder_argument
@json_option
def tokens(folder: Path, as_json: bool) -> None:
    """List the ids of the enrolment and operator tokens that still work."""
    with open_store(folder) as store:
        found = store.tokens.working(time.time())
    rows = [
        (t.id, t.role, local_time(t.expires_at), t.made_at and local_time(t.made_at), t.name) for t in found
    ]
    show(as_json, found, table(("id", "role", "until", "made", "name"), rows))


@commands.command(epilog="Example: edgewit coordinator csv fleet rounds --out rounds.csv")
@folder_argument
@click.argument("which", type=click.Choice(["rounds", "devices", "costs", "history", "labels"]))
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="A new file to write.")
def csv(folder: Path, which: "Table", out: Path | None) -> None:
    """Print the rounds, devices, scores against costs, history or labels' scores, as CSV."""
    from ...coordinator.reports.downloads import as_csv

    with open_store(folder) as store:
        data = as_csv(store, which)
    if out is None:
        click.echo(data, nl=False)
        return
    try:
        with out.open("xb") as file:
            file.write(data)
    except FileExistsError:
        raise EdgewitError(f"{out} already exists. Choose another name.") from None
    say(f"Wrote {out}.")


@commands.command(epilog="Example: edgewit coordinator classifier fleet --out humor-onnx")
@folder_argument
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new folder to fill.")
@click.option("--head", help="A round, or the start of a hash.  [default: the served head]")
@json_option
def classifier(folder: Path, out: Path, head: str | None, as_json: bool) -> None:
    """Write the encoder and a shared head as one ONNX graph, which runs without Edgewit."""
    from ...coordinator.reports.downloads import save_classifier

    with open_store(folder) as store:
        digest = save_classifier(store, head, out)
    note_if_simulated(folder)
    show(as_json, {"path": str(out), "head_sha256": digest}, f"Wrote {out}, with the head {digest[:12]}.")
