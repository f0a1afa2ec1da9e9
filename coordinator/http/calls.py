"""A device's request on the event loop: admitting it, reading it within a cap, and answering it."""

import asyncio
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from concurrent.futures import Future
from contextlib import ExitStack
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

_MOST_IN_MEMORY = 256 * 1024
_BYTES = "application/octet-stream"


class Call(Request):
    """`until_answered` is closed when the answer has gone out, or failed to."""

    holder: Holder

    def __init__(self, scope: Scope, receive: Receive, until_answered: ExitStack) -> None:
        super().__init__(scope, receive)
        self._gate: Gate = scope["gate"]
        self._until_answered, self.fleet = until_answered, self._gate.fleet
        self.token = bearer(self.headers.get("authorization"))

    @property
    def device(self) -> int:
        assert self.holder.device is not None
        return self.holder.device

    async def admit(self, role: Role) -> None:
        gate, given = self._gate, (role, self.token, self.scope["client"][0] if self.scope["client"] else "")
        self.holder = gate.enter(*given) if gate.is_quick else await asyncio.to_thread(gate.enter, *given)
        self._until_answered.callback(gate.leave, role, self.holder)

    async def read_message(self, kind: type[_Message]) -> _Message:
        return decode(await self.read_body(MAX_MESSAGE_BYTES), kind)

    async def read_body(self, cap: int) -> bytes:
        """A long one waits for its end on the disk."""
        check_length(int(self.headers.get("content-length", 0)), cap)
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
        if not self._gate.downloads.acquire(blocking=False):
            raise ServiceUnavailable(
                "Many devices are downloading the bundle. Try again soon.", retry_after=5
            )
        self._until_answered.callback(self._gate.downloads.release)
        return self._until_answered.enter_context(path.open("rb"))


@dataclass(frozen=True)
class Endpoint:
    """`handle` is called only for a caller who has the `role`, and before any of the body is read."""

    role: Role
    handle: Callable[[Call], Awaitable[Response]]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        with ExitStack() as until_answered:
            call = Call(scope, receive, until_answered)
            try:
                await call.admit(self.role)
                response = await self.handle(call)
            except ClientDisconnect:
                return
            except Exception as error:
                log_failure(error)
                response = answer(*explain(error))
            await response(scope, receive, send)


def answer(message: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(message), status, headers, "application/json")


async def answer_with_result(future: Future) -> Response:
    """Waiting takes no thread. The fleet has logged any failure, once for all who share it."""
    try:
        return answer(await asyncio.wrap_future(future))
    except EdgewitError as error:
        return answer(*explain(error))


def answer_with_range(source: BinaryIO, wanted: str | None) -> Response:
    """The whole of `source`, or the part that the Range header `wanted` names."""
    size = source.seek(0, os.SEEK_END)
    start, stop, headers = 0, size, {"Accept-Ranges": "bytes"}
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
