"""Launching the Flower app. Run as a program, it uses Flower's simulator and prints a stamp a round.

Usage, under `run_confined`: python -m benchmarks.peers.flower_rounds ROUNDS

For a live fleet, call `start_superlink` with no options, `start` each SuperNode, and then `run_app`.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from . import workload
from .confine import require_confinement

HOST, PORT = "127.0.0.1", 8000

_PROJECT = """\
[project]
name = "peers"
version = "1.0.0"
dependencies = []

[tool.flwr.app]
publisher = "edgewit"
components = {serverapp = "peers.APP:coordinator", clientapp = "peers.APP:device"}

[tool.flwr.app.config]
"""


def start(log: Path, program: str, *arguments: object, **environment: str) -> subprocess.Popen[bytes]:
    """Start a program of this venv. Confinement ends it, and all that it starts, with this process."""
    require_confinement()
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with log.open("ab") as output:
        return subprocess.Popen(
            [program, *map(str, arguments)],
            env={**os.environ, "PATH": path, **environment},
            stdout=output,
            stderr=subprocess.STDOUT,
        )


def start_superlink(*options: object) -> subprocess.Popen[bytes]:
    """Start a SuperLink that keeps its state in memory, and return once it listens."""
    home = Path.home() / ".flwr"
    home.mkdir(exist_ok=True)
    (home / "config.toml").write_text(f'[superlink.bench]\naddress = "{HOST}:{PORT}"\ninsecure = true\n')
    log = home / "superlink.log"
    link = start(log, "flower-superlink", "--insecure", "--host", HOST, "--port", PORT, *options)
    while link.poll() is None:
        with socket.socket() as probe:
            if not probe.connect_ex((HOST, PORT)):
                return link
        time.sleep(0.1)
    sys.exit(f"The SuperLink did not start:\n{log.read_text()}")


def run_app(
    *options: str,
    rounds: int,
    devices: int,
    cohort: int,
    labels: int = workload.LABELS,
    module: str = "flower_app",
) -> str:
    """Submit the app with `flwr run`, wait for its end, and return its stamps."""
    folder = Path(tempfile.mkdtemp())
    app, stamps, log = folder / "peers", folder / "stamps", folder / "log"
    (app / "peers").mkdir(parents=True)
    for name in ("__init__.py", f"{module}.py", "stamps.py", "workload.py"):
        shutil.copy(Path(__file__).with_name(name), app / "peers")
    config = {"rounds": rounds, "devices": devices, "cohort": cohort, "labels": labels, "stamps": str(stamps)}
    lines = [f"{name} = {json.dumps(value)}\n" for name, value in config.items()]
    (app / "pyproject.toml").write_text(_PROJECT.replace("APP", module) + "".join(lines))
    stamps.touch()
    start(log, "flwr", "run", app, "bench", "--stream", *options).wait()
    if len(stamps.read_text().splitlines()) != rounds:
        sys.exit(f"Flower did not finish its rounds:\n{log.read_text()}")
    return stamps.read_text()


if __name__ == "__main__":
    start_superlink("--simulation")
    fleet = ("--federation-config", f"num-supernodes={workload.DEVICES}")
    ended = run_app(*fleet, rounds=int(sys.argv[1]), devices=workload.DEVICES, cohort=workload.COHORT)
    print(ended, end="")
