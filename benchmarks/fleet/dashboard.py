"""How long each of the dashboard's views takes over HTTP, with 10,000 devices and 1,000 rounds.

    python benchmarks/fleet/dashboard.py --bundle BUNDLE

The store is filled with made-up reports. The coordinator is a real process, with its clock running.
"""

import json
import random
import secrets
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import psutil
import urllib3

from edgewit.cli.output import table
from edgewit.coordinator import tokens
from edgewit.coordinator.folder import create_run, first_head
from edgewit.coordinator.store import Store
from edgewit.demo.processes import Processes
from edgewit.federation.history import Round, Validation
from edgewit.models.bundle import Bundle
from edgewit.protocol.messages import Bench, Cost, Energy, Hardware, Metrics
from edgewit.protocol.settings import Settings
from edgewit.protocol.version import PROTOCOL, PROTOCOL_HEADER
from edgewit.storage.database import as_json

DEVICES, ROUNDS, COHORT = 10_000, 1_000, 1_000
MOST_MS = 300
REPEATS = 15

_KINDS = 40
_ROUND_S = 60

VIEWS = (
    "/",
    "/metrics",
    *(
        f"/v1/operator/{view}"
        for view in (
            "status",
            "rounds",
            f"rounds/{ROUNDS}",
            "hardware",
            "heads",
            "tokens",
            "devices",
            "devices?page=400",
            "devices?search=99&state=ready",
            "devices?order=lowest_f1",
            "devices/5000",
            "costs",
            "history",
            "marks",
            "rounds.csv",
            "devices.csv",
            "costs.csv",
        )
    ),
)


def _energy(rng: random.Random, size_j: float) -> Energy | None:
    energy_j = size_j * rng.uniform(0.5, 2)
    return rng.choice((None, Energy(energy_j, "rapl", "package"), Energy(energy_j, "stated", "device", True)))


def _cost(rng: random.Random) -> Cost:
    times = (rng.uniform(0.05, 4) for _ in range(4))
    return Cost(*times, 6_400, 12_800, rng.uniform(200, 380), _energy(rng, 5))  # type: ignore[call-arg]


def _metrics(rng: random.Random, round: int) -> Metrics:
    gain = round / (round + 100)
    loss, f1 = rng.gauss(0.7 - 0.1 * gain, 0.03), rng.gauss(45 + 10 * gain, 4)
    return Metrics(40, loss, f1, loss - 0.08, f1 + 8)


def _add_devices(store: Store, rng: random.Random, now: float) -> None:
    rows = []
    for device in range(1, DEVICES + 1):
        kind = device % _KINDS
        hardware = Hardware("Linux", "aarch64", f"Board {kind}", 4, 4096, None if kind % 8 else "pi")
        timings = (rng.uniform(low, 1.3 * low) for low in (0.4, 3, 5, 8, 300, 1, 20, 250))
        bench = Bench("humor-small", 1, *timings, _energy(rng, 0.01), _energy(rng, 5))  # type: ignore[call-arg]
        reports = map(as_json, (hardware, _cost(rng), _metrics(rng, ROUNDS), bench))
        rows.append((device, f"device-{rng.getrandbits(32):08x}-{device}", now, now, now + 3600, *reports))
    store.execute_many(
        "INSERT INTO devices (id, name, enrolled_at, seen_at, gone_at, hardware, cost, metrics, bench, "
        "nonce_hash, state, accepted, examples) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, '', 'ready', 100, 200)",
        rows,
    )


def _add_tasks(store: Store, rng: random.Random, round: int, started_at: float) -> None:
    rows = []
    for device in rng.sample(range(1, DEVICES + 1), COHORT):
        status = rng.choices(("accepted", "late", "refused"), (990, 7, 3))[0]
        times = started_at, None if status == "late" else started_at + min(50, rng.lognormvariate(2, 0.5))
        rows.append(
            (secrets.token_hex(16), round, "train", device, status, *times, as_json(_cost(rng)), None)
        )
        checked = as_json(_metrics(rng, round))
        rows.append((secrets.token_hex(16), round, "evaluate", device, status, *times, None, checked))
    store.execute_many(
        "INSERT INTO tasks (id, round, kind, device, status, issued_at, answered_at, cost, metrics) "
        "VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        rows,
    )


def fill(folder: Path, bundle: Bundle) -> tuple[str, str]:
    """Make a run that has come far. Returns the operator's token and a device's."""
    rng, now, settings = (
        random.Random(0),
        time.time(),
        Settings(automatic="none", text_privacy="off", rounds=ROUNDS, cohort_size=COHORT),
    )
    head = first_head(bundle, ("not_funny", "funny"))
    keys = create_run(folder, bundle, head, settings)
    with Store(folder) as store, store.transaction():
        _add_devices(store, rng, now)
        for number in range(1, ROUNDS + 1):
            head = head.moved({name: np.full_like(t, 1e-4) for name, t in head.tensors.items()}, number)
            started_at = now - _ROUND_S * (ROUNDS + 1 - number)
            store.save_round(
                Round(
                    number=number,
                    head=head.sha256,
                    started_at=started_at,
                    closed_at=started_at + _ROUND_S,
                    invited=COHORT,
                    accepted=COHORT,
                    examples=200 * COHORT,
                    validation=Validation.of([_metrics(rng, number) for _ in range(50)]),
                )
            )
            sums = number, COHORT, 100, 6.4e6, 12.8e6, 2000, 300, 1500, 300, 1500
            store.execute("INSERT INTO costs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *sums)
            if number > ROUNDS - settings.keep_rounds:
                store.add_head(head, store.run().bundle)
                _add_tasks(store, rng, number, started_at)
        store.save_run(store.run(), round=ROUNDS, head=head.sha256, best=head.sha256)
        return keys.operator_token, tokens.issue(store, "device", device=1)


def _timer(url: str, token: str) -> Callable[..., float]:
    headers = {"Authorization": f"Bearer {token}", PROTOCOL_HEADER: str(PROTOCOL)}
    pool = urllib3.PoolManager(headers=headers, retries=False)

    def took_ms(path: str, body: str | None = None) -> float:
        start = time.perf_counter()
        response = pool.request("POST" if body else "GET", url + path, body=body)
        if response.status != 200:
            raise click.ClickException(f"{path} answered {response.status}: {response.data!r}")
        return 1000 * (time.perf_counter() - start)

    return took_ms


def _check_ins(device: Callable[..., float], times_ms: list[float], stop: threading.Event) -> None:
    while not stop.wait(0.05):
        times_ms.append(device("/v1/check-in", json.dumps({"state": "ready"})))


@click.command(help=__doc__)
@click.option("--bundle", required=True, type=click.Path(path_type=Path), help="From `edgewit export`.")
def main(bundle: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch, Processes(Path(scratch)) as processes:
        operator_token, device_token = fill(Path(scratch, "run"), Bundle.open(bundle))
        child, url = processes.coordinator(Path(scratch, "run"))
        operator, check_ins, stop = _timer(url, operator_token), [], threading.Event()
        device = threading.Thread(target=_check_ins, args=(_timer(url, device_token), check_ins, stop))
        server, times, cpu_ms = psutil.Process(child.pid), {}, {}
        device.start()
        try:
            for view in VIEWS:
                before_s = sum(server.cpu_times()[:2])
                times[view] = [operator(view) for _ in range(REPEATS)]
                cpu_ms[view] = round(1000 * (sum(server.cpu_times()[:2]) - before_s) / REPEATS)
        finally:
            stop.set()
            device.join()
    rows = [*times.items(), ("a device's check-in, meanwhile", check_ins)]
    click.echo(
        table(
            ("view", "median ms", "slowest ms", "coordinator's CPU ms"),
            [(name, f"{statistics.median(ms):.0f}", f"{max(ms):.0f}", cpu_ms.get(name)) for name, ms in rows],
        )
    )
    missed = [view for view, ms in times.items() if statistics.median(ms) > MOST_MS]
    click.echo(f"\nMedians over {MOST_MS} ms: {', '.join(missed) or 'none'}")
    click.echo(f"Load average: {psutil.getloadavg()[0]:.1f} on {psutil.cpu_count()} cores")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main()
