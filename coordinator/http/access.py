"""What every route starts with: the run, who is calling, and whether they may just now."""

import threading
from collections.abc import Callable

from flask import Flask, Response, after_this_request, current_app, request
from werkzeug.exceptions import ServiceUnavailable

from ...web.exchange import bearer
from .. import tokens
from ..fleet import Fleet
from .throttle import Throttle

MAX_DOWNLOADS = 1000
"""Bundle files that one process may be sending at once. Each is an open file."""


class Gate:
    """A token is limited by its id, and callers without a good one by their address."""

    def __init__(self, app: Flask, fleet: Fleet) -> None:
        self.fleet = fleet
        self.strangers = Throttle(per_s=10, burst=100)
        self.by_role: dict[tokens.Role, Throttle] = {
            "device": Throttle(per_s=300, burst=600, at_once=8),
            "enrol": Throttle(per_s=1000, burst=1000, at_once=32),
            "operator": Throttle(per_s=100, burst=500, at_once=16),
        }
        self.downloads = threading.Semaphore(MAX_DOWNLOADS)
        app.extensions["gate"] = self


def _gate() -> Gate:
    return current_app.extensions["gate"]


def fleet() -> Fleet:
    return _gate().fleet


def caller(role: tokens.Role) -> tokens.Holder:
    gate = _gate()
    try:
        holder = tokens.authenticate(gate.fleet.reader, bearer(), role)
    except (tokens.NotSignedIn, tokens.WrongRole):
        gate.strangers.enter(request.remote_addr or "", gate.fleet.processes)
        raise
    throttle = gate.by_role[role]
    throttle.enter(holder.token_id, gate.fleet.processes)
    _once_sent(lambda: throttle.leave(holder.token_id))
    return holder


def take_download_turn() -> None:
    downloads = _gate().downloads
    if not downloads.acquire(blocking=False):
        raise ServiceUnavailable("Many devices are downloading the bundle. Try again soon.", retry_after=5)
    _once_sent(downloads.release)


def _once_sent(release: Callable[[], None]) -> None:
    """Call `release` when this request's answer has gone out, or failed to."""

    @after_this_request
    def on_close(response: Response) -> Response:
        response.direct_passthrough = False  # a file passed straight through is never told that it closed
        response.call_on_close(release)
        return response
