"""Apps for this machine alone. Loopback is not private: web pages and other users reach it too."""

import secrets
from contextlib import suppress
from urllib.parse import urlsplit

from flask import Flask, request
from werkzeug.datastructures import WWWAuthenticate
from werkzeug.exceptions import Forbidden, HTTPException, Unauthorized

from ..protocol.addresses import is_loopback
from ..protocol.errors import EdgewitError
from ..protocol.messages import Problem
from .exchange import answer, answer_http_error, bearer, guard_page

HOST = "127.0.0.1"


def loopback_app(name: str, command: str, static_folder: str | None) -> Flask:
    """An app that refuses other sites, and answers errors in JSON. `command` is the one that serves it."""
    app = Flask(name, static_folder=static_folder)
    app.before_request(lambda: _refuse_other_sites(command))
    app.after_request(guard_page)
    app.register_error_handler(HTTPException, answer_http_error)
    app.register_error_handler(EdgewitError, lambda error: answer(Problem(str(error)), 400))
    return app


def require_token(token: str, advice: str) -> None:
    if not secrets.compare_digest(bearer(request.headers.get("Authorization")).encode(), token.encode()):
        raise Unauthorized(advice, www_authenticate=WWWAuthenticate("bearer"))


def _refuse_other_sites(command: str) -> None:
    named, host = request.headers.get("Host", ""), ""
    with suppress(ValueError):
        host = urlsplit(f"//{named}").hostname or ""
    if not is_loopback(host):  # a site can point its own name at 127.0.0.1
        raise Forbidden(f"This answers only at the address that `{command}` printed.")
    origin, site = request.headers.get("Origin"), request.headers.get("Sec-Fetch-Site")
    if origin not in (None, f"http://{named}") or site not in (None, "none", "same-origin"):
        raise Forbidden(
            f"Other web pages may not use this. Go straight to the address that `{command}` printed."
        )
