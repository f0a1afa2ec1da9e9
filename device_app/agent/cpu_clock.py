"""How much CPU time the agent itself has used, apart from its worker."""

import threading
import time
from collections.abc import Callable
from typing import TypeVar

_Result = TypeVar("_Result")


class CpuClock:
    """In an app it counts only the agent's threads, so that the app's own work is not held against it."""

    def __init__(self, whole_process: bool) -> None:
        self.whole_process, self._lock = whole_process, threading.Lock()
        self._offset_s = -time.thread_time()

    def read_s(self) -> float:
        """Call it from the agent's thread."""
        return time.process_time() if self.whole_process else time.thread_time() + self._offset_s

    def count(self, work: Callable[[], _Result]) -> _Result:
        """Do work for the agent on another thread."""
        started = time.thread_time()
        try:
            return work()
        finally:
            with self._lock:
                self._offset_s += time.thread_time() - started
