"""`edgewit coordinator`: make, serve and look at a run."""

import shlex
from pathlib import Path

import click
import msgspec

from .operator import commands, folder_argument
from .output import json_option, say, show, table
from .running import until_interrupted, wait_for_ever
from .settings import chosen_settings, settings_options

DEFAULT_PORT = 8470


@click.group(commands=commands.commands, epilog="Example: edgewit coordinator serve fleet")
def coordinator() -> None:
    """Run a fleet's rounds."""


@coordinator.command(epilog="Example: edgewit coordinator init fleet --bundle humor --labels not_funny,funny")
@folder_argument
@click.option("--bundle", required=True, type=click.Path(path_type=Path), help="From `edgewit export`.")
@click.option(
    "--labels", required=True, help="The labels, with commas between, or `emoji` for its ten categories."
)
@settings_options
@json_option
def init(
    folder: Path, bundle: Path, labels: str, config: Path | None, assignments: tuple[str, ...], as_json: bool
) -> None:
    """Write a commented config and a new store in DIR."""
    from ..coordinator.folder import create_run, first_head
    from ..models.bundle import Bundle
    from ..tasks.emoji import EMOJI_LABELS

    if labels.strip().lower() == "emoji":
        labels = ",".join(EMOJI_LABELS)
    settings = chosen_settings(config, assignments)
    opened = Bundle.open(bundle)
    keys = create_run(
        folder, opened, first_head(opened, [label.strip() for label in labels.split(",")]), settings
    )
    show(
        as_json,
        keys._asdict(),
        f"Made {folder}. Keep these tokens, which are shown only now.\n\n"
        f"  Start it:        edgewit coordinator serve {shlex.quote(str(folder))}\n"
        f"  On each device:  edgewit device join http://127.0.0.1:{DEFAULT_PORT} --token {keys.token}\n"
        f"  Sign in with:    {keys.operator_token}",
    )


@coordinator.command(epilog="Example: edgewit coordinator serve fleet --port 8470")
@folder_argument
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    default=DEFAULT_PORT,
    type=click.IntRange(0, 65535),
    show_default=True,
    help="0 picks a free one.",
)
@click.option("--allow-http", is_flag=True, help="Serve plain HTTP beyond this machine.")
def serve(folder: Path, host: str, port: int, allow_http: bool) -> None:
    """Serve the run in DIR and its dashboard, from where it was, until stopped."""
    from ..coordinator.server import serving

    with until_interrupted(), serving(folder, host, port, allow_http) as address:
        say(f"Serving on {address}")
        wait_for_ever()


@coordinator.command(epilog="Example: edgewit coordinator status fleet --json")
@folder_argument
@json_option
def status(folder: Path, as_json: bool) -> None:
    """Show where the run stands, whether or not it is being served."""
    from ..coordinator.status import all_devices, run_status
    from ..coordinator.store import Store

    with Store(folder) as store, store.snapshot():
        run, devices = run_status(store), all_devices(store)
    rows = [
        (d.name, d.state, d.examples, d.accepted, d.metrics and f"{d.metrics.personal_f1:.1f}", d.reason)
        for d in devices
    ]
    heads = f"Latest head {run.head_sha256[:12]}, served head {run.served_sha256[:12]}."
    listing = table(("device", "state", "examples", "updates", "personal F1", ""), rows) if rows else ""
    show(
        as_json,
        {**msgspec.structs.asdict(run), "devices": devices},
        f"{run.why}\n{heads}\n\n{listing}".strip(),
    )
