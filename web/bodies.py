"""Receiving a request's body on the event loop, at a decent pace and up to a cap."""

import asyncio
from tempfile import SpooledTemporaryFile
from typing import IO

from aiohttp.http import HttpProcessingError
from aiohttp.web import BaseRequest, RequestPayloadError
from werkzeug.exceptions import HTTPException, RequestTimeout, ServiceUnavailable

from .connection import IDLE_S, Connection

BODY_GRACE_S, LEAST_BODY_BYTES_PER_S = 10.0, 2048
"""A body has the grace, and a further second for each so many bytes that arrive."""

_MOST_IN_MEMORY = 256 * 1024


async def receive_body(request: BaseRequest, connection: Connection, cap: int) -> IO[bytes] | HTTPException:
    """The body, or its start once that is over `cap`, or why it did not come."""
    content, loop = request.content, asyncio.get_running_loop()

    def note_end() -> None:
        if not content.is_eof():
            content.set_exception(ConnectionResetError())

    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body, due_at = SpooledTemporaryFile(_MOST_IN_MEMORY), loop.time() + BODY_GRACE_S  # noqa: SIM115 - the caller's
    connection.on_end = note_end
    try:
        if connection.has_ended:
            note_end()
        async with asyncio.timeout_at(due_at) as deadline:
            while body.tell() <= cap and (block := await content.readany()):
                body.write(block)
                due_at += len(block) / LEAST_BODY_BYTES_PER_S
                deadline.reschedule(min(due_at, loop.time() + IDLE_S))
        body.seek(0)
        return body
    except TimeoutError:
        trouble = RequestTimeout("The body came too slowly. Send it again.")
    except (ConnectionError, HttpProcessingError, RequestPayloadError):
        trouble = RequestTimeout("The body did not arrive whole. Send it again.")
    except OSError:
        trouble = ServiceUnavailable("There is no room for the body just now. Try again later.")
    finally:
        connection.on_end = None
    body.close()
    return trouble
