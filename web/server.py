"""Serving a Flask application through uvicorn, on an event loop in a background thread."""

import asyncio
import logging
import socket
import ssl
import sys
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, cast

from a2wsgi import WSGIMiddleware
from flask import Flask
from starlette.types import ASGIApp
from uvicorn import Config, Server

from ..protocol.addresses import web_address
from ..protocol.errors import EdgewitError
from . import connection
from .accepting import CappedServer
from .unhurried import unhurried

if sys.platform == "linux" or sys.platform == "darwin":
    # asyncio's own loop takes a quarter of a megabyte for each TLS connection.
    from uvloop import new_event_loop
else:
    from asyncio import new_event_loop

MAX_CONNECTIONS = 50_000

_OTHER_FILES = 1200
"""For downloads under way, and for the store."""

_LOOP_THREADS = 4
_BACKLOG = 4096


@contextmanager
def listening(
    app: Flask,
    host: str,
    port: int,
    threads: int,
    tls: ssl.SSLContext | None = None,
    middleware: Callable[[ASGIApp], ASGIApp] = lambda flask: flask,
    headers: Mapping[str, str] | None = None,
) -> Iterator[str]:
    """Serve `app` for the length of the block, and yield its address. Port 0 picks a free one.

    `middleware` may answer some requests before they reach `app`. Every answer has the `headers`.
    """
    # The queue has no bound, so that no thread waits for a slow client. The views' answers are in memory.
    adapter: Any = WSGIMiddleware(cast(Any, app), threads, send_queue_size=0)
    config = Config(
        middleware(unhurried(adapter)),
        http=connection.Connection,
        ws="none",
        lifespan="off",
        proxy_headers=False,
        server_header=False,
        headers=list((headers or {}).items()),
        timeout_keep_alive=connection.IDLE_S,
        log_config=None,
        log_level=logging.ERROR,  # what a client has garbled or cut short is no news
        access_log=False,
    )
    with _bound(host, port) as listener, adapter.executor, ThreadPoolExecutor(1, "http") as thread:
        server = CappedServer(config, listener, tls, room_for_connections())
        served = thread.submit(_run, server)
        try:
            yield web_address("https" if tls else "http", host, listener.getsockname()[1])
        finally:
            server.should_exit = True
            served.result()


def _run(server: Server) -> None:
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.get_loop().set_default_executor(ThreadPoolExecutor(_LOOP_THREADS))
        runner.run(server.serve(sockets=[]))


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
