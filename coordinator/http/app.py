"""The Flask application and its routes."""

import logging

from flask import Flask, Response, request
from werkzeug.exceptions import HTTPException

from ...protocol.errors import EdgewitError
from ...protocol.messages import Problem
from ...protocol.version import PROTOCOL, PROTOCOL_HEADER
from ...storage.database import StoreError
from ...web.exchange import answer, answer_http_error
from ..dashboard import dashboard
from ..fleet import Fleet
from ..reports.health import check_health
from .access import Gate
from .device_api import api
from .join_page import join_page
from .operator_api import operator_api
from .problems import explain
from .version import refusal

log = logging.getLogger(__name__)


def create_app(fleet: Fleet) -> Flask:
    app = Flask(__name__, static_folder=None)
    Gate(app, fleet)
    app.register_blueprint(api)
    app.register_blueprint(operator_api)
    app.register_blueprint(dashboard)
    app.register_blueprint(join_page)

    @app.before_request
    def refuse_other_versions() -> Response | None:
        is_devices = request.path.startswith("/v1/") and not request.path.startswith("/v1/operator/")
        header, is_browser = request.headers.get(PROTOCOL_HEADER), "Sec-Fetch-Site" in request.headers
        refused = is_devices and refusal(header, is_browser=is_browser)
        return answer(Problem(refused[1]), refused[0]) if refused else None

    @app.after_request
    def state_version(response: Response) -> Response:
        response.headers[PROTOCOL_HEADER] = str(PROTOCOL)
        return response

    @app.get("/healthz")
    def health() -> Response:
        check_health(fleet.store, fleet.reader)
        return answer({"ok": True})

    @app.errorhandler(EdgewitError)
    def answer_error(error: EdgewitError) -> Response:
        if isinstance(error, StoreError):
            log.error("%s", error)
        status, problem = explain(error)
        response = answer(problem, status)
        if status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    app.register_error_handler(HTTPException, answer_http_error)
    return app
