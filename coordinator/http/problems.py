"""The status and the words that each kind of error gets."""

from ...protocol.errors import EdgewitError
from ...protocol.messages import Problem
from ...storage.database import StoreError
from ..errors import Conflict, CutShort, NotFound, Unable, Unwell
from ..tokens import NotSignedIn, WrongRole

_STATUS = {
    NotSignedIn: 401,
    WrongRole: 403,
    NotFound: 404,
    CutShort: 408,
    Conflict: 409,
    Unwell: 503,
    Unable: 503,
}


def explain(error: Exception) -> tuple[int, Problem]:
    if isinstance(error, StoreError):  # its message says where the store is, which is the operator's business
        return 503, Problem("The coordinator cannot use its store just now. Try again later.")
    if isinstance(error, EdgewitError):
        return _STATUS.get(type(error), 400), Problem(str(error))
    return 500, Problem("The coordinator has failed. Its log says how.")
