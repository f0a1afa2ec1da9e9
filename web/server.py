"""A production WSGI server in a background thread."""

import logging
import socket
import ssl
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from cheroot.wsgi import Server
from flask import Flask

from ..protocol.addresses import web_address
from ..protocol.errors import EdgewitError
from .connection import MAX_HEADER_BYTES, GuardedConnection

log = logging.getLogger(__name__)

IDLE_S = 65  # longer than a resting device's pause, or each would cost a TLS handshake
"""A silent connection is closed after this. It is longer than a device stays away, to spare handshakes."""

MAX_CONNECTIONS = 4096
KEPT_ALIVE = 512
_OTHER_FILES = 200


class _Server(Server):
    ConnectionClass = GuardedConnection
    keep_alive_conn_limit = KEPT_ALIVE
    max_request_header_size = MAX_HEADER_BYTES
    tls: ssl.SSLContext | None = None
    room = MAX_CONNECTIONS
    _connections: Any

    @classmethod
    def prepare_socket(cls, *args: Any, **options: Any) -> Any:
        sock = super().prepare_socket(*args, **options)
        if sys.platform != "win32":  # cheroot leaves this off for port 0, and a restart there would then fail
            sock.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        return sock

    def error_log(self, msg: str = "", level: int = logging.INFO, traceback: bool = False) -> None:
        """A client that vanishes is no news, and nor is a request that the server's own stop cut short."""
        routine = isinstance(sys.exception(), OSError) or not self.ready
        log.log(logging.DEBUG if routine else level, "%s", msg, exc_info=traceback)

    def process_conn(self, conn: Any) -> None:
        if conn.last_used is None and self._connections._num_connections + self.requests.qsize >= self.room:
            conn.close()
        else:
            super().process_conn(conn)


@contextmanager
def listening(
    app: Flask, host: str, port: int, threads: int, tls: ssl.SSLContext | None = None
) -> Iterator[str]:
    """Serve `app` for the length of the block, and yield its address. Port 0 picks a free one."""
    server = _Server(
        (host, port),
        app,
        numthreads=threads,
        server_name="edgewit",
        request_queue_size=1024,
        timeout=IDLE_S,
        shutdown_timeout=2,
    )
    server.tls, server.room = tls, _room_for_connections()
    try:
        server.prepare()
    except OSError as error:
        raise EdgewitError(f"Cannot listen on {host}, port {port}: {error}. Try another --port.") from None
    thread = threading.Thread(target=server.serve, name="http")
    thread.start()
    try:
        yield web_address("https" if tls else "http", host, int(server.bind_addr[1]))
    finally:
        server.stop()
        thread.join()


def _room_for_connections() -> int:
    """Raise the limit on open files as far as is wanted and allowed, and leave some for the store."""
    if sys.platform == "win32":
        return 500  # all that its select() can watch
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_CONNECTIONS + _OTHER_FILES
    allowed = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
    if 0 <= soft < allowed:
        resource.setrlimit(resource.RLIMIT_NOFILE, (allowed, hard))
    return max(allowed - _OTHER_FILES, allowed // 2)
