"""Memory of a real agent and its worker, with Humicroedit's whole training split.

Usage: python -m benchmarks.memory BUNDLE

The agent encodes, trains and validates for five rounds, and then idles. The figures are sums of resident
memory, so pages that the two processes share count twice. It exits with 1 if a check fails.
"""

import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import msgspec
import psutil

from edgewit.coordinator.folder import create_run, first_head
from edgewit.coordinator.store import Store
from edgewit.demo.processes import Processes
from edgewit.device_app import Device
from edgewit.device_app.agent.worker_process import IDLE_S
from edgewit.models.bundle import Bundle
from edgewit.protocol.messages import Cost
from edgewit.protocol.settings import Settings
from edgewit.texts.datasets.humor import HUMOR_LABELS, implicit_label, load_humicroedit

MOST_IDLE_MB, MOST_PEAK_MB = 130, 380


def resident_mb(agent: psutil.Process) -> float:
    total = 0
    for process in (agent, *agent.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            # A child that has yet to load its own program shows its parent's pages.
            if process is agent or process.cmdline() != agent.cmdline():
                total += process.memory_info().rss
    return total / 1e6


def main(bundle: Bundle, root: Path) -> bool:
    folder, home = root / "run", root / "device"
    keys = create_run(folder, bundle, first_head(bundle, HUMOR_LABELS), Settings(rounds=5, min_devices=1))
    examples = [(item.text, implicit_label(item.grade, 1.0)) for item in load_humicroedit("train")]
    with Processes(root) as processes, Store(folder) as store:
        with Device.join(processes.coordinator(folder)[1], keys.token, home=home) as device:
            added = device.add(examples).added
        child = processes.agent(home)
        agent, peak_mb = psutil.Process(child.pid), 0.0
        while not store.run().done:
            if child.poll() is not None or "Sitting out" in child.output():
                raise child.failure()
            peak_mb = max(peak_mb, resident_mb(agent))
            time.sleep(0.02)
        time.sleep(IDLE_S + 2)
        idle_mb = resident_mb(agent)
        bound_mb = msgspec.json.decode(store.value("SELECT cost FROM devices"), type=Cost).peak_rss_mb
    print(f"{added:,} examples")
    print(f"Idle: {idle_mb:.0f} MB; at most {MOST_IDLE_MB}")
    print(f"Peak: {peak_mb:.0f} MB, sampled every 20 ms; at most {MOST_PEAK_MB}")
    print(f"The two processes' separate peaks, which need not coincide, add up to {bound_mb:.0f} MB")
    return idle_mb <= MOST_IDLE_MB and peak_mb <= MOST_PEAK_MB


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if main(Bundle.open(sys.argv[1]), Path(scratch)) else 1)
