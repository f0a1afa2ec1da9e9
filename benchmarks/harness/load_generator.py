"""Thousands of devices in one event loop, each making the requests that an agent would on its own connection.

They do not train or fetch the bundle. Each uploads one fixed delta, and reports fixed costs and metrics.
"""

import asyncio
import random
import secrets
import ssl
import time
from collections import Counter
from dataclasses import dataclass, field

import msgspec

from edgewit.federation.queries.validation import tensors_of
from edgewit.protocol.messages import (
    MAX_WAIT_S,
    CheckIn,
    CheckInReply,
    Cost,
    Hardware,
    Metrics,
    Receipt,
    Report,
    Task,
)
from edgewit.protocol.tensors import pack
from edgewit.protocol.version import PROTOCOL, PROTOCOL_HEADER

_HARDWARE = Hardware("Linux", "aarch64", "none", 4, 1024, emulated="load")
_COST = Cost(0.0, 0.1, 0.01, 0.1, 3500, 4000, 300.0)
_VALIDATION = pack(tensors_of(Metrics(20, 0.6, 60.0, 0.6, 60.0, 0.6)))
_PATIENCE_S = MAX_WAIT_S + 15  # an agent's
_REPEAT_S = 1.0  # an agent's least time between answers that tell it nothing new
_LONGEST_BACKOFF_S = 30.0
_HEADS_REMEMBERED = 4
_PIECES_PER_S = 2

_decode_reply = msgspec.json.Decoder(CheckInReply).decode


@dataclass
class Target:
    """A coordinator on this machine, and a count of what it was asked and what went wrong.

    `waiting` check-ins have offered to be held and have no answer yet, and `sending` uploads are slow ones
    that are under way. `heard_at` has the time at which each task reached its device.
    """

    port: int
    bundle: str
    head: str
    delta: bytes
    tls: ssl.SSLContext | None = None
    requests: int = 0
    waiting: int = 0
    sending: int = 0
    errors: Counter[str] = field(default_factory=Counter)
    heard_at: dict[str, float] = field(default_factory=dict)


class Connection:
    """HTTP by hand, since a client library would cost more CPU than the coordinator that it measures."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._streams: tuple[asyncio.StreamReader, asyncio.StreamWriter] | None = None

    async def ask(self, token: str, method: str, path: str, body: bytes = b"", over_s: float = 0) -> bytes:
        """Whatever is not a 200 counts as an error, and is tried again after Retry-After or a backoff."""
        start = (
            f"{method} {path} HTTP/1.1\r\nHost: 127.0.0.1:{self._target.port}\r\nUser-Agent: edgewit\r\n"
            f"{PROTOCOL_HEADER}: {PROTOCOL}\r\n"
            f"Authorization: Bearer {token}\r\nContent-Length: {len(body)}\r\n\r\n"
        ).encode()
        backoff_s = 0.2
        while True:
            headers = {}
            try:
                async with asyncio.timeout(_PATIENCE_S + over_s):
                    outcome, headers, answer = await self._exchange(start, body, over_s)
                self._target.requests += 1
                if outcome == "200":
                    return answer
            except (OSError, EOFError) as error:
                self.hang_up()
                outcome = type(error).__name__
            self._target.errors[outcome] += 1
            await asyncio.sleep(float(headers.get("retry-after", backoff_s * random.uniform(0.5, 1))))
            backoff_s = min(2 * backoff_s, _LONGEST_BACKOFF_S)

    def hang_up(self) -> None:
        if self._streams:
            self._streams[1].transport.abort()
        self._streams = None

    async def _exchange(self, start: bytes, body: bytes, over_s: float) -> tuple[str, dict[str, str], bytes]:
        if self._streams is None or self._streams[0].at_eof():
            self.hang_up()
            self._streams = await asyncio.open_connection(
                "127.0.0.1", self._target.port, ssl=self._target.tls
            )
        reader, writer = self._streams
        if over_s:
            writer.write(start)
            await self._trickle(writer, body, over_s)
        else:
            writer.write(start + body)
        status, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().lower().strip().split("\r\n")
        headers = dict(line.split(": ", 1) for line in lines)
        answer = await reader.readexactly(int(headers["content-length"]))
        if headers.get("connection") == "close":
            self.hang_up()
        return status.split()[1], headers, answer

    async def _trickle(self, writer: asyncio.StreamWriter, body: bytes, over_s: float) -> None:
        size = int(len(body) / over_s / _PIECES_PER_S) + 1
        self._target.sending += 1
        try:
            for place in range(0, len(body), size):
                await asyncio.sleep(1 / _PIECES_PER_S)
                writer.write(body[place : place + size])
                await writer.drain()
        finally:
            self._target.sending -= 1


class MockDevice:
    """It has joined, and so has the run's first head. It takes `upload_s` to send a delta."""

    def __init__(self, target: Target, name: str, token: str) -> None:
        self._target, self.name, self._token = target, name, token
        self.connection = Connection(target)
        self.upload_s = 0.0
        self._agent, self._hardware = secrets.token_hex(16), _HARDWARE
        self._served, self._heads = target.head, [target.head]
        self._done, self._news = False, True
        self._report: Report | None = None

    async def follow_replies(self) -> None:
        last = None
        try:
            while True:
                started = time.monotonic()
                reply = await self.turn(hold=True)
                heard = reply.head, reply.done, reply.resting, reply.task
                least_s = started + _REPEAT_S - time.monotonic() if heard == last else 0
                last = heard
                await asyncio.sleep(max(reply.wait_s, least_s))
        finally:
            self.connection.hang_up()

    async def answer_tasks(self) -> None:
        """Check in now, and go on until there is no task."""
        while (await self.turn(hold=False)).task:
            pass

    async def turn(self, hold: bool) -> CheckInReply:
        """One check-in and its task."""
        message = CheckIn(
            "ready",
            bundle=self._target.bundle,
            head=self._served,
            done=self._done,
            hold=hold,
            report=self._report,
            hardware=self._hardware,
            news=self._news,
            agent=self._agent,
        )
        self._target.waiting += hold
        try:
            reply = _decode_reply(await self._ask("POST", "check-in", msgspec.json.encode(message)))
        finally:
            self._target.waiting -= hold
        if reply.task:
            self._target.heard_at.setdefault(reply.task.id, time.time())
        await self._fetch(reply.head)
        self._served, self._done, self._hardware = reply.head, reply.done, None
        self._report = await self._do(reply.task) if reply.task else None
        return reply

    async def _do(self, task: Task) -> Report | None:
        await self._fetch(task.head)
        if task.kind == "evaluate":
            await self._fetch(task.rival or task.head)
            await self._ask("PUT", f"answers/{task.id}", _VALIDATION)
            return None
        answer = await self._ask("PUT", f"answers/{task.id}?examples=200", self._target.delta, self.upload_s)
        if (status := msgspec.json.decode(answer, type=Receipt).status) != "accepted":
            self._target.errors[f"{status} upload"] += 1
        self._news = False
        return Report(task.id, cost=_COST)

    async def _fetch(self, head: str) -> None:
        if head not in self._heads:
            await self._ask("GET", f"blobs/{head}")
            self._heads = [head, *self._heads][:_HEADS_REMEMBERED]

    async def _ask(self, method: str, route: str, body: bytes = b"", over_s: float = 0) -> bytes:
        return await self.connection.ask(self._token, method, f"/v1/{route}", body, over_s)
