"""Stand-ins for absent hardware: files under the test's own /sys, and commands on its own PATH."""

import os
from pathlib import Path


def plant(folder, **files):
    """Write attributes under /sys, each whole or not at all, as the kernel shows them."""
    path = Path(os.environ["EDGEWIT_SYS"], folder)
    path.mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        (path / "draft").write_text(f"{value}\n")
        (path / "draft").replace(path / name)
    return path


def supply(plugged, **battery):
    plant("class/power_supply/AC", type="Mains", online=int(plugged))
    status = "Not charging" if plugged else "Discharging"
    plant("class/power_supply/BAT0", type="Battery", status=status, **battery)


def install(monkeypatch, name, script):
    folder = plant("../bin")
    (folder / name).write_text(f"#!/bin/sh\n{script}\n")
    (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
