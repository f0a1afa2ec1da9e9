"""Reading bounded requests, and answering in JSON."""

from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

import msgspec
from flask import Response, request
from werkzeug.exceptions import HTTPException, LengthRequired, RequestEntityTooLarge

from ..protocol.errors import EdgewitError
from ..protocol.messages import MAX_MESSAGE_BYTES, Problem, decode

_Message = TypeVar("_Message")

BODY, BODY_WANTED, LATER = "edgewit.body", "edgewit.body_wanted", "edgewit.later"
"""The keys of the WSGI environment through which views and the gateway speak."""

_PAGE_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_PAGE_TYPES = {"js": "text/javascript", "css": "text/css", "svg": "image/svg+xml", "/": "text/html"}
"""Python takes these from Windows's registry, where `.js` may be plain text, which no browser would run."""


def bearer() -> str:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


def read_body(cap: int) -> bytes:
    """The request's body. A view that asks for a long one is called again, so it must ask first."""
    source = request.environ[BODY]
    if (request.content_length or 0) <= cap:
        if source is None:
            request.environ[BODY_WANTED] = cap
            raise LengthRequired  # which only the gateway sees
        if isinstance(source, HTTPException):
            raise source
        if len(body := source.read(cap + 1)) <= cap:
            return body
    raise RequestEntityTooLarge(f"The body is over this route's cap of {cap:,} bytes.")


def read_message(kind: type[_Message], cap: int = MAX_MESSAGE_BYTES) -> _Message:
    return decode(read_body(cap), kind)


def read_query(kind: type[_Message]) -> _Message:
    try:
        return msgspec.convert(request.args.to_dict(), kind, strict=False)
    except msgspec.ValidationError as error:
        raise EdgewitError(f"That is not a valid query: {error}") from None


def answer(message: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(message), status, mimetype="application/json")


def answer_later(future: Future[_Message], explain: Callable[[Exception], tuple[int, Problem]]) -> Response:
    """Answer with the future's result, or what `explain` makes of its failure. Waiting takes no thread."""

    def render(done: Future[_Message]) -> tuple[int, bytes]:
        try:
            return 200, msgspec.json.encode(done.result())
        except Exception as error:
            status, problem = explain(error)
            return status, msgspec.json.encode(problem)

    if future.done():
        return answer(future.result())
    request.environ[LATER] = future, render
    return Response()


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
