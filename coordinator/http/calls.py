"""A device's request on the event loop: admitting it, reading it within a cap, and answering it."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, TypeVar

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.types import Receive, Scope, Send
from werkzeug.exceptions import RequestedRangeNotSatisfiable, ServiceUnavailable
from werkzeug.http import parse_range_header

from ...protocol.errors import EdgewitError
from ...protocol.messages import MAX_MESSAGE_BYTES, decode
from ...web.exchange import bearer, check_length
from ...web.unhurried import BLOCK_BYTES
from ..tokens import Holder, Role
from .access import Gate
from .problems import explain, log_failure

_Message = TypeVar("_Message")

MAX_DOWNLOADS = 1000
"""Bundle files that one process may be sending at once. Each is an open file."""

_MOST_IN_MEMORY = 256 * 1024
_BYTES = "application/octet-stream"


class Call(Request):
    """The request of a caller whom the gate has let in."""

    def __init__(self, scope: Scope, receive: Receive, token: str, holder: Holder) -> None:
        super().__init__(scope, receive)
        self.gate: Gate = scope["gate"]
        self.fleet, self.token, self.holder = self.gate.fleet, token, holder
        self._download: BinaryIO | None = None

    @property
    def device(self) -> int:
        assert self.holder.device is not None
        return self.holder.device

    async def read_message(self, kind: type[_Message]) -> _Message:
        return decode(await self.read_body(MAX_MESSAGE_BYTES), kind)

    async def read_body(self, cap: int) -> bytes:
        """A long one waits for its end on the disk."""
        check_length(int(self.scope["header_values"].get(b"content-length", 0)), cap)
        first = await self.receive()
        if first["type"] == "http.request" and not first["more_body"]:
            check_length(len(first["body"]), cap)
            return first["body"]
        try:
            with SpooledTemporaryFile(_MOST_IN_MEMORY) as body:
                check_length(body.write(first.get("body", b"")), cap)
                async for block in self.stream():
                    check_length(body.tell() + len(block), cap)
                    body.write(block)
                body.seek(0)
                return body.read()
        except OSError:
            raise ServiceUnavailable("There is no room for the body just now. Try again later.") from None

    def open_until_answered(self, path: Path) -> BinaryIO:
        downloads = self.gate.downloads
        if len(downloads) >= MAX_DOWNLOADS:
            raise ServiceUnavailable(
                "Many devices are downloading the bundle. Try again soon.", retry_after=5
            )
        self._download = path.open("rb")
        downloads.add(self._download)
        return self._download

    def close_download(self) -> None:
        if self._download:
            self.gate.downloads.remove(self._download)
            self._download.close()


@dataclass(frozen=True)
class Endpoint:
    """`handle` is called only for a caller who has the `role`, and before any of the body is read."""

    role: Role
    handle: Callable[[Call], Awaitable[Response]]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        gate: Gate = scope["gate"]
        token = bearer(scope["header_values"].get(b"authorization", b"").decode("latin-1"))
        address, call = scope["client"][0] if scope["client"] else "", None
        try:
            try:
                holder = await gate.read(gate.enter, self.role, token, address)
                call = Call(scope, receive, token, holder)
                response = await self.handle(call)
            except ClientDisconnect:
                return
            except Exception as error:
                log_failure(error)
                response = answer(*explain(error))
            await response(scope, receive, send)
        finally:
            if call:
                gate.leave(self.role, call.holder)
                call.close_download()


def answer(message: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(message), status, headers, "application/json")


async def answer_with_result(future: Future) -> Response:
    """Waiting takes no thread. The fleet has logged any failure, once for all who share it."""
    loop = asyncio.get_running_loop()
    ready = loop.create_future()

    def wake() -> None:
        if not ready.cancelled():
            ready.set_result(None)

    # `wrap_future` costs more, and would cancel the fleet's future under it when the server stops.
    future.add_done_callback(lambda _: loop.is_closed() or loop.call_soon_threadsafe(wake))
    await ready
    try:
        return answer(future.result())
    except EdgewitError as error:
        return answer(*explain(error))


def answer_with_range(source: BinaryIO, wanted: str | None) -> Response:
    """The whole of `source`, or the part that the Range header `wanted` names."""
    size = source.seek(0, os.SEEK_END)
    start, stop, headers = 0, size, dict[str, str]()
    if wanted:
        asked = parse_range_header(wanted)
        if not asked or not (part := asked.range_for_length(size)):
            raise RequestedRangeNotSatisfiable(size)
        start, stop = part
        headers["Content-Range"] = f"bytes {start}-{stop - 1}/{size}"
    status, headers["Content-Length"] = 206 if wanted else 200, str(stop - start)
    source.seek(start)
    if stop - start <= BLOCK_BYTES:
        return Response(source.read(stop - start), status, headers, _BYTES)

    async def blocks() -> AsyncIterator[bytes]:
        for place in range(start, stop, BLOCK_BYTES):
            yield await asyncio.to_thread(source.read, min(BLOCK_BYTES, stop - place))

    return StreamingResponse(blocks(), status, headers, _BYTES)
