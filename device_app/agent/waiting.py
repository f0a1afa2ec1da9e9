"""Waiting that can be called off. Each wait calls `poll` now and then, which raises to end it."""

import threading
import time
from collections.abc import Callable
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

POLL_S, RESTING_POLL_S = 0.25, 1.0
_Result = TypeVar("_Result")


class Interrupted(Exception):
    """Something on the device changed while the agent was waiting."""


def rest(wait_s: float, stop: threading.Event, poll: Callable[[], None], poll_s: float) -> None:
    until = time.monotonic() + wait_s
    while (left_s := until - time.monotonic()) > 0:
        stop.wait(min(left_s, poll_s))
        poll()


_Works = SimpleQueue[Callable[[], Any] | None]
_Outcomes = SimpleQueue[tuple[Any, Exception | None]]


class Waiter:
    """Runs things that block on a thread of its own, which it keeps until it is closed."""

    def __init__(self) -> None:
        self._queues: tuple[_Works, _Outcomes] | None = None

    def wait_for(
        self, work: Callable[[], _Result], poll: Callable[[], None], poll_s: float = POLL_S
    ) -> _Result:
        """If `poll` raises meanwhile, the work is left to finish alone, and the next gets a new thread."""
        if self._queues is None:
            self._queues = SimpleQueue(), SimpleQueue()
            threading.Thread(target=_do_each, args=self._queues, name="waiter", daemon=True).start()
        works, outcomes = self._queues
        try:
            works.put(work)
            while (outcome := _next_of(outcomes, poll_s)) is None:
                poll()
        except BaseException:
            self.close()
            raise
        result, error = outcome
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        queues, self._queues = self._queues, None
        if queues:
            queues[0].put(None)


def _do_each(works: _Works, outcomes: _Outcomes) -> None:
    while work := works.get():
        try:
            outcomes.put((work(), None))
        except Exception as error:
            outcomes.put((None, error))


def _next_of(outcomes: _Outcomes, wait_s: float) -> tuple[Any, Exception | None] | None:
    try:
        return outcomes.get(timeout=wait_s)
    except Empty:
        return None
