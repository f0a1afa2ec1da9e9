"""A production WSGI server in a background thread."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from cheroot.wsgi import Server
from flask import Flask

from ..protocol.addresses import web_address
from ..protocol.errors import EdgewitError

MAX_HEADER_BYTES = 16 * 1024


@contextmanager
def listening(app: Flask, host: str, port: int, threads: int) -> Iterator[str]:
    """Serve `app` for the length of the block, and yield its address. Port 0 picks a free one."""
    server = Server(
        (host, port),
        app,
        numthreads=threads,
        server_name="edgewit",
        request_queue_size=1024,
        timeout=40,
        shutdown_timeout=2,
    )
    server.keep_alive_conn_limit = 512
    server.max_request_header_size = MAX_HEADER_BYTES
    try:
        server.prepare()
    except OSError as error:
        raise EdgewitError(f"Cannot listen on {host}, port {port}: {error}. Try another --port.") from None
    thread = threading.Thread(target=server.serve, name="http")
    thread.start()
    try:
        yield web_address("http", host, int(server.bind_addr[1]))
    finally:
        server.stop()
        thread.join()
