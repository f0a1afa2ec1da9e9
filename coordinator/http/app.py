"""The Flask application: its routes, and the status that each kind of error gets."""

import logging

from flask import Flask, Response
from werkzeug.exceptions import HTTPException

from ...protocol.errors import EdgewitError
from ...protocol.messages import Problem
from ...storage.database import StoreError
from ...web.exchange import answer, answer_http_error
from ..dashboard import dashboard
from ..errors import Conflict, CutShort, NotFound, Unable
from ..fleet import Fleet
from ..tokens import NotSignedIn, WrongRole
from .access import Gate
from .device_api import api
from .join_page import join_page
from .operator_api import operator_api

log = logging.getLogger(__name__)

# The first release's agent tries again after a 408 or a 503, and ends on the others.
_STATUS = {
    NotSignedIn: 401,
    WrongRole: 403,
    NotFound: 404,
    CutShort: 408,
    Conflict: 409,
    StoreError: 503,
    Unable: 503,
}


def create_app(fleet: Fleet) -> Flask:
    app = Flask(__name__, static_folder=None)
    Gate(app, fleet)
    app.register_blueprint(api)
    app.register_blueprint(operator_api)
    app.register_blueprint(dashboard)
    app.register_blueprint(join_page)

    @app.get("/healthz")
    def health() -> Response:
        fleet.store.run()
        return answer({"ok": True})

    @app.errorhandler(EdgewitError)
    def explain(error: EdgewitError) -> Response:
        status = _STATUS.get(type(error), 400)
        if isinstance(error, StoreError):  # its message holds a path, which is the operator's business
            log.error("%s", error)
            return answer(Problem("The coordinator cannot use its store just now. Try again later."), status)
        response = answer(Problem(str(error)), status)
        if status == 401:
            response.headers["WWW-Authenticate"] = "Bearer"
        return response

    app.register_error_handler(HTTPException, answer_http_error)
    return app
