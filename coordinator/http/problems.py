"""The status and the words that each kind of error gets."""

import logging

from werkzeug.exceptions import HTTPException

from ...protocol.errors import EdgewitError
from ...protocol.messages import Problem, TokenProblem
from ...storage.database import StoreError
from ..errors import NO_STORE, Conflict, CutShort, NotFound, Unwell
from ..tokens import Lapsed, NotSignedIn, WrongRole

log = logging.getLogger(__name__)

_STATUS = {
    WrongRole: 403,
    NotFound: 404,
    CutShort: 408,
    Conflict: 409,
    Unwell: 503,
}


def explain(error: Exception) -> tuple[Problem, int, dict[str, str]]:
    """The answer's body, status and headers."""
    if isinstance(error, HTTPException):
        headers = {name: value for name, value in error.get_headers() if name != "Content-Type"}
        return Problem(error.description or error.name), error.code or 500, headers
    if isinstance(error, StoreError):
        return Problem(NO_STORE), 503, {}
    if isinstance(error, NotSignedIn):
        return TokenProblem(str(error), lapsed=isinstance(error, Lapsed)), 401, {"WWW-Authenticate": "Bearer"}
    if isinstance(error, EdgewitError):
        return Problem(str(error)), _STATUS.get(type(error), 400), {}
    return Problem("The coordinator has failed. Its log says how."), 500, {}


def log_failure(error: Exception) -> None:
    """The refusal of a request is no failure."""
    if isinstance(error, StoreError):
        log.error("%s", error)
    elif not isinstance(error, EdgewitError | HTTPException):
        log.error("%s", error, exc_info=error)
