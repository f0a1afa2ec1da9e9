"""A slow, unreliable link: a TCP relay on loopback, between devices and their coordinator."""

import asyncio
import math
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self
from urllib.parse import urlsplit

from ..protocol.addresses import is_loopback, web_address
from ..protocol.errors import EdgewitError
from ..protocol.seeds import generator

Direction = Literal["up", "down"]
"""Up is towards the coordinator."""

_BLOCK_BYTES = 16 * 1024
_BLOCKS_IN_FLIGHT = 256


@dataclass(frozen=True)
class LinkQuality:
    """The defaults are a perfect link. The delay is one way, and all connections share the bandwidth.

    A cut ends every connection in mid-stream, and new ones are turned away for `outage_s` after it. Cuts are
    spaced by bytes carried, not by time, so that a seed repeats them on any machine.
    """

    delay_s: float = 0.0
    up_bytes_per_s: float = math.inf
    down_bytes_per_s: float = math.inf
    mean_bytes_between_cuts: float = math.inf
    outage_s: float = 0.0


PERFECT = LinkQuality()


class Carried(NamedTuple):
    """Bytes that crossed the link, at a `time.monotonic()`. Connections are numbered from 1."""

    at: float
    connection: int
    direction: Direction
    data: bytes


class Relay:
    """Inside its block, `url` leads to `target` under `conditions`, which may be replaced at any time.

    `bytes` counts TCP payload by direction. With `record`, `traffic` keeps all of it.
    """

    def __init__(
        self, target: str, conditions: LinkQuality = PERFECT, *, seed: int = 0, record: bool = False
    ) -> None:
        self._target = urlsplit(target)
        if not is_loopback(self._target.hostname or "") or not self._target.port:
            raise EdgewitError(f"A relay leads to a port on this machine, which {target!r} is not.")
        self.conditions, self._record = conditions, record
        self.bytes: dict[Direction, int] = {"up": 0, "down": 0}
        self.traffic: list[Carried] = []
        self.connections = self.cuts = 0
        self._random = generator("link", seed)
        self._gaps_to_cut = self._random.exponential()  # the way to the next cut, in mean gaps
        self._busy_until: dict[Direction, float] = {"up": 0.0, "down": 0.0}
        self._down_until = 0.0
        self._open: set[asyncio.Task[None]] = set()

    def __enter__(self) -> Self:
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="relay", daemon=True)
        self._thread.start()
        starting = asyncio.start_server(self._accept, "127.0.0.1", 0)
        self._server = asyncio.run_coroutine_threadsafe(starting, self._loop).result()
        self.url = web_address(self._target.scheme, "127.0.0.1", self._server.sockets[0].getsockname()[1])
        return self

    def __exit__(self, *_: object) -> None:
        asyncio.run_coroutine_threadsafe(self._close(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def cut(self, outage_s: float = 0.0) -> None:
        """Cut the link now. The outage replaces any that is under way, so 0 ends one."""

        async def now() -> None:
            self._cut(outage_s)

        asyncio.run_coroutine_threadsafe(now(), self._loop).result()

    def _cut(self, outage_s: float) -> None:
        self.cuts += 1
        self._end_connections(outage_s)

    def _end_connections(self, outage_s: float) -> None:
        self._down_until = time.monotonic() + outage_s
        for task in self._open:
            task.cancel()

    async def _close(self) -> None:
        self._server.close()
        self._end_connections(math.inf)
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if time.monotonic() < self._down_until:
            writer.transport.abort()
            return
        self.connections += 1
        task = asyncio.create_task(self._connect(self.connections, reader, writer))
        self._open.add(task)
        task.add_done_callback(self._open.discard)
        task.add_done_callback(lambda _: writer.close())

    async def _connect(self, number: int, near: asyncio.StreamReader, to_near: asyncio.StreamWriter) -> None:
        with suppress(OSError):  # the target is away
            far, to_far = await asyncio.open_connection(self._target.hostname, self._target.port)
            try:
                await asyncio.gather(
                    self._carry(number, "up", near, to_far), self._carry(number, "down", far, to_near)
                )
            finally:
                to_far.close()

    async def _carry(
        self, number: int, direction: Direction, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        """Blocks queue between sending and arrival, so that the delay is paid once and not for each."""
        in_flight: asyncio.Queue[tuple[float, bytes]] = asyncio.Queue(_BLOCKS_IN_FLIGHT)
        sender = asyncio.create_task(self._send(direction, reader, in_flight))
        try:
            while True:
                due, block = await in_flight.get()
                await asyncio.sleep(due - time.monotonic())
                with suppress(OSError):  # this side has gone, but its last words may still be on their way
                    if block:
                        self._deliver(number, direction, block, writer)
                        await writer.drain()
                        continue
                    writer.write_eof()
                return
        finally:
            sender.cancel()

    async def _send(
        self,
        direction: Direction,
        reader: asyncio.StreamReader,
        in_flight: asyncio.Queue[tuple[float, bytes]],
    ) -> None:
        with suppress(OSError):
            while block := await reader.read(_BLOCK_BYTES):
                link = self.conditions
                rate = link.up_bytes_per_s if direction == "up" else link.down_bytes_per_s
                sent = max(self._busy_until[direction], time.monotonic()) + len(block) / rate
                self._busy_until[direction] = sent
                await in_flight.put((sent + link.delay_s, block))
                await asyncio.sleep(sent - time.monotonic())
        await in_flight.put((time.monotonic() + self.conditions.delay_s, b""))

    def _deliver(self, number: int, direction: Direction, block: bytes, writer: asyncio.StreamWriter) -> None:
        gap = self.conditions.mean_bytes_between_cuts
        if len(block) / gap >= self._gaps_to_cut:
            block, self._gaps_to_cut = block[: math.ceil(self._gaps_to_cut * gap)], self._random.exponential()
            self._cut(self.conditions.outage_s)
        else:
            self._gaps_to_cut -= len(block) / gap
        self.bytes[direction] += len(block)
        if self._record:
            self.traffic.append(Carried(time.monotonic(), number, direction, block))
        writer.write(block)
