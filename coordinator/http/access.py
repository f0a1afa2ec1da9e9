"""What every route starts with: the run, who is calling, and whether they may just now."""

import asyncio
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar

from flask import after_this_request, current_app, request

from ...storage.database import Database
from ...web.exchange import bearer
from .. import tokens
from ..fleet import Fleet
from .throttle import Throttle

_Result = TypeVar("_Result")


class Gate:
    """A token is limited by its id, and callers without a good one by their address."""

    def __init__(self, fleet: Fleet) -> None:
        self.fleet = fleet
        self._is_local = isinstance(fleet.reader.database, Database)
        self.downloads = set[BinaryIO]()
        self._strangers = Throttle(per_s=10, burst=100)
        self._by_role: dict[tokens.Role, Throttle] = {
            "device": Throttle(per_s=300, burst=600, at_once=8),
            "enrol": Throttle(per_s=1000, burst=1000, at_once=32),
            "operator": Throttle(per_s=100, burst=500, at_once=16),
        }

    async def read(self, work: Callable[..., _Result], *given: Any) -> _Result:
        """Read the store for the event loop. SQLite answers sooner than another thread could start to."""
        return work(*given) if self._is_local else await asyncio.to_thread(work, *given)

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
