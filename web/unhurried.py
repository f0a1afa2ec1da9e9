"""Waiting for slow clients on the event loop, so that a Flask view has a thread only while it computes."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ..protocol.messages import MAX_MESSAGE_BYTES

BLOCK_BYTES = 64 * 1024


def unhurried(app: ASGIApp) -> ASGIApp:
    """`app` starts once a short body has come. A long one comes only if it asks, so a stranger's is free.

    A long answer goes out in blocks, or else each slow client would have a copy of it in its buffers.
    """

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        start, has_more = bytearray(), True
        if int(Headers(scope=scope).get("content-length", 0)) <= MAX_MESSAGE_BYTES:
            while has_more and len(start) <= MAX_MESSAGE_BYTES:
                message = await receive()
                if message["type"] == "http.disconnect":
                    return
                start += message["body"]
                has_more = message["more_body"]
        unread = [{"type": "http.request", "body": start, "more_body": has_more}]

        async def receive_again() -> Message:
            return unread.pop() if unread else await receive()

        async def send_in_blocks(message: Message) -> None:
            body = message.get("body", b"")
            if len(body) <= BLOCK_BYTES:
                return await send(message)
            for place in range(0, len(body), BLOCK_BYTES):
                await send({**message, "body": body[place : place + BLOCK_BYTES], "more_body": True})
            await send({**message, "body": b""})

        await app(scope, receive_again, send_in_blocks)

    return serve
