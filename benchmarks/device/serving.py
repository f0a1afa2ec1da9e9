"""What `device serve` adds to a prediction, with the server in a process of its own.

Usage: python -m benchmarks.device.serving BUNDLE

The direct call and the requests take turns on the same texts, so that other load falls on them alike.
"""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from http.client import HTTPConnection
from itertools import cycle
from pathlib import Path
from statistics import median

import psutil

from benchmarks.device.latency import Call, race
from edgewit.device_app import Device
from edgewit.device_app.bench.probe import EXAMPLES
from edgewit.device_app.bench.running import make_scratch_home
from edgewit.models.bundle import Bundle
from edgewit.texts.datasets.humor import HUMOR_LABELS
from edgewit.texts.datasets.sample import load_sample

REPEATS = 5


def added_cpu_ms(server: psutil.Process, direct: Call, served: Call, texts: list[str]) -> float:
    """Unlike elapsed time, this leaves out waiting for a core."""

    def spent_s(call: Call) -> float:
        started = time.process_time() + sum(server.cpu_times()[:2])
        for text in texts:
            call(text)
        return time.process_time() + sum(server.cpu_times()[:2]) - started

    return (spent_s(served) - spent_s(direct)) / len(texts) * 1e3


def compare(device: Device, server: psutil.Process, url: str, token: str, texts: list[str]) -> None:
    address = url.removeprefix("http://")
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}

    def ask(connection: HTTPConnection, text: str) -> str:
        connection.request("POST", "/v1/predict", json.dumps({"text": text}).encode(), headers)
        return json.load(connection.getresponse())["label"]

    def ask_afresh(text: str) -> str:
        with closing(HTTPConnection(address)) as connection:
            return ask(connection, text)

    with closing(HTTPConnection(address)) as kept:
        laps = [
            race(texts, device.predict, lambda text: ask(kept, text), ask_afresh, turn=10)
            for _ in range(REPEATS)
        ]
        cpu_ms = [
            added_cpu_ms(server, device.predict, lambda text: ask(kept, text), texts) for _ in range(REPEATS)
        ]
    print(f"Medians of {len(texts)} texts, and their range over {REPEATS} repeats:")
    print(f"Device.predict: {median(lap[0] for lap in laps):.2f} ms")
    for place, name in enumerate(("a kept connection", "a new connection each time"), 1):
        added = [lap[place] - lap[0] for lap in laps]
        print(f"Added with {name}: {median(added):.2f} ms ({min(added):.2f} to {max(added):.2f})")
    print(
        f"Added CPU time, server and client: {median(cpu_ms):.2f} ms ({min(cpu_ms):.2f} to {max(cpu_ms):.2f})"
    )


def main(bundle: Bundle, home: Path) -> None:
    texts = [item.text for item in load_sample()]
    make_scratch_home(home, bundle, HUMOR_LABELS)
    command = [sys.executable, "-P", "-m", "edgewit.cli", "device", "serve", "--port", "0", "--json"]
    with Device.open(home) as device:
        device.add(zip(texts[:EXAMPLES], cycle(HUMOR_LABELS)))
        with subprocess.Popen([*command, "--home", home], stdout=subprocess.PIPE) as server:
            try:
                serving = json.loads(server.stdout.readline())
                compare(
                    device, psutil.Process(server.pid), serving["url"], serving["token"], texts[EXAMPLES:]
                )
            finally:
                server.terminate()


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as scratch:
        main(Bundle.open(sys.argv[1]), Path(scratch, "home"))
