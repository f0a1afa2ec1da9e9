"""Serving a device's API on loopback."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from flask import Flask, Response, request
from werkzeug.exceptions import NotFound

from ...web.exchange import answer, answer_http_error
from ...web.loopback import HOST, loopback_app, require_token
from ...web.server import listening
from ..device import Device
from . import Serving, openapi
from .routes import add_routes
from .token import TOKEN_FILE, kept_token

_DESCRIPTION = "/openapi.json"


@contextmanager
def serving_api(device: Device, home: Path, port: int) -> Iterator[Serving]:
    token = kept_token(home)
    device.predict("Load the encoder before an app has to wait for it.")
    with listening(create_app(device, token), HOST, port, threads=4) as url:
        yield Serving(url, token)


def create_app(device: Device, token: str) -> Flask:
    app = loopback_app(__name__, "edgewit device serve", static_folder=None)
    add_routes(app, device)

    @app.before_request
    def admit() -> None:
        if request.path != _DESCRIPTION:
            require_token(
                token, f"Send `Authorization: Bearer TOKEN`, with the token in the home's {TOKEN_FILE}."
            )

    @app.get(_DESCRIPTION)
    def description() -> Response:
        return answer(openapi.document() | {"servers": [{"url": request.host_url.rstrip("/")}]})

    @app.errorhandler(NotFound)
    def no_such_route(_: NotFound) -> Response:
        return answer_http_error(NotFound(f"There is no such route. {_DESCRIPTION} lists them."))

    return app
