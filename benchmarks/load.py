"""One coordinator process under 10,000 devices, over plain HTTP on loopback.

Usage: python -m benchmarks.load BUNDLE [--devices 10000]

The devices enrol over 30 s and then come back when they are told to, through rounds with a hundredth and a
tenth of them as the cohort, and with the default validation. Check-ins that bring no task are most of that
cost. So further rounds time a cohort alone: the store is read for its names, and only those devices call.
See load_generator.py for what the devices skip. It needs Linux, and exits with 1 if a check fails.
"""

import asyncio
import re
import resource
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from msgspec.structs import replace

from benchmarks.live_fleet import cpu_s, judge, new_run
from benchmarks.load_generator import MockDevice, Target
from edgewit.cli.output import table
from edgewit.coordinator.store import Store
from edgewit.demo.processes import Child, Processes
from edgewit.federation.run import with_settings
from edgewit.models.bundle import Bundle
from edgewit.protocol.messages import MAX_WAIT_S
from edgewit.protocol.tensors import pack

MOST_MB = 300
MOST_GROWTH = 1.25
"""A cohort ten times the size may cost this much more a device, for the noise of a shared machine."""

_AT_ONCE = 16


class Usage(NamedTuple):
    wall_s: float
    cpu_s: float
    requests: float


class Load:
    def __init__(self, store: Store, coordinator: Child, port: int, devices: int) -> None:
        self._store, self._coordinator, run = store, coordinator, store.run()
        delta = {name: np.full_like(tensor, 0.001) for name, tensor in store.head(run.head).tensors.items()}
        self.target = Target(port, run.bundle, pack(delta))
        self._devices = {f"d{number}": MockDevice(self.target, f"d{number}") for number in range(devices)}
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self.small, self.large = devices // 100, devices // 10
        self.usage: dict[tuple[str, int], Usage] = {}

    async def run(self, token: str) -> None:
        async with asyncio.TaskGroup() as group:
            before, joined = self._so_far(), []

            async def live(device: MockDevice, start_s: float) -> None:
                await asyncio.sleep(start_s)
                try:
                    async with self._turns:
                        await device.join(token)
                    joined.append(device)
                    await device.follow_orders()
                finally:
                    device.hang_up()

            starts = np.linspace(0, MAX_WAIT_S, len(self._devices)).tolist()
            lives = [group.create_task(life) for life in map(live, self._devices.values(), starts)]
            while len(joined) < len(lives):
                await self._pause()
            self._note("Enrolling", 0, before, 1)
            self._change(self.small)
            await self._time("Whole fleet", self.small, 1, self._pause, then=self.large)
            await self._time("Whole fleet", self.large, 1, self._pause, then=self.large)
            for life in lives:
                life.cancel()
        with self._store.transaction():  # so that each cohort is still drawn from the whole fleet
            self._store.execute("UPDATE devices SET gone_at = gone_at + 3600")
        await self._call_cohort()
        await self._time("Cohort alone", self.large, 2, self._call_cohort, then=self.small)
        await self._time("Cohort alone", self.small, 10, self._call_cohort, then=self.small)

    async def _time(
        self, name: str, cohort: int, rounds: int, step: Callable[[], Awaitable[None]], then: int
    ) -> None:
        """Time the next whole rounds, and have those after them use the cohort size `then`."""

        async def reach(number: int) -> None:
            while not (phase := self._store.run().phase) or phase.round < number:
                await step()

        phase = self._store.run().phase
        first = self._store.run().round + 1
        if phase and phase.kind == "train" and self._store.tasks.tally(phase).accepted > cohort / 10:
            first += 1
        await reach(first)
        before = self._so_far()
        await reach(first + rounds - 1)
        self._change(then)
        await reach(first + rounds)
        assert all(each.accepted == cohort for each in self._store.rounds(first, first + rounds - 1))
        self._note(name, cohort, before, rounds)

    async def _call_cohort(self) -> None:
        """Have the devices with an open task answer it."""

        async def call(device: MockDevice) -> None:
            async with self._turns:
                await device.answer_tasks()
                device.hang_up()

        sql = "SELECT name FROM tasks JOIN devices ON devices.id = device WHERE status = 'pending'"
        await asyncio.gather(*(call(self._devices[name]) for (name,) in self._store.rows(sql)))

    async def _pause(self) -> None:
        if self._coordinator.poll() is not None:
            raise self._coordinator.failure()
        await asyncio.sleep(0.05)

    def _change(self, cohort: int) -> None:
        with self._store.transaction():
            run = replace(self._store.run(), paused=False)
            self._store.save_run(with_settings(run, replace(run.settings, cohort_size=cohort)))

    def _so_far(self) -> Usage:
        return Usage(time.monotonic(), cpu_s(self._coordinator), self.target.requests)

    def _note(self, name: str, cohort: int, before: Usage, rounds: int) -> None:
        self.usage[name, cohort] = Usage(*np.subtract(self._so_far(), before) / rounds)


def peak_mb(process: Child) -> float:
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(kilobytes) * 1024 / 1e6


@click.command(help=__doc__)
@click.argument("bundle", type=Bundle.open)
@click.option("--devices", type=click.IntRange(200, 50_000), default=10_000)
@click.option("--timeout", "timeout_s", type=float, default=400, help="Seconds after which it gives up.")
def main(bundle: Bundle, devices: int, timeout_s: float) -> None:
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with tempfile.TemporaryDirectory() as scratch, Processes(root := Path(scratch)) as processes:
        token, finished = new_run(root / "run", bundle, labels=2, rounds=100), True
        with Store(root / "run") as store:
            store.save_run(store.run(), paused=True)
            coordinator, url = processes.coordinator(root / "run")
            load = Load(store, coordinator, int(url.rpartition(":")[2]), devices)
            try:
                asyncio.run(asyncio.wait_for(load.run(token), timeout_s))
            except TimeoutError:
                finished = False
            memory_mb = peak_mb(coordinator)
    rows = [
        (name, cohort or "", f"{wall:.1f}", f"{cpu:.2f}", f"{requests:,.0f}", f"{1000 * cpu / requests:.2f}")
        for (name, cohort), (wall, cpu, requests) in load.usage.items()
    ]
    print(table(("A round", "cohort", "wall s", "CPU s", "requests", "CPU ms a request"), rows))
    print(f"\n{load.target.requests:,} requests, errors: {dict(load.target.errors) or 'none'}")
    print(f"The coordinator's peak resident memory: {memory_mb:.0f} MB")
    met = {
        "Finished": finished,
        "No errors": not load.target.errors,
        f"In {MOST_MB} MB": memory_mb <= MOST_MB,
    }
    if finished:
        small, large = (load.usage["Cohort alone", size].cpu_s / size for size in (load.small, load.large))
        met["A round's cost is linear in its cohort"] = large <= MOST_GROWTH * small
    judge(met)


if __name__ == "__main__":
    main()
