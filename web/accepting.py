"""Accepting connections up to a cap, which counts them from before their TLS handshake.

A loop's own server sees a connection only after that, and on Windows stops for good at one failed accept.
"""

import asyncio
import socket
import ssl
from collections.abc import Callable
from contextlib import suppress

from . import connection
from .connection import Connection

_AT_ONCE = 64
_PAUSE_S = 0.05


class Acceptor:
    def __init__(self, http: Callable[[], asyncio.Protocol], tls: ssl.SSLContext | None, room: int) -> None:
        self._http, self._tls, self._room = http, tls, room
        self._shaking_hands: set[asyncio.Task[None]] = set()
        self.connections: set[Connection] = set()

    async def accept_for_ever(self, listener: socket.socket) -> None:
        listener.setblocking(False)
        while True:
            try:
                self._admit((await asyncio.get_running_loop().sock_accept(listener))[0])
                for _ in range(_AT_ONCE):  # a busy loop is slow to come round again
                    self._admit(listener.accept()[0])
            except BlockingIOError:
                continue
            except OSError:  # the client has reset it, or there are no files left
                await asyncio.sleep(_PAUSE_S)

    def _admit(self, client: socket.socket) -> None:
        if len(self.connections) + len(self._shaking_hands) >= self._room:
            return client.close()
        task = asyncio.create_task(self._connect(client))
        self._shaking_hands.add(task)
        task.add_done_callback(self._shaking_hands.discard)

    async def _connect(self, client: socket.socket) -> None:
        with suppress(OSError):
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: Connection(self._http(), self.connections),
                client,
                ssl=self._tls,
                ssl_handshake_timeout=connection.HEADER_DEADLINE_S if self._tls else None,
            )
