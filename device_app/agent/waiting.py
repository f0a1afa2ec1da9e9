"""Waiting that can be called off. Each wait calls `poll` now and then, which raises to end it."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

POLL_S, RESTING_POLL_S = 0.25, 1.0
_Result = TypeVar("_Result")


class Interrupted(Exception):
    """Something on the device changed while the agent was waiting."""


def rest(wait_s: float, stop: threading.Event, poll: Callable[[], None], poll_s: float) -> None:
    until = time.monotonic() + wait_s
    while (left_s := until - time.monotonic()) > 0:
        stop.wait(min(left_s, poll_s))
        poll()


def wait_for(work: Callable[[], _Result], poll: Callable[[], None], poll_s: float = POLL_S) -> _Result:
    """Run something that blocks, and leave it to finish alone if `poll` raises meanwhile."""
    future: Future[_Result] = Future()

    def attempt() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    while not wait([future], poll_s).done:
        poll()
    return future.result()
