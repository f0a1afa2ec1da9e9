"""The API as an OpenAPI 3.1 document, made from the types that the routes read and write.

python -m edgewit.device_app.api.openapi > docs/device-openapi.json
"""

from typing import Any

from ...web.openapi import Document, Route, as_json
from . import DEFAULT_PORT
from .messages import MAX_BODY_BYTES, MAX_TEXTS
from .routes import ROUTES
from .token import TOKEN_FILE

_ERRORS = {
    400: "The request is not valid, or names a label or a text that the device does not have.",
    401: "The token is missing or wrong.",
    403: "The request came from a web page, or by another host name.",
    408: "The body came too slowly, or was cut short. Send it again.",
    413: f"The body is over {MAX_BODY_BYTES:,} bytes, or has over {MAX_TEXTS:,} texts.",
    415: "The body's type is not application/json.",
    503: "The device cannot use its store, as when the disk is full.",
}
_ONLY_WITH_A_BODY = {408, 413, 415}


def document() -> dict[str, Any]:
    api = Document("Edgewit device", "1", _ERRORS)
    for method, path, handle, summary, asked, answer in ROUTES:
        body, query = (asked, None) if method == "POST" else (None, asked)
        errors = _ERRORS if body else _ERRORS.keys() - _ONLY_WITH_A_BODY
        api.add(Route(f"{method} {path}", summary, answer, body, query), handle.__name__, errors)
    return api.whole(
        {"token": f"It is in {TOKEN_FILE}, in the device's home."},
        servers=[{"url": "http://127.0.0.1:{port}", "variables": {"port": {"default": str(DEFAULT_PORT)}}}],
        security=[{"token": []}],
    )


def as_text() -> str:
    return as_json(document())


if __name__ == "__main__":
    print(as_text(), end="")
