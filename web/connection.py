"""Limits on a client's connection, enforced before it can cost a thread or memory.

On its own, cheroot shakes hands on the thread that accepts, gives a silent client a worker, and reads
a refused body into memory. Here a connection waits in the selector until its headers are whole.
"""

import socket
import ssl
import time
from contextlib import suppress
from typing import Any

from cheroot.makefile import MakeFile
from cheroot.server import HTTPConnection, HTTPRequest, KnownLengthRFile
from werkzeug.serving import DechunkedInput

MAX_HEADER_BYTES = 16 * 1024
HEADER_DEADLINE_S = 10.0
"""From a request's first byte to the end of its headers, the TLS handshake included."""

BODY_GRACE_S, LEAST_BODY_BYTES_PER_S = 10.0, 2048
"""A body has the grace, and a further second for each so many bytes that arrive."""

_MAX_REQUEST_BYTES = 8 * 1024 * 1024
_LINGER_S = 5.0
_BLOCK_BYTES = 64 * 1024


class _Input(socket.SocketIO):
    """A socket's bytes: first those that `gather` took in, and then more at a decent pace."""

    def __init__(self, sock: socket.socket, idle_s: float) -> None:
        super().__init__(sock, "rb")
        self._socket, self._idle_s = sock, idle_s
        self.gathered = bytearray()
        self.start_request()

    def start_request(self) -> None:
        self._deadline, self._allowance = time.monotonic() + BODY_GRACE_S, _MAX_REQUEST_BYTES

    def gather(self) -> bool:
        """Take in what has arrived, without waiting. Returns False at the stream's end."""
        self._socket.setblocking(False)
        try:
            block = self._socket.recv(_BLOCK_BYTES)
        except (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError):
            return True
        finally:
            self._socket.settimeout(self._idle_s)
        self.gathered += block
        return bool(block)

    def readinto(self, b: Any) -> int:
        if self.gathered:
            count = min(len(b), len(self.gathered))
            b[:count] = self.gathered[:count]
            del self.gathered[:count]
            return count
        left_s = self._deadline - time.monotonic()
        if left_s <= 0 or self._allowance <= 0:
            raise TimeoutError("timed out")
        self._socket.settimeout(min(left_s, self._idle_s))
        try:
            count = self._socket.recv_into(b)
        finally:
            self._socket.settimeout(self._idle_s)
        self._deadline += count / LEAST_BODY_BYTES_PER_S
        self._allowance -= count
        return count


class _Request(HTTPRequest):
    conn: Any
    server: Any

    def respond(self) -> None:
        length = int(self.inheaders.get(b"Content-Length", 0))
        if length < 0:
            self.close_connection = True
            return self.simple_response("400 Bad Request", "Content-Length is negative.")
        # cheroot's own reader of chunks takes a whole chunk into memory, whatever size it claims.
        source = self.conn.rfile
        self.rfile: Any = DechunkedInput(source) if self.chunked_read else KnownLengthRFile(source, length)
        self.server.gateway(self).respond()
        if self.ready:
            self.ensure_headers_sent()
        if self.chunked_write:
            self.conn.wfile.write(b"0\r\n\r\n")

    def send_headers(self) -> None:
        if self.chunked_read or self.rfile.remaining:
            self.close_connection = self.conn.has_unread_body = True
        super().send_headers()


class GuardedConnection(HTTPConnection):
    RequestHandlerClass = _Request
    rfile: Any
    socket: Any

    def __init__(self, server: Any, sock: Any, makefile: Any = MakeFile) -> None:
        if server.tls:
            sock = server.tls.wrap_socket(sock, server_side=True, do_handshake_on_connect=False)
        super().__init__(server, sock, makefile)
        self._input = self.rfile._raw = _Input(sock, server.timeout)
        self.has_unread_body = False
        self._give_up_at: float | None = None

    def communicate(self) -> bool:
        """Do what can be done now. Returns whether to wait for more."""
        self._give_up_at = self._give_up_at or time.monotonic() + HEADER_DEADLINE_S
        try:
            if self.rfile.has_data():  # a request sent right behind the last
                self._input.gathered[:0] = self.rfile.read1(_BLOCK_BYTES)
            if not self._input.gather() or time.monotonic() > self._give_up_at:
                return False
        except OSError:  # a reset, or a failed handshake
            return False
        gathered = self._input.gathered
        if self.has_unread_body:
            gathered.clear()
            return True
        start = gathered.lstrip(b"\r\n")
        if b"\r\n\r\n" not in start and b"\n\n" not in start and len(gathered) <= 2 * MAX_HEADER_BYTES:
            return True
        self._input.start_request()
        self._give_up_at = None
        return super().communicate() or self._linger()

    def _linger(self) -> bool:
        """Throw away the rest of a refused body. Closing on it would reset the client before it read why."""
        if self.has_unread_body:
            self._give_up_at = time.monotonic() + _LINGER_S
            if not isinstance(self.socket, ssl.SSLSocket):
                with suppress(OSError):
                    self.socket.shutdown(socket.SHUT_WR)
        return self.has_unread_body
