"""`edgewit device bench`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

import click
import msgspec

from ...protocol.errors import EdgewitError
from ..output import json_option, say, show, table
from . import home_option

if TYPE_CHECKING:
    from ...device_app.bench.figures import Results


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
    from ...device_app.bench.verdict import verdict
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
    figures = results.as_json() | {"verdict": verdict(results)}
    show(as_json, figures, _as_text(results))
    if out:
        (out / "bench.json").write_bytes(msgspec.json.format(msgspec.json.encode(figures)) + b"\n")
        (out / "bench.html").write_text(render_report(results), encoding="utf-8")
        say(f"Wrote {out / 'bench.json'} and {out / 'bench.html'}.")
    if send:
        with Store(home) as store:
            send_bench(store, results.bundles[0])
        say("Sent the figures to the coordinator.")


def _as_text(results: "Results") -> str:
    from ...device_app.bench.tables import HOW_TO_READ, lengths, summary
    from ...device_app.bench.verdict import verdict

    names = [figures.bundle for figures in results.bundles]
    tables = [
        table((title, "Better", *names), ((row.title, row.better, *row.cells) for row in rows))
        for title, rows in (("Figure", summary(results)), ("Predict", lengths(results)))
    ]
    return "\n\n".join([results.setting(), *tables, HOW_TO_READ, *results.notes(), verdict(results)])
