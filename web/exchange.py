"""Reading bounded requests, and answering in JSON."""

from typing import TypeVar

import msgspec
from flask import Response, request
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from ..protocol.errors import EdgewitError
from ..protocol.messages import MAX_MESSAGE_BYTES, Problem, decode

_Message = TypeVar("_Message")

_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_PAGE_TYPES = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml", "/": "text/html"}
"""Python takes these from Windows's registry, where `.js` may be plain text, which no browser would run."""


def bearer(authorization: str | None) -> str:
    scheme, _, token = (authorization or "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def check_length(length: int, cap: int) -> None:
    if length > cap:
        raise RequestEntityTooLarge(f"The body is over this route's cap of {cap:,} bytes.")


def read_message(kind: type[_Message], cap: int = MAX_MESSAGE_BYTES) -> _Message:
    check_length(request.content_length or 0, cap)
    body = request.input_stream.read(cap + 1)
    check_length(len(body), cap)
    return decode(body, kind)


def read_query(kind: type[_Message]) -> _Message:
    try:
        return msgspec.convert(request.args.to_dict(), kind, strict=False)
    except msgspec.ValidationError as error:
        raise EdgewitError(f"That is not a valid query: {error}") from None


def answer(message: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(message), status, mimetype="application/json")


def answer_http_error(error: HTTPException) -> Response:
    response = answer(Problem(error.description or error.name), error.code or 500)
    response.headers.extend([header for header in error.get_headers() if header[0] != "Content-Type"])
    return response


def guard_page(response: Response) -> Response:
    """Keep a browser from loading anything from elsewhere, framing the page, or caching what it shows."""
    response.headers.update(_PAGE_HEADERS)
    kind = _PAGE_TYPES.get(request.path.rpartition(".")[2])
    if kind and response.status_code == 200:
        response.mimetype = kind
    return response
