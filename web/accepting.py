"""Accepting connections up to a cap, which counts them from before their TLS handshake.

A loop's own server sees a connection only after that, and on Windows stops for good at one failed accept.
"""

import asyncio
import socket
import ssl
from contextlib import suppress

from uvicorn import Server

from . import connection

_AT_ONCE = 64
_PAUSE_S = 0.05


async def accept(listener: socket.socket, server: Server, tls: ssl.SSLContext | None, room: int) -> None:
    """Hand `server` its connections, until this is cancelled."""
    loop, state = asyncio.get_running_loop(), server.server_state
    shaking_hands: set[asyncio.Task[None]] = set()

    async def connect(client: socket.socket) -> None:
        with suppress(OSError):
            await loop.connect_accepted_socket(
                lambda: connection.Connection(server.config, state, {}),
                client,
                ssl=tls,
                ssl_handshake_timeout=connection.HEADER_DEADLINE_S if tls else None,
            )

    def admit(client: socket.socket) -> None:
        if len(state.connections) + len(shaking_hands) >= room:
            return client.close()
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        task = asyncio.create_task(connect(client))
        shaking_hands.add(task)
        task.add_done_callback(shaking_hands.discard)

    listener.setblocking(False)
    while True:
        try:
            admit((await loop.sock_accept(listener))[0])
            for _ in range(_AT_ONCE):  # a busy loop is slow to come round again
                admit(listener.accept()[0])
        except BlockingIOError:
            continue
        except OSError:  # the client has reset it, or there are no files left
            await asyncio.sleep(_PAUSE_S)
