"""Run the agent as a Cortex-A72 under qemu-user, against an x86 coordinator, and compare its predictions.
Then swap the two.

    python benchmarks/device/arm.py BUNDLE SCRATCH [--torch]

Needs x86 Debian 12 and the right to make namespaces. SCRATCH receives qemu, an aarch64 Python and the base
install's wheels, and is reused. Nothing is installed on the system. Timings would be qemu's, so it has none.
"""

import csv
import json
import os
import subprocess
import sys
import tempfile
import tomllib
from importlib.metadata import version
from pathlib import Path
from typing import Any

import click
import numpy as np
from packaging.requirements import Requirement

from edgewit.coordinator.folder import create_run, first_head
from edgewit.coordinator.store import Store
from edgewit.coordinator.tls import fingerprint
from edgewit.demo.processes import Processes
from edgewit.device_app import Device
from edgewit.models.bundle import Bundle
from edgewit.protocol.settings import Settings
from edgewit.texts.datasets.humor import HUMOR_LABELS, implicit_label
from edgewit.texts.datasets.sample import load_sample

TOLERANCE = 0.01
"""On any probability. A last-bit difference can move an int8 activation by a whole step."""

PROJECT = Path(__file__).resolve().parents[2]
EXAMPLES, TEST_TEXTS, ROUNDS = 60, 100, 3
TORCH = "torch==2.9.1"  # later aarch64 wheels bring CUDA
TORCH_NEEDS = ("typing-extensions", "sympy", "networkx", "jinja2", "fsspec")
PACKAGES = "root/usr/lib/python3/dist-packages"

# -0 makes this script sys.executable, so that the agent's worker is emulated too, with no binfmt.
INTERPRETER = """#!/bin/sh
root=${0%/usr/bin/python3}
exec "$root/../qemu/usr/bin/qemu-aarch64-static" -cpu cortex-a72 -L "$root" -0 "$0" "$0.11" "$@"
"""
# onnxruntime crashes on import if /proc/cpuinfo describes another architecture.
CORE = """processor\t: {}
Features\t: fp asimd evtstrm crc32 cpuid
CPU implementer\t: 0x41
CPU architecture: 8
CPU variant\t: 0x0
CPU part\t: 0xd08
CPU revision\t: 3

"""


def run(*command: object, **options: Any) -> str:
    return subprocess.run(
        [str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True, **options
    ).stdout


def install(target: Path, *arguments: str) -> None:
    pip = (sys.executable, "-m", "pip", "install", "--only-binary=:all:", "--python-version=3.11")
    platforms = ("--platform=manylinux_2_28_aarch64", "--platform=manylinux2014_aarch64")
    run(*pip, *platforms, "--target", target, *arguments)


def build(scratch: Path) -> None:
    """Unpack qemu and an aarch64 Python, with this environment's versions of Edgewit's dependencies."""
    for folder in ("apt/lists/partial", "apt/cache/archives/partial"):
        (scratch / folder).mkdir(parents=True, exist_ok=True)
    run("apt-get", "download", "qemu-user-static", cwd=scratch)
    run("dpkg", "-x", max(scratch.glob("qemu-user-static_*.deb")), scratch / "qemu")

    apt = scratch / "apt"
    (apt / "status").touch()
    (apt / "conf").write_text("#clear APT::Update::Post-Invoke-Success;\n")  # the host's hooks
    private = {
        "APT::Architecture": "arm64",
        "APT::Architectures": "arm64",
        "Dir::State": apt,
        "Dir::State::status": apt / "status",
        "Dir::Cache": apt / "cache",
    }
    apt_get = ("apt-get", "-c", apt / "conf", *(f"-o{name}={value}" for name, value in private.items()))
    run(*apt_get, "update")
    run(*apt_get, "-y", "--download-only", "--no-install-recommends", "install", "python3.11", "libstdc++6")
    for package in (apt / "cache/archives").glob("*.deb"):
        run("dpkg", "-x", package, scratch / "root")

    project = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]
    names = [Requirement(line).name for line in project["dependencies"]]
    install(scratch / PACKAGES, *(f"{name}=={version(name)}" for name in names))

    cores = os.sysconf("SC_NPROCESSORS_CONF")
    (scratch / "cpuinfo").write_text("".join(map(CORE.format, range(cores))))
    python = scratch / "root/usr/bin/python3"
    python.write_text(INTERPRETER)
    python.chmod(0o755)
    (scratch / PACKAGES / "edgewit").symlink_to(PROJECT)


def emulated_command(scratch: Path, *arguments: object) -> list[str]:
    overlay = 'mount --bind "$0/cpuinfo" /proc/cpuinfo && exec "$0/root/usr/bin/python3" "$@"'
    words = "unshare", "--mount", "sh", "-c", overlay, scratch, "-P", "-m", "edgewit.cli", *arguments
    return [str(word) for word in words]


def on_arm(scratch: Path, torch: bool, *arguments: object) -> Any:
    """Run `edgewit device ARGUMENTS --json` under emulation."""
    click.echo(f"Emulating: edgewit device {arguments[0]}", err=True)
    environment = {**os.environ, "EDGEWIT_EMULATED": "Cortex-A72 under qemu"}
    environment["PYTHONPATH"] = str(scratch / "torch") if torch else ""
    command = emulated_command(scratch, "device", *arguments, "--json")
    return json.loads(run(*command, env=environment, timeout=1800))


def serves_on_arm(bundle: Bundle, scratch: Path, folder: Path, examples: list[tuple[str, str]]) -> bool:
    """Whether an emulated coordinator takes an x86 agent through a run, over TLS."""
    click.echo("Emulating: edgewit coordinator serve", err=True)
    head, settings = (
        first_head(bundle, HUMOR_LABELS),
        Settings(automatic="none", text_privacy="off", rounds=ROUNDS, min_devices=1),
    )
    token = create_run(folder / "served", bundle, head, settings, tls_hosts=["127.0.0.1"]).token
    command = emulated_command(scratch, "coordinator", "serve", folder / "served", "--port", 0)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            url = next(line.split()[-1] for line in server.stderr if line.startswith("Serving on"))
            pin = fingerprint(folder / "served")
            with Device.join(
                url, token, home=folder / "native", fingerprint=pin, text_privacy=False
            ) as device:
                device.add(examples)
                device.run(until_done=True)
                return device.status().uploads >= ROUNDS
        finally:
            server.terminate()


def measure(bundle: Bundle, scratch: Path, torch: bool, folder: Path) -> dict[str, Any]:
    sample = load_sample()
    with (folder / "examples.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [(item.text, implicit_label(item.grade, 0.9)) for item in sample[:EXAMPLES]]
        csv.writer(file).writerows([("text", "label"), *rows])
    texts = [item.text for item in sample[EXAMPLES : EXAMPLES + TEST_TEXTS - 1]]
    texts.append("Senate passes <budget/sandwich> at last")

    settings = Settings(automatic="none", text_privacy="off", rounds=ROUNDS, min_devices=1, deadline_s=1500)
    keys = create_run(folder / "run", bundle, first_head(bundle, HUMOR_LABELS), settings)
    home = ("--home", folder / "device")
    with Processes(folder) as processes:
        _, url = processes.coordinator(folder / "run")
        on_arm(
            scratch,
            torch,
            "join",
            url,
            "--token",
            keys.token,
            "--name",
            "emulated-a72",
            "--no-text-privacy",
            *home,
        )
        on_arm(scratch, torch, "add", folder / "examples.csv", *home)
        status = on_arm(scratch, torch, "run", "--until-done", *home)
    with Store(folder / "run") as store:
        done = store.run().reports_done
        moved = float(np.abs(store.head(store.run().head).tensors["weight"]).max())

    emulated = on_arm(scratch, torch, "predict", *texts, *home)
    with Device.open(folder / "device") as device:  # the same head and personal part, on x86
        native = [device.predict(text) for text in texts]
    pairs = list(zip(emulated, native, strict=True))
    gaps = [abs(arm["scores"]["funny"] - x86.scores["funny"]) for arm, x86 in pairs]
    scores = [x86.scores["funny"] for x86 in native]
    trained = done and status["uploads"] >= ROUNDS and status["library"] == ("torch" if torch else "numpy")
    serves = serves_on_arm(bundle, scratch, folder, rows)
    return {
        "bundle": bundle.manifest.name,
        "library": status["library"],
        "run_done": done,
        "uploads": status["uploads"],
        "largest_weight_after_the_run": moved,
        "texts": len(texts),
        "score_range": [min(scores), max(scores)],
        "same_label": sum(arm["label"] == x86.label for arm, x86 in pairs),
        "median_score_gap": float(np.median(gaps)),
        "largest_score_gap": max(gaps),
        "tolerance": TOLERANCE,
        "coordinator_serves": serves,
        "passed": trained and serves and moved > 0 and max(gaps) <= TOLERANCE,
    }


@click.command(help=__doc__)
@click.argument("bundle", type=click.Path(exists=True, resolve_path=True, path_type=Path))
@click.argument("scratch", type=click.Path(file_okay=False, resolve_path=True, path_type=Path))
@click.option("--torch", is_flag=True, help="Give the agent torch too. Without it, it trains on NumPy.")
@click.option("--confined", is_flag=True, hidden=True)
def main(bundle: Path, scratch: Path, torch: bool, confined: bool) -> None:
    if not confined:
        if not (scratch / PACKAGES / "edgewit").exists():
            build(scratch)
        if torch and not (scratch / "torch/torch").exists():
            install(scratch / "torch", *TORCH_NEEDS)
            install(scratch / "torch", "--no-deps", TORCH)  # pip would take x86's markers, and add CUDA
        as_root = ["--map-root-user"] if os.geteuid() else []
        again = [sys.executable, __file__, *sys.argv[1:], "--confined"]
        os.execvp("unshare", ["unshare", "--net", *as_root, *again])
    run("ip", "link", "set", "lo", "up")
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        result = measure(Bundle.open(bundle), scratch, torch, Path(folder))
    click.echo(json.dumps(result, indent=2))
    sys.exit(not result["passed"])


if __name__ == "__main__":
    main()
