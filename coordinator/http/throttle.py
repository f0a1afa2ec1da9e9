"""Limits on how often, and how much at once, any one caller may ask."""

import threading
import time
from collections import OrderedDict

from werkzeug.exceptions import TooManyRequests

_MAX_CALLERS = 20_000
_LEAST_AT_ONCE = 2  # a held check-in, and the request that replaces it


class Throttle:
    """A token bucket for each caller, and optionally a cap on its requests under way."""

    def __init__(self, per_s: float, burst: int, at_once: int | None = None) -> None:
        self._per_s, self._burst, self._at_once = per_s, burst, at_once
        self._buckets = OrderedDict[str, tuple[float, float]]()  # what was left, and when
        self._under_way: dict[str, int] = {}
        self._lock = threading.Lock()

    def enter(self, caller: str, processes: int = 1) -> None:
        """Each of the `processes` that serve a run allows its share, so that together they keep the limit."""
        now = time.monotonic()
        with self._lock:
            left, then = self._buckets.pop(caller, (self._burst, now))
            left = min(self._burst, left + (now - then) * self._per_s)
            self._buckets[caller] = (left - processes if left >= processes else left), now
            if len(self._buckets) > _MAX_CALLERS:  # the longest silent is all but sure to be full again
                self._buckets.popitem(last=False)
            if left < processes:
                raise TooManyRequests(
                    f"That is over the limit of {self._per_s:g} requests a second.", retry_after=1
                )
            if self._at_once is not None:
                under_way = self._under_way.get(caller, 0)
                if under_way >= max(self._at_once // processes, _LEAST_AT_ONCE):
                    raise TooManyRequests(
                        f"That is over the limit of {self._at_once} requests at once.", retry_after=1
                    )
                self._under_way[caller] = under_way + 1

    def leave(self, caller: str) -> None:
        with self._lock:
            under_way = self._under_way.pop(caller, 0)
            if under_way > 1:
                self._under_way[caller] = under_way - 1
