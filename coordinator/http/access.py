"""What every route starts with: the run, who is calling, and whether they may just now."""

import threading

from flask import after_this_request, current_app, request

from ...storage.database import Database
from ...web.exchange import bearer
from .. import tokens
from ..fleet import Fleet
from .throttle import Throttle

MAX_DOWNLOADS = 1000
"""Bundle files that one process may be sending at once. Each is an open file."""


class Gate:
    """A token is limited by its id, and callers without a good one by their address."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self.is_quick = isinstance(fleet.reader.database, Database)
        """Whether `enter` never waits. A read of SQLite takes less time than a change of thread."""
        self.downloads = threading.Semaphore(MAX_DOWNLOADS)
        self._strangers = Throttle(per_s=10, burst=100)
        self._by_role: dict[tokens.Role, Throttle] = {
            "device": Throttle(per_s=300, burst=600, at_once=8),
            "enrol": Throttle(per_s=1000, burst=1000, at_once=32),
            "operator": Throttle(per_s=100, burst=500, at_once=16),
        }

    def enter(self, role: tokens.Role, token: str, address: str) -> tokens.Holder:
        """The request counts as under way until `leave`."""
        try:
            holder = tokens.authenticate(self.fleet.reader, token, role)
        except (tokens.NotSignedIn, tokens.WrongRole):
            self._strangers.enter(address, self.fleet.processes)
            raise
        self._by_role[role].enter(holder.token_id, self.fleet.processes)
        return holder

    def leave(self, role: tokens.Role, holder: tokens.Holder) -> None:
        self._by_role[role].leave(holder.token_id)


def fleet() -> Fleet:
    """The run that a Flask view serves."""
    return current_app.extensions["gate"].fleet


def admit_operator() -> None:
    gate: Gate = current_app.extensions["gate"]
    holder = gate.enter("operator", bearer(request.headers.get("Authorization")), request.remote_addr or "")
    after_this_request(lambda response: gate.leave("operator", holder) or response)
