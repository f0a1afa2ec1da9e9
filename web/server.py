"""Serving a Flask application through aiohttp, on an event loop in a background thread."""

import asyncio
import logging
import socket
import ssl
import sys
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, contextmanager

from aiohttp.http import HttpProcessingError
from aiohttp.web import Server
from flask import Flask

from ..protocol.addresses import web_address
from ..protocol.errors import EdgewitError
from . import connection
from .accepting import Acceptor
from .connection import MAX_HEADER_BYTES
from .gateway import Gateway
from .lanes import Lane, Mailbox

if sys.platform == "linux" or sys.platform == "darwin":
    # asyncio's own loop takes a quarter of a megabyte for each TLS connection.
    from uvloop import new_event_loop
else:
    from asyncio import new_event_loop

log = logging.getLogger(__name__)
# What a client has garbled or cut short is no news, and quoting it could put a token in the log.
_ROUTINE = HttpProcessingError, ConnectionError
log.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], _ROUTINE)))

MAX_CONNECTIONS = 50_000

_OTHER_FILES = 1200
"""For downloads under way, and for the store."""

_QUICK_THREADS = 2
_BACKLOG = 4096
_LINGER_S, _PARTING_S = 5.0, 2.0


@contextmanager
def listening(
    app: Flask,
    host: str,
    port: int,
    threads: int,
    tls: ssl.SSLContext | None = None,
    quick: tuple[str, ...] = (),
) -> Iterator[str]:
    """Serve `app` for the length of the block, and yield its address. Port 0 picks a free one.

    Paths that start with one of `quick` have threads of their own, so no slow view can hold them up.
    """
    scheme, loop, stack = "https" if tls else "http", new_event_loop(), AsyncExitStack()
    mailbox = Mailbox(loop)
    with (
        closing(loop),
        _bound(host, port) as listener,
        closing(Lane(mailbox, threads)) as usual_lane,
        closing(Lane(mailbox, _QUICK_THREADS)) as quick_lane,
    ):
        port = listener.getsockname()[1]
        about = {"SERVER_NAME": host, "SERVER_PORT": str(port), "wsgi.url_scheme": scheme}
        gateway = Gateway(
            app, mailbox, lambda path: quick_lane if path.startswith(quick) else usual_lane, about
        )
        thread = threading.Thread(target=loop.run_forever, name="http")
        thread.start()
        try:
            starting = stack.enter_async_context(_accepting(gateway, listener, tls))
            asyncio.run_coroutine_threadsafe(starting, loop).result()
            yield web_address(scheme, host, port)
        finally:
            try:
                asyncio.run_coroutine_threadsafe(stack.aclose(), loop).result()
            finally:  # also after a second Ctrl-C
                loop.call_soon_threadsafe(loop.stop)
                thread.join()


@asynccontextmanager
async def _accepting(
    gateway: Gateway, listener: socket.socket, tls: ssl.SSLContext | None
) -> AsyncIterator[None]:
    http = Server(
        gateway,
        logger=log,
        access_log=None,
        keepalive_timeout=connection.IDLE_S,
        lingering_time=_LINGER_S,
        max_line_size=MAX_HEADER_BYTES,
        max_field_size=MAX_HEADER_BYTES,
        auto_decompress=False,
    )
    acceptor = Acceptor(http, tls, room_for_connections())
    accepting = asyncio.create_task(acceptor.accept_for_ever(listener))
    try:
        yield
    finally:
        accepting.cancel()
        http.pre_shutdown()
        await http.shutdown(_PARTING_S / 2)  # it waits so long, and then as long again
        for each in list(acceptor.connections):
            each.abort()
        unfinished = asyncio.all_tasks() - {asyncio.current_task()}
        for task in unfinished:
            task.cancel()
        await asyncio.gather(*unfinished, return_exceptions=True)


def _bound(host: str, port: int) -> socket.socket:
    try:
        family, *_, address = socket.getaddrinfo(
            host, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE
        )[0]
        return socket.create_server(address, family=family, backlog=_BACKLOG, dualstack_ipv6=host == "::")
    except OSError as error:
        raise EdgewitError(f"Cannot listen on {host}, port {port}: {error}. Try another --port.") from None


def room_for_connections() -> int:
    """Raise the limit on open files as far as is wanted and allowed, and leave some for other uses."""
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_CONNECTIONS + _OTHER_FILES
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    while 0 <= soft < allowed:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
            break
        except (ValueError, OSError):  # macOS has a lower limit than the one that it reports
            allowed //= 2
    return max(allowed - _OTHER_FILES, allowed // 2)
