"""A real coordinator process on loopback, with a paused run and mock devices that have enrolled in it."""

import asyncio
import itertools
import re
import secrets
import ssl
import tempfile
import time
from asyncio.sslproto import SSLProtocol
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import ExitStack, asynccontextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness.live_fleet import cpu_s, new_run
from benchmarks.harness.load_generator import Connection, MockDevice, Target
from edgewit.coordinator import tokens
from edgewit.coordinator.enrolment import enrol
from edgewit.coordinator.moving import move_to_postgres
from edgewit.coordinator.store import Store
from edgewit.coordinator.store.databases import open_postgres
from edgewit.coordinator.tls import CERTIFICATE
from edgewit.demo.processes import Child, Processes
from edgewit.models.bundle import Bundle
from edgewit.protocol.messages import Enrolment
from edgewit.protocol.tensors import pack

_AT_ONCE = 64
_MOST_STARTS_PER_S = 600

# By default each mock device's TLS connection would hold a buffer of 256 KiB.
SSLProtocol.max_size = 16 * 1024


class Setup(NamedTuple):
    bundle: Bundle
    database: str | None
    seconds: float
    timeout_s: float


class Usage(NamedTuple):
    """`cpu_s` is the coordinator's."""

    wall_s: float
    cpu_s: float
    requests: float

    def since(self, before: "Usage") -> "Usage":
        return Usage(*np.subtract(self, before).tolist())


@dataclass
class Crowd:
    store: Store
    coordinator: Child
    target: Target
    devices: list[MockDevice]
    operator_token: str
    _tasks: list[asyncio.Task] = field(default_factory=list)

    def start(self, work: Coroutine) -> asyncio.Task:
        """In the background, until the crowd goes."""
        self._tasks.append(asyncio.create_task(work))
        return self._tasks[-1]

    async def disperse(self) -> None:
        for task in self._tasks:
            task.cancel()
        ends = await asyncio.gather(*self._tasks, return_exceptions=True)
        for device in self.devices:
            device.connection.hang_up()
        for end in ends:
            if isinstance(end, Exception):
                raise end

    async def gather(self) -> None:
        """Have the devices connect and check in, one by one, and each then follow the replies."""
        due = itertools.count(time.monotonic(), 1 / _MOST_STARTS_PER_S)

        async def arrive(device: MockDevice, _: Connection) -> None:
            await asyncio.sleep(next(due) - time.monotonic())
            await device.turn(hold=False)
            self.start(device.follow_replies())

        await self.by_turns(self.devices, arrive)

    async def by_turns(
        self, devices: Iterable[MockDevice], call: Callable[[MockDevice, Connection], Awaitable[object]]
    ) -> None:
        """Call for each device, a few at once, with a connection that it may borrow."""
        queue = iter(devices)

        async def work() -> None:
            connection = Connection(self.target)
            try:
                for device in queue:
                    await call(device, connection)
            finally:
                connection.hang_up()

        await asyncio.gather(*(work() for _ in range(_AT_ONCE)))

    async def as_operator(self, method: str, path: str) -> None:
        connection = Connection(self.target)
        await connection.ask(self.operator_token, method, path)
        connection.hang_up()

    async def resume(self) -> None:
        await self.as_operator("POST", "/v1/operator/resume")

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            if self.coordinator.poll() is not None:
                raise self.coordinator.failure()
            await asyncio.sleep(0.05)

    def usage(self) -> Usage:
        return Usage(time.monotonic(), cpu_s(self.coordinator), self.target.requests)

    def peak_mb(self) -> float:
        status = Path(f"/proc/{self.coordinator.pid}/status").read_text()
        [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", status)
        return int(kilobytes) * 1024 / 1e6


def _drop_run(url: str) -> None:
    with open_postgres(url) as database:
        database.drop()


@asynccontextmanager
async def served_crowd(
    setup: Setup, size: int, labels: int = 2, tls: bool = False, **settings: object
) -> AsyncIterator[Crowd]:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        folder = Path(scratch, "run")
        token = new_run(folder, setup.bundle, labels, tls, rounds=100_000, **settings)
        with Store(folder) as store, store.transaction():
            run, names = store.save_run(store.run(), paused=True), [f"d{each}" for each in range(size)]
            keys = [enrol(store, Enrolment(name, secrets.token_hex(16)), token).token for name in names]
            operator_token = tokens.issue(store, "operator")
        if setup.database:
            move_to_postgres(folder, setup.database)  # it refuses a database that has a run
            stack.callback(_drop_run, setup.database)
        with Processes(Path(scratch)) as processes, Store(folder) as store:
            coordinator, url = processes.coordinator(folder)
            delta = {name: np.full_like(each, 0.001) for name, each in store.head(run.head).tensors.items()}
            trust = ssl.create_default_context(cafile=folder / CERTIFICATE) if tls else None
            target = Target(int(url.rpartition(":")[2]), run.bundle, run.head, pack(delta), trust)
            devices = [MockDevice(target, name, key) for name, key in zip(names, keys, strict=True)]
            crowd = Crowd(store, coordinator, target, devices, operator_token)
            try:
                async with asyncio.timeout(setup.timeout_s):
                    yield crowd
            except TimeoutError:
                raise SystemExit(
                    f"It did not finish in {setup.timeout_s:g} s, in which {target.requests:,} requests were "
                    f"answered. Errors: {dict(target.errors) or 'none'}"
                ) from None
            finally:
                await crowd.disperse()
