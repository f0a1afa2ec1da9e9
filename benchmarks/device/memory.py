"""Memory of a real device that joins, adds Humicroedit's whole training split, and runs its agent.

Usage: python -m benchmarks.device.memory BUNDLE [--venv VENV] [--secure]

The agent encodes, trains and validates for five rounds, and then idles. Each figure is a sum over a command's
processes, sampled every 10 ms. RSS counts shared pages in full, and PSS splits them among all the processes
that map them. It needs Linux, and exits with 1 if a check fails.
"""

import csv
import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import click
import psutil

from edgewit.cli.output import table
from edgewit.coordinator.folder import create_run, first_head
from edgewit.coordinator.store import Store
from edgewit.demo.processes import Processes
from edgewit.device_app import Device
from edgewit.device_app.agent.worker_process import IDLE_S
from edgewit.device_app.limits import Limits
from edgewit.models.bundle import Bundle
from edgewit.protocol.settings import make_settings
from edgewit.texts.datasets.humor import HUMOR_LABELS, implicit_label, load_humicroedit

MOST_IDLE_MB, MOST_PEAK_MB = 130, 380
MOST_LIGHT_MB = 120
"""At the peak, with no torch and a bundle with no layers."""


class Memory(NamedTuple):
    rss_mb: float = 0.0
    pss_mb: float = 0.0


def memory_of(command: psutil.Process) -> Memory:
    rss = pss = 0
    with suppress(psutil.NoSuchProcess):
        for process in (command, *command.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                # A child that has yet to load its own program shows its parent's pages.
                if process is command or process.cmdline() != command.cmdline():
                    found = process.memory_full_info()
                    rss, pss = rss + found.rss, pss + found.pss
    return Memory(rss / 1e6, pss / 1e6)


def peak_of(command: psutil.Popen, is_over: Callable[[], bool] = lambda: False) -> Memory:
    peak = Memory()
    while command.poll() is None and not is_over():
        peak = Memory(*map(max, peak, memory_of(command)))
        time.sleep(0.01)
    return peak


def measure(bundle: Bundle, python: Path, secure: bool, root: Path) -> bool:
    folder, home, log = root / "run", root / "device", root / "device.log"
    settings = make_settings({"rounds": 5, "min_devices": 3 if secure else 1, "secure_aggregation": secure})
    keys = create_run(folder, bundle, first_head(bundle, HUMOR_LABELS, settings), settings)
    examples = [(item.text, implicit_label(item.grade, 1.0)) for item in load_humicroedit("train")]
    with (root / "examples.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *examples])
    environment = {name: value for name, value in os.environ.items() if name != "OPENBLAS_NUM_THREADS"}

    with Processes(root) as processes, Store(folder) as store, ExitStack() as stack:
        output = stack.enter_context(log.open("wb"))

        def start(*arguments: object) -> psutil.Popen:
            words = (python, "-P", "-m", "edgewit.cli", "device", *arguments, "--home", home)
            command = psutil.Popen(list(map(str, words)), stdout=output, stderr=output, env=environment)
            stack.callback(lambda: command.poll() is None and command.terminate())
            return command

        url = processes.coordinator(folder)[1]
        for number in range(2 if secure else 0):
            with Device.join(url, keys.token, home=root / f"peer-{number}") as peer:
                peer.add(examples[number:400:2])
                peer._store.save(Limits(torch=False))
            processes.agent(root / f"peer-{number}")
        found = {
            "device join": peak_of(start("join", url, "--token", keys.token, "--name", "measured")),
            "device add": peak_of(start("add", root / "examples.csv")),
        }
        agent = start("run")
        found["device run"] = peak_of(
            agent, lambda: store.run().reports_done or b"Sitting out" in log.read_bytes()
        )
        if not store.run().reports_done:
            raise click.ClickException(log.read_text(errors="replace"))
        time.sleep(IDLE_S + 2)
        found["device run, idle"] = idle = memory_of(agent)
        start("status", "--json").wait()
    library = "numpy" if b'"numpy"' in log.read_bytes() else "torch"

    peak_mb = max(each.rss_mb for each in found.values())
    most_mb = MOST_LIGHT_MB if library == "numpy" and bundle.table else MOST_PEAK_MB
    rows = [(name, f"{rss_mb:.0f}", f"{pss_mb:.0f}") for name, (rss_mb, pss_mb) in found.items()]
    print(f"{len(examples):,} examples, {bundle.manifest.name}, trained with {library}")
    print(table(("", "RSS, MB", "PSS, MB"), rows))
    print(f"RSS at the peak: at most {most_mb}. Idle: at most {MOST_IDLE_MB}")
    return idle.rss_mb <= MOST_IDLE_MB and peak_mb <= most_mb


@click.command(help=__doc__)
@click.argument("bundle", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--venv", type=click.Path(exists=True, path_type=Path), help="The device's, such as a base install."
)
@click.option("--secure", is_flag=True, help="A secure run, with two small devices beside it.")
def main(bundle: Path, venv: Path | None, secure: bool) -> None:
    python = venv.absolute() / "bin/python" if venv else Path(sys.executable)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if measure(Bundle.open(bundle), python, secure, Path(scratch)) else 1)


if __name__ == "__main__":
    main()
