"""The coordinator's routes: the devices' on the event loop, and behind them Flask, for people."""

import ssl
from contextlib import AbstractContextManager
from functools import partial

from flask import Flask, Response
from starlette.routing import Match
from starlette.types import ASGIApp, Receive, Scope, Send
from werkzeug.exceptions import MethodNotAllowed

from ...protocol.messages import Problem
from ...protocol.version import PROTOCOL, PROTOCOL_HEADER
from ...web.exchange import answer
from ...web.server import listening
from ..dashboard import dashboard
from ..errors import NotFound
from ..fleet import Fleet
from ..reports.health import check_health
from ..tls import root_certificate
from . import calls, device_api
from .access import Gate
from .join_page import join_page
from .operator_api import operator_api
from .problems import explain, log_failure
from .version import refusal

_THREADS = 16


def listening_for(
    fleet: Fleet, host: str, port: int, tls: ssl.SSLContext | None
) -> AbstractContextManager[str]:
    app = create_app(fleet)
    devices_first = partial(_DevicesFirst, app.extensions["gate"])
    return listening(app, host, port, _THREADS, tls, devices_first, {PROTOCOL_HEADER: str(PROTOCOL)})


def create_app(fleet: Fleet) -> Flask:
    """The pages and the operator's routes."""
    app = Flask(__name__, static_folder=None)
    app.extensions["gate"] = Gate(fleet)
    app.register_blueprint(operator_api)
    app.register_blueprint(dashboard)
    app.register_blueprint(join_page)

    @app.get("/healthz")
    def health() -> Response:
        check_health(fleet.store, fleet.reader)
        return answer({"ok": True})

    @app.get("/root.crt")
    def root() -> Response:
        if not (certificate := root_certificate(fleet.store.folder)):
            raise NotFound(
                "This coordinator has no root certificate. `edgewit coordinator certificate` makes one."
            )
        return Response(certificate, mimetype="application/x-x509-ca-cert")

    @app.errorhandler(Exception)
    def answer_error(error: Exception) -> tuple[Response, int, dict[str, str]]:
        log_failure(error)
        problem, status, headers = explain(error)
        return answer(problem), status, headers

    return app


class _DevicesFirst:
    """It gives a device's route the `gate`, and the `header_values` by name, in the request's scope."""

    def __init__(self, gate: Gate, flask: ASGIApp) -> None:
        self._gate, self._flask = gate, flask

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._choose(scope)(scope, receive, send)

    def _choose(self, scope: Scope) -> ASGIApp:
        if not scope["path"].startswith("/v1/") or scope["path"].startswith("/v1/operator/"):
            return self._flask
        scope["header_values"] = dict(scope["headers"])
        if refused := refusal(scope["header_values"]):
            return calls.answer(Problem(refused[1]), refused[0])
        for route in device_api.ROUTES:
            match, found = route.matches(scope)
            if match is Match.FULL:
                scope.update(found, gate=self._gate)
                return route.app
            if match is Match.PARTIAL:
                return calls.answer(*explain(MethodNotAllowed(sorted(route.methods or ()))))
        return self._flask
