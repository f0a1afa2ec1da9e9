"""Thousands of devices in one event loop, each making the requests that an agent would on its own connection.

They do not train or fetch the bundle. Each uploads one fixed delta, and reports fixed costs and metrics.
"""

import asyncio
import random
import secrets
from collections import Counter
from dataclasses import dataclass, field

import msgspec

from edgewit.protocol.messages import (
    MAX_WAIT_S,
    Admission,
    CheckIn,
    Cost,
    Enrolment,
    Hardware,
    Metrics,
    Orders,
    Receipt,
    Report,
    Task,
)

_HARDWARE = Hardware("Linux", "aarch64", "none", 4, 1024, emulated="load")
_COST = Cost(0.0, 0.1, 0.01, 0.1, 3500, 4000, 300.0)
_METRICS = Metrics(20, 0.6, 60.0, 0.6, 60.0, 0.6)
_PATIENCE_S = MAX_WAIT_S + 15  # an agent's
_LONGEST_BACKOFF_S = 30.0
_HEADS_REMEMBERED = 4


@dataclass
class Target:
    """A coordinator on this machine, and a count of what it was asked and what went wrong."""

    port: int
    bundle: str
    delta: bytes
    requests: int = 0
    errors: Counter[str] = field(default_factory=Counter)


class MockDevice:
    def __init__(self, target: Target, name: str) -> None:
        self._target, self.name, self._token = target, name, ""
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None
        self._served: str | None = None
        self._heads: list[str] = []
        self._report: Report | None = None

    async def join(self, token: str) -> float:
        """Enrol and check in. Returns how long to stay away."""
        self._token = token
        admission = await self._ask(
            "POST", "enrol", msgspec.json.encode(Enrolment(self.name, secrets.token_hex(16)))
        )
        self._token = msgspec.json.decode(admission, type=Admission).token
        return (await self.turn(hold=False, hardware=_HARDWARE)).wait_s

    async def follow_orders(self) -> None:
        while True:
            await asyncio.sleep((await self.turn(hold=True)).wait_s)

    async def answer_tasks(self) -> None:
        """Check in now, and go on until there is no task."""
        while (await self.turn(hold=False)).task:
            pass

    async def turn(self, hold: bool, hardware: Hardware | None = None) -> Orders:
        message = CheckIn(
            "ready",
            bundle=self._target.bundle,
            head=self._served,
            hold=hold,
            report=self._report,
            hardware=hardware,
        )
        answer = await self._ask("POST", "check-in", msgspec.json.encode(message))
        orders = msgspec.json.decode(answer, type=Orders)
        await self._fetch(orders.head)
        self._served = orders.head
        self._report = await self._do(orders.task) if orders.task else None
        return orders

    def hang_up(self) -> None:
        if self._streams:
            self._streams[1].close()
        self._streams = None

    async def _do(self, task: Task) -> Report:
        await self._fetch(task.head)
        if task.kind == "evaluate":
            await self._fetch(task.rival or task.head)
            return Report(task.id, metrics=_METRICS)
        answer = await self._ask("PUT", f"updates/{task.id}?examples=200", self._target.delta)
        if (status := msgspec.json.decode(answer, type=Receipt).status) != "accepted":
            self._target.errors[f"{status} upload"] += 1
        return Report(task.id, cost=_COST)

    async def _fetch(self, head: str) -> None:
        if head not in self._heads:
            await self._ask("GET", f"blobs/{head}")
            self._heads = [head, *self._heads][:_HEADS_REMEMBERED]

    async def _ask(self, method: str, route: str, body: bytes = b"") -> bytes:
        """Whatever is not a 200 counts as an error, and is tried again after Retry-After or a backoff."""
        request = (
            f"{method} /v1/{route} HTTP/1.1\r\nHost: 127.0.0.1:{self._target.port}\r\nUser-Agent: edgewit\r\n"
            f"Authorization: Bearer {self._token}\r\nContent-Length: {len(body)}\r\n\r\n"
        ).encode() + body
        backoff_s = 0.2
        while True:
            headers = {}
            try:
                async with asyncio.timeout(_PATIENCE_S):
                    outcome, headers, answer = await self._exchange(request)
                self._target.requests += 1
                if outcome == "200":
                    return answer
            except (OSError, EOFError) as error:
                self.hang_up()
                outcome = type(error).__name__
            self._target.errors[outcome] += 1
            await asyncio.sleep(float(headers.get("retry-after", backoff_s * random.uniform(0.5, 1))))
            backoff_s = min(2 * backoff_s, _LONGEST_BACKOFF_S)

    async def _exchange(self, request: bytes) -> tuple[str, dict[str, str], bytes]:
        """HTTP by hand, since a client library would cost more CPU than the coordinator that it measures."""
        if self._streams is None or self._streams[0].at_eof():
            self.hang_up()
            self._streams = await asyncio.open_connection("127.0.0.1", self._target.port)
        reader, writer = self._streams
        writer.write(request)
        status, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().lower().strip().split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines)
        answer = await reader.readexactly(int(headers["content-length"]))
        if headers.get("connection") == "close":
            self.hang_up()
        return status.split()[1], headers, answer
