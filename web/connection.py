"""The limits on a client's connection that aiohttp has no setting for. It stands between the two."""

import asyncio
from collections.abc import Callable
from typing import cast

MAX_HEADER_BYTES = 16 * 1024
HEADER_DEADLINE_S = 10.0
"""For a TLS handshake, and from a request's first byte to the end of its headers."""

IDLE_S = 65.0
"""A connection that sends or takes nothing is closed after this. A resting device's pause is shorter."""

HEADERS_TOO_LARGE = b'{"error":"The headers are over the limit of %d bytes."}' % MAX_HEADER_BYTES

_REFUSAL = (
    b"HTTP/1.1 413 Content Too Large\r\nConnection: close\r\nContent-Type: application/json\r\n"
    b"Content-Length: %d\r\n\r\n%b" % (len(HEADERS_TOO_LARGE), HEADERS_TOO_LARGE)
)
_LAST_WORDS_S = 1.0


class Connection(asyncio.Protocol):
    """It is in `everyone` for as long as it is open."""

    def __init__(self, http: asyncio.Protocol, everyone: set["Connection"]) -> None:
        self._http, self._everyone = http, everyone
        self._headers: bytes | None = b""  # what has come of the next request's, while they are awaited
        self._deadline: asyncio.TimerHandle | None = None
        self._stall: asyncio.TimerHandle | None = None
        self._is_refused = False
        self.has_ended = False
        """Whether the client has sent all that it ever will."""
        self.on_end: Callable[[], None] | None = None

    def begin_request(self) -> None:
        self._headers = None
        self._close_in(None)

    def end_request(self) -> None:
        """Call it only if the whole of its body has come."""
        self._headers = b""
        if self.has_ended:
            self._close_in(_LAST_WORDS_S)

    def abort(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._everyone.add(self)
        self._http.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        if self._is_refused:
            return
        if self._headers is not None:
            self._headers += data[: MAX_HEADER_BYTES + 1]
            if self._headers.find(b"\r\n\r\n", 0, MAX_HEADER_BYTES) >= 0:
                self._headers = None
            elif len(self._headers) > MAX_HEADER_BYTES:
                # Closing at once would reset a client that is still sending, before it has read why.
                self._is_refused = True
                self._transport.write(_REFUSAL)
                return self._close_in(_LAST_WORDS_S)
            elif self._deadline is None:
                self._close_in(HEADER_DEADLINE_S)
        self._http.data_received(data)

    def eof_received(self) -> bool:
        """A client that has closed only its own side still gets its answer. TLS has no such state."""
        self.has_ended = True
        if self.on_end:
            self.on_end()
        return self._headers is None and self._transport.can_write_eof()

    def pause_writing(self) -> None:
        self._stall = asyncio.get_running_loop().call_later(IDLE_S, self.abort)
        self._http.pause_writing()

    def resume_writing(self) -> None:
        if self._stall:
            self._stall.cancel()
        self._http.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._everyone.discard(self)
        self._close_in(None)
        if self._stall:
            self._stall.cancel()
        self._http.connection_lost(exc)

    def _close_in(self, wait_s: float | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        loop = asyncio.get_running_loop()
        self._deadline = None if wait_s is None else loop.call_later(wait_s, self._transport.close)
