"""Running a WSGI application for aiohttp. It gets a thread only while it computes, never while it waits.

A long body is received only once the application has asked for it, so a stranger's costs nothing. The
application is then called a second time. It may also answer later, through `exchange.answer_later`.
"""

import asyncio
import io
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, cast
from urllib.parse import unquote
from wsgiref.types import WSGIApplication

from aiohttp.web import BaseRequest, Response, StreamResponse
from werkzeug.exceptions import HTTPException

from ..protocol.messages import MAX_MESSAGE_BYTES
from .bodies import receive_body
from .connection import HEADERS_TOO_LARGE, MAX_HEADER_BYTES, Connection
from .exchange import BODY, BODY_WANTED, LATER
from .lanes import Lane, Mailbox

_BLOCK_BYTES = 64 * 1024


@dataclass(slots=True)
class _Answer:
    """`start` is the first of the body, and `rest` is None if it is all of it."""

    environ: dict[str, Any]
    status: int
    headers: list[tuple[str, str]]
    start: bytes
    rest: Iterator[bytes] | None
    source: Iterable[bytes]

    def close(self) -> None:
        if close := getattr(self.source, "close", None):
            close()


class Gateway:
    def __init__(
        self, app: WSGIApplication, mailbox: Mailbox, lane_for: Callable[[str], Lane], server: dict[str, Any]
    ) -> None:
        self._app, self._mailbox, self._lane_for, self._server = app, mailbox, lane_for, server

    async def __call__(self, request: BaseRequest) -> StreamResponse:
        if request.transport is None:
            raise asyncio.CancelledError  # the client has gone, so there is no one to answer
        connection = cast(Connection, request.transport.get_protocol())
        connection.begin_request()
        if sum(len(name) + len(value) for name, value in request.raw_headers) > MAX_HEADER_BYTES:
            return _last(Response(body=HEADERS_TOO_LARGE, status=413, content_type="application/json"))
        answer = await self._ask(request, connection, self._lane_for(request.path))
        try:
            if LATER in answer.environ:
                await _wait_for_later(answer, self._mailbox)
            return await _send(request, answer, self._lane_for(""))  # a long body must not take a quick lane
        finally:
            answer.close()
            if request.content.is_eof():
                connection.end_request()

    async def _ask(self, request: BaseRequest, connection: Connection, lane: Lane) -> _Answer:
        if request.content.is_eof():
            return await lane.run(
                self._call, self._environ(request, io.BytesIO(request.content.read_nowait()))
            )
        cap = request.content_length
        if cap is not None and cap <= MAX_MESSAGE_BYTES:
            body = await receive_body(request, connection, cap)
        else:
            answer = await lane.run(self._call, self._environ(request, None))
            if BODY_WANTED not in answer.environ:
                return answer
            try:
                body = await receive_body(request, connection, answer.environ[BODY_WANTED])
            finally:
                answer.close()  # only now, so that it counts among its caller's requests under way
        try:
            return await lane.run(self._call, self._environ(request, body))
        finally:
            if not isinstance(body, HTTPException):
                body.close()

    def _environ(self, request: BaseRequest, body: IO[bytes] | HTTPException | None) -> dict[str, Any]:
        environ = {
            **self._server,
            "REQUEST_METHOD": request.method,
            "SCRIPT_NAME": "",
            "PATH_INFO": unquote(request.rel_url.raw_path, "latin-1"),
            "QUERY_STRING": request.rel_url.raw_query_string.encode(errors="surrogateescape").decode(
                "latin-1"
            ),
            "SERVER_PROTOCOL": "HTTP/1.1",
            "REMOTE_ADDR": request.remote or "",
            "wsgi.version": (1, 0),
            "wsgi.input": io.BytesIO(),
            "wsgi.errors": sys.stderr,
            BODY: body,
        }
        for name, value in request.raw_headers:
            if b"_" not in name:  # it could pass for the header with a hyphen
                key = name.decode("latin-1").upper().replace("-", "_")
                key = key if key in ("CONTENT_LENGTH", "CONTENT_TYPE") else f"HTTP_{key}"
                text = value.decode("latin-1")
                environ[key] = f"{environ[key]},{text}" if key in environ else text
        return environ

    def _call(self, environ: dict[str, Any]) -> _Answer:
        begun = []
        source = self._app(environ, cast(Any, lambda status, headers, *_: begun.extend((status, headers))))
        rest = iter(source)
        start = _next_block(rest)
        is_whole = len(start) < _BLOCK_BYTES
        return _Answer(environ, int(begun[0][:3]), begun[1], start, None if is_whole else rest, source)


def _next_block(pieces: Iterator[bytes]) -> bytes:
    """One shorter than `_BLOCK_BYTES` is the last."""
    block = b""
    for piece in pieces:
        block += piece
        if len(block) >= _BLOCK_BYTES:
            break
    return block


async def _wait_for_later(answer: _Answer, mailbox: Mailbox) -> None:
    future: Future[object]
    future, render = answer.environ[LATER]
    answer.environ.clear()  # tens of thousands may be waiting
    if not future.done():
        done = asyncio.get_running_loop().create_future()
        future.add_done_callback(lambda _: mailbox.post(done, None))
        await done
    answer.status, answer.start = render(future)
    kept = [header for header in answer.headers if not header[0].startswith("Content-")]
    answer.headers = [*kept, ("Content-Type", "application/json")]


async def _send(request: BaseRequest, answer: _Answer, lane: Lane) -> StreamResponse:
    if answer.rest is None:
        response = Response(body=answer.start or None, status=answer.status, headers=answer.headers)
    else:
        response = StreamResponse(status=answer.status, headers=answer.headers)
    response.headers["Server"] = "edgewit"
    with suppress(ConnectionError):
        await (response if request.content.is_eof() else _last(response)).prepare(request)
        block = answer.start
        while answer.rest and block:
            for start in range(0, len(block), _BLOCK_BYTES):
                await response.write(block[start : start + _BLOCK_BYTES])
            block = await lane.run(_next_block, answer.rest)
        await response.write_eof()
    return response


def _last(response: StreamResponse) -> StreamResponse:
    response.force_close()
    return response
