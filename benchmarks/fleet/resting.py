"""Two real agents with unchanged examples: how soon their run rests, what that costs, and how soon it wakes.

Usage: python -m benchmarks.fleet.resting TEXT_SMALL

It takes about six minutes. The run's rest is dated back by an hour, so that devices pause as they do for most
of a day. Bytes are TCP payload under TLS, both ways together, and a day's are worked out from two cycles.
"""

import tempfile
import time
from itertools import pairwise
from pathlib import Path

import click
import psutil
from msgspec.structs import replace

from benchmarks.harness.live_fleet import wait_until
from benchmarks.harness.reproduction import print_table
from edgewit.coordinator.folder import create_run, first_head
from edgewit.coordinator.store import Store
from edgewit.coordinator.tls import fingerprint, make_certificate
from edgewit.demo.links import Relay
from edgewit.demo.processes import Processes
from edgewit.device_app import Device
from edgewit.models.bundle import Bundle
from edgewit.protocol.settings import make_settings
from edgewit.texts.datasets.humor import HUMOR_LABELS, implicit_label
from edgewit.texts.datasets.sample import load_sample

DAY_S, PAUSE_S = 86_400, 50


def after_pauses(relay: Relay) -> list[int]:
    pairs = enumerate(pairwise(list(relay.traffic)), 1)
    return [place for place, (before, after) in pairs if after.at - before.at > PAUSE_S]


@click.command(help=__doc__)
@click.argument("bundle", type=Bundle.open)
def main(bundle: Bundle) -> None:
    examples = [(item.text, implicit_label(item.grade, 0.9)) for item in load_sample()]
    with tempfile.TemporaryDirectory() as scratch, Processes(Path(scratch)) as processes:
        root = Path(scratch)
        folder = root / "run"
        keys = create_run(
            folder,
            bundle,
            first_head(bundle, HUMOR_LABELS),
            make_settings({"rounds": 0, "text_privacy": "off"}),
        )
        make_certificate(folder, ["127.0.0.1"])
        _, url = processes.coordinator(folder)
        with Relay(url, record=True) as relay, Store(folder) as store:
            for place, address in enumerate((relay.url, url)):
                home = root / f"device-{place}"
                with Device.join(
                    address,
                    keys.token,
                    home=home,
                    name=home.name,
                    fingerprint=fingerprint(folder),
                    text_privacy=False,
                ) as device:
                    device.add(examples[place::2])
            started = time.monotonic()
            watched, _ = (psutil.Process(processes.agent(root / f"device-{place}").pid) for place in range(2))
            wait_until(lambda: store.run().resting, processes.children)
            rested_s, rounds = time.monotonic() - started, store.run().round
            with store.transaction():
                store.save_run(store.run(), period=replace(store.run().period, rested_at=time.time() - 3600))

            wait_until(lambda: after_pauses(relay), processes.children)
            cpu_s, workers = sum(watched.cpu_times()[:4]), len(watched.children())
            wait_until(lambda: len(after_pauses(relay)) > 2, processes.children)
            cpu_s = sum(watched.cpu_times()[:4]) - cpu_s
            first, _, last = after_pauses(relay)
            days = (relay.traffic[last].at - relay.traffic[first].at) / DAY_S
            megabytes = sum(len(each.data) for each in relay.traffic[first:last]) / 1e6

            time.sleep(32)  # so that the other device has just begun a pause, which is the slowest case
            with Device.open(root / "device-1") as device:
                device.feedback("A text that is new", "funny")
            started = time.monotonic()
            wait_until(lambda: (phase := store.run().phase) and phase.kind != "survey", processes.children)
            woken_s = time.monotonic() - started
    rows = [
        ("Rounds until it rests", rounds),
        ("Seconds until it rests, with encoding", f"{rested_s:.0f}"),
        ("Workers at rest", workers),
        ("MB a day at rest", f"{megabytes / days:.2f}"),
        ("CPU seconds a day at rest", f"{cpu_s / days:.0f}"),
        ("Seconds from feedback to a round", f"{woken_s:.0f}"),
    ]
    print_table("A resting run", ("Measure", "Result"), rows)


if __name__ == "__main__":
    main()
