"""uvicorn's HTTP connection, with the limits on a client that uvicorn has no setting for."""

import asyncio
from math import inf

import msgspec
from httptools import HttpParserError, HttpParserUpgrade, HttpRequestParser
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol

from ..protocol.messages import Problem

MAX_HEADER_BYTES, MAX_HEADER_LINES = 16 * 1024, 128
HEADER_DEADLINE_S = 10.0
"""For a TLS handshake, and from a request's first byte to the end of its headers."""

BODY_GRACE_S, LEAST_BODY_BYTES_PER_S = 10.0, 2048
"""A body has the grace, and a further second for each so many bytes that arrive."""

IDLE_S = 65
"""A connection that sends or takes nothing is closed after this. A resting device's pause is shorter."""

_LINGER_S = 5.0
"""Closing at once would reset a client that is still sending, before it has read why it was refused."""

_TOO_LARGE = 413, f"The headers are over the limit of {MAX_HEADER_BYTES:,} bytes."
_TOO_MANY = 400, f"The headers are over the limit of {MAX_HEADER_LINES} lines."
_GARBLED = 400, "That is not a valid HTTP request."
_TOO_SLOW = 408, "The body came too slowly. Send it again."
_CUT_SHORT = 408, "The body did not arrive whole. Send it again."


class Connection(HttpToolsProtocol):
    """It has one deadline at a time, for whatever it awaits from the client. uvicorn times the pauses."""

    parser: HttpRequestParser
    _framing_bytes = 0  # read since the headers ended, or since the last piece of a body
    _headers_due_at = inf
    _body_due_at: float | None = None  # set while a body is awaited
    _deadline: asyncio.TimerHandle | None = None
    _stall: asyncio.TimerHandle | None = None
    _is_refused = False

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self._give_up_in(IDLE_S)

    def connection_lost(self, exc: Exception | None) -> None:
        self._give_up_in(None)
        self._end_stall()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._is_refused:
            return
        self._framing_bytes += len(data)
        self._unset_keepalive_if_required()
        while data:
            data = self._parse(data)
        if self._framing_bytes > MAX_HEADER_BYTES:
            self._refuse(*_TOO_LARGE)
        if self._is_refused:
            return
        if self._body_due_at is not None:
            if not self.cycle.response_complete:
                self._give_up_in(min(self._body_due_at - self.loop.time(), IDLE_S))
        elif self._framing_bytes:
            self._headers_due_at = min(self._headers_due_at, self.loop.time() + HEADER_DEADLINE_S)
            self._give_up_in(self._headers_due_at - self.loop.time())

    def eof_received(self) -> bool:  # type: ignore[override]
        """A client that has closed only its own side still gets its answer. TLS has no such state."""
        if self._body_due_at is not None:
            self._refuse(*_CUT_SHORT)
        if self._is_refused or self.cycle is None or self.cycle.response_complete:
            return False
        self.cycle.keep_alive = False
        return self.transport.can_write_eof()

    def _parse(self, data: bytes) -> bytes:
        """Returns what is to be parsed again: a request that offers another protocol, less the offer.

        Java offers HTTP/2 with every request, and the parser would take the body for the start of it.
        """
        try:
            self.parser.feed_data(data)
        except HttpParserUpgrade as offer:
            lines = [b"%b: %b\r\n" % header for header in self.headers if header[0] != b"upgrade"]
            start = b"%b %b HTTP/1.1\r\n" % (self.parser.get_method(), self.url)
            return b"".join([start, *lines, b"\r\n", data[offer.args[0] :]])
        except HttpParserError:
            self._refuse(*_GARBLED)
        return b""

    def on_headers_complete(self) -> None:
        if len(self.url) + sum(len(name) + len(value) for name, value in self.headers) > MAX_HEADER_BYTES:
            self._refuse(*_TOO_LARGE)
        elif len(self.headers) > MAX_HEADER_LINES:
            self._refuse(*_TOO_MANY)
        if self._is_refused or self.parser.get_method() == b"CONNECT":
            raise ConnectionAbortedError  # which is how the parser is stopped
        if self.parser.should_upgrade():
            return
        super().on_headers_complete()
        self._framing_bytes, self._headers_due_at = 0, inf
        self._body_due_at = self.loop.time() + BODY_GRACE_S

    def on_body(self, body: bytes) -> None:
        assert self._body_due_at is not None
        self._framing_bytes = 0
        self._body_due_at += len(body) / LEAST_BODY_BYTES_PER_S
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self.parser.should_upgrade():
            return
        self._framing_bytes, self._body_due_at = 0, None
        self._give_up_in(IDLE_S if self.cycle.response_complete else None)
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if self._body_due_at is not None and self.cycle.response_complete:
            self._give_up_in(_LINGER_S)
        super().on_response_complete()

    def pause_writing(self) -> None:
        self._stall = self.loop.call_later(IDLE_S, self.transport.abort)
        super().pause_writing()

    def resume_writing(self) -> None:
        self._end_stall()
        super().resume_writing()

    def _end_stall(self) -> None:
        if self._stall:
            self._stall.cancel()

    def _give_up_in(self, wait_s: float | None) -> None:
        if self._deadline:
            self._deadline.cancel()
        self._deadline = None if wait_s is None else self.loop.call_later(wait_s, self._give_up)

    def _give_up(self) -> None:
        if self._body_due_at is None or self._is_refused or self.cycle.response_started:
            self.transport.abort()
        else:
            self._refuse(*_TOO_SLOW)

    def _refuse(self, status: int, reason: str) -> None:
        """Answer in the application's place, which from here on takes the client to have gone."""
        if self._is_refused:
            return
        self._is_refused = True
        self._give_up_in(_LINGER_S)
        if self._body_due_at is not None:
            self.cycle.disconnected = True
            self.cycle.message_event.set()
            if self.cycle.response_started or self.pipeline:
                return
        elif self.cycle and not self.cycle.response_complete:  # it would pass for an earlier request's answer
            return
        body = msgspec.json.encode(Problem(reason))
        headers = b"".join(b"%b: %b\r\n" % header for header in self.server_state.default_headers)
        self.transport.write(
            b"%b%bconnection: close\r\ncontent-type: application/json\r\ncontent-length: %d\r\n\r\n%b"
            % (STATUS_LINE[status], headers, len(body), body)
        )
