"""Questions about the whole fleet: who is ready, and how many devices are in each state.

They are asked on every tick and every view, so they are answered from arrays in memory.
"""

from typing import NamedTuple

import numpy as np

from ...federation.ledger import Arrivals, Attendance, Candidates, Members, key_of
from ...federation.run import Phase, Run
from ...storage.sql import Sql
from .mirror import Mirror, code_of

MEMBER_S = 7 * 86_400
"""A device that has been away for longer is no longer waited for."""

_CONTRIBUTOR_S = 90 * 86_400
"""One that has been away for longer no longer counts as absent."""

_STATES = (
    "",
    "away",
    "enrolled",
    "left",
    "no_examples",
    "preparing",
    "ready",
    "revoked",
    "simulated",
    "sitting_out",
    "training",
    "unable",
)
_CODE = {state: code for code, state in enumerate(_STATES)}

_SELECTED = (
    "name, CASE WHEN revoked = 1 AND state != 'left' THEN 'revoked' ELSE state END, bundle, "
    "coalesce(seen_at, enrolled_at), due_at, gone_at, training_until, "
    "news, accepted, refused, late, noisy_sums"
)


class _Columns(NamedTuple):
    name: np.ndarray = np.zeros(0, object)
    key: np.ndarray = np.zeros(0, np.uint64)
    state: np.ndarray = np.zeros(0, np.uint8)
    bundle: np.ndarray = np.zeros(0, np.int64)
    seen_at: np.ndarray = np.zeros(0)
    due_at: np.ndarray = np.zeros(0)
    gone_at: np.ndarray = np.zeros(0)
    training_until: np.ndarray = np.zeros(0)
    news: np.ndarray = np.zeros(0, bool)
    accepted: np.ndarray = np.zeros(0, np.int64)
    refused: np.ndarray = np.zeros(0, np.int64)
    late: np.ndarray = np.zeros(0, np.int64)
    noisy_sums: np.ndarray = np.zeros(0, np.int64)

    def in_state(self, *states: str) -> np.ndarray:
        return np.logical_or.reduce([self.state == _CODE[state] for state in states])

    def ready(self, run: Run, now: float) -> np.ndarray:
        in_time = (self.gone_at > now) & (self.due_at < now + run.settings.deadline_s)
        return in_time & self.in_state("ready") & (self.bundle == code_of(run.bundle))

    def shown_states(self, now: float) -> np.ndarray:
        """A device that has been heard from shows as training or away, whatever it last said."""
        shown, heard = self.state.copy(), ~self.in_state("", "left", "revoked", "enrolled", "simulated")
        shown[heard & (self.training_until > 0)] = _CODE["training"]
        shown[heard & (self.gone_at <= now) & (self.training_until <= now)] = _CODE["away"]
        return shown

    def of(self, ids: list[int]) -> "_Columns":
        return _Columns(*(column[ids] for column in self))

    def candidates(self, which: np.ndarray) -> Candidates:
        return Candidates(self.name[which].tolist(), self.key[which])


def _parse(name: str, state: str, bundle: str | None, *numbers: float) -> tuple:
    return name, key_of(name), _CODE[state], code_of(bundle), *numbers


class Outcomes(NamedTuple):
    """Updates that were accepted and refused, and deadlines that were missed."""

    accepted: int
    refused: int
    late: int


class Listing(NamedTuple):
    """Devices in the order of their ids. `missed` counts their refused updates and missed deadlines."""

    ids: np.ndarray
    names: list[str]
    missed: np.ndarray


class Roster:
    def __init__(self, database: Sql) -> None:
        self._database = database
        self._look = Mirror(database, "revision", _SELECTED, _Columns(), _parse).look

    def catch_up(self) -> None:
        """Read what has changed, so that a later question does not find a long phase's changes waiting."""
        with self._look():
            pass

    def count_ready(self, run: Run, now: float) -> int:
        """Devices that could train, and are due to check in before a deadline that starts now."""
        with self._look() as fleet:
            return _count(fleet.ready(run, now))

    def ready(self, run: Run, now: float, beside: Phase | None = None) -> Candidates:
        """Less any that have a task of `beside` in hand or have answered one."""
        with self._look() as fleet:
            ready = fleet.ready(run, now)
            if beside:
                asked = self._database.rows(
                    "SELECT device FROM tasks WHERE round = ? AND kind = ? "
                    "AND status IN ('pending', 'accepted', 'refused')",
                    beside.round,
                    beside.kind,
                )
                ready &= ~np.isin(np.arange(len(ready)), [row[0] for row in asked])
            return fleet.candidates(ready)

    def with_news(self, run: Run, now: float) -> Candidates:
        with self._look() as fleet:
            return fleet.candidates(fleet.ready(run, now) & fleet.news)

    def idle(self, run: Run, now: float, busy: list[int], most: int) -> list[str]:
        """Ready devices but for the `busy` ids: first those with news, and then from the last heard."""
        with self._look() as fleet:
            ready = fleet.ready(run, now)
            ready[busy] = False
            ids = np.flatnonzero(ready)
            if len(ids) > most:
                silence_s = now - fleet.seen_at[ids] - MEMBER_S * fleet.news[ids]
                ids = ids[np.argpartition(silence_s, most)[:most]]
            return fleet.name[ids].tolist()

    def shown_states(self, ids: list[int], now: float) -> list[str]:
        with self._look() as fleet:
            return [_STATES[code] for code in fleet.of(ids).shown_states(now)]

    def members(self, now: float) -> Members:
        with self._look() as fleet:
            recent, heard = fleet.seen_at > now - MEMBER_S, fleet.in_state("ready", "sitting_out")
            expected = heard | fleet.in_state("enrolled", "preparing")
            return Members(_count(recent & expected), _count(recent & heard))

    def last_heard(self, now: float, most: int) -> list[str]:
        """Up to `most` of the members that have offered to train, first those that are surest to be there."""
        with self._look() as fleet:
            ids = np.flatnonzero(fleet.in_state("ready", "sitting_out") & (fleet.seen_at > now - MEMBER_S))
            if len(ids) > most:
                ids = ids[np.argpartition(-fleet.gone_at[ids], most)[:most]]
            return fleet.name[ids[np.argsort(-fleet.gone_at[ids])]].tolist()

    def arrivals(self, run: Run, now: float) -> Arrivals:
        with self._look() as fleet:
            outdated = fleet.in_state("ready") & (fleet.bundle != code_of(run.bundle)) & (fleet.bundle != 0)
            preparing = (fleet.gone_at > now) & (fleet.in_state("preparing") | outdated)
            return Arrivals(_count(preparing), _count(fleet.in_state("enrolled")))

    def attendance(self, run: Run, now: float) -> Attendance:
        with self._look() as fleet:
            ready, out = fleet.ready(run, now), fleet.in_state("left", "revoked", "no_examples")
            known = (fleet.accepted > 0) & (fleet.seen_at > now - _CONTRIBUTOR_S) & ~out
            counted = known, known & ~ready, ready & ~known, ready & fleet.news, out & (fleet.accepted > 0)
            return Attendance(*map(_count, counted))

    def charges(self) -> dict[str, int]:
        """How many noisy sums each device has been asked into, if any."""
        with self._look() as fleet:
            charged = fleet.noisy_sums > 0
            return dict(zip(fleet.name[charged].tolist(), fleet.noisy_sums[charged].tolist(), strict=True))

    def count_by_state(self, now: float) -> dict[str, int]:
        with self._look() as fleet:
            counts = np.bincount(fleet.shown_states(now), minlength=len(_STATES)).tolist()
        return {state: count for state, count in zip(_STATES, counts, strict=True) if state and count}

    def outcomes(self) -> Outcomes:
        with self._look() as fleet:
            return Outcomes(int(fleet.accepted.sum()), int(fleet.refused.sum()), int(fleet.late.sum()))

    def untrained(self) -> list[str]:
        """From the newest, the names of devices that have offered to train and had no update accepted."""
        with self._look() as fleet:
            return fleet.name[fleet.in_state("ready") & (fleet.accepted == 0)][::-1].tolist()

    def listing(self, state: str, now: float) -> Listing:
        """The devices that are shown as in `state`, or with an empty one all of them."""
        with self._look() as fleet:
            ids = np.flatnonzero(fleet.shown_states(now) == _CODE.get(state, -1) if state else fleet.state)
            return Listing(ids, fleet.name[ids].tolist(), fleet.refused[ids] + fleet.late[ids])


def _count(which: np.ndarray) -> int:
    return int(np.count_nonzero(which))
