"""`edgewit device bench`."""

import math
from pathlib import Path

import click
import msgspec

from ...protocol.errors import EdgewitError
from ..output import json_option, say, show, table
from . import home_option


@click.command(epilog="Example: edgewit device bench --bundle small --bundle best --out report")
@click.option(
    "--bundle",
    "bundles",
    metavar="BUNDLE",
    multiple=True,
    type=click.Path(path_type=Path),
    help="A bundle to measure; repeat it to compare. By default, the device's own.",
)
@click.option(
    "--out",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    help="Write bench.json and bench.html in this folder.",
)
@click.option(
    "--seconds",
    type=click.FloatRange(0.1, 3600),
    default=10.0,
    show_default=True,
    help="Time for each bundle's timed loops. A battery's sensor needs 300 or more.",
)
@click.option("--send", is_flag=True, help="Send the first bundle's figures to the coordinator.")
@home_option
@json_option
def bench(
    bundles: tuple[Path, ...], out: Path | None, seconds: float, send: bool, home: Path | None, as_json: bool
) -> None:
    """Measure latency, memory and energy on this hardware, using sample texts."""
    from ...device_app.bench.report import render_report
    from ...device_app.bench.running import run_bench, send_bench
    from ...device_app.store import Store, default_home, not_joined
    from ...device_app.store.facts import Link

    if math.isnan(seconds):
        raise EdgewitError("--seconds takes a number from 0.1 to 3600.")
    home = (home or default_home()).expanduser()
    if send:
        with Store(home) as store:
            if not store.fact(Link).token:
                raise not_joined(home)
    if out:
        out.mkdir(parents=True, exist_ok=True)
    results = run_bench(home, bundles, seconds, say)
    parts = [results.setting(), table(*results.summary()), table(*results.lengths()), *results.notes()]
    show(as_json, results.as_json(), "\n\n".join(parts))
    if out:
        (out / "bench.json").write_bytes(msgspec.json.format(msgspec.json.encode(results.as_json())) + b"\n")
        (out / "bench.html").write_text(render_report(results), encoding="utf-8")
        say(f"Wrote {out / 'bench.json'} and {out / 'bench.html'}.")
    if send:
        with Store(home) as store:
            send_bench(store, results.bundles[0])
        say("Sent the figures to the coordinator.")
