"""Taking devices' requests in groups, so that many share one transaction and one wait for the disk."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

_Request = TypeVar("_Request")

_MOST_IN_A_GROUP = 200


class Groups(Generic[_Request]):
    """Requests that come while a group is being taken make up the next. `take` must not raise.

    An event loop must not wait, so a helper thread takes its requests. Any other caller takes its own at
    once, unless a group is being taken.
    """

    def __init__(self, take: Callable[[list[_Request]], None]) -> None:
        self._take, self._waiting = take, deque[_Request]()
        self._changed = threading.Condition()
        self._is_taking = self._is_closed = False
        self._helper: threading.Thread | None = None

    def add(self, request: _Request) -> None:
        loop = _running_loop()
        with self._changed:
            if self._is_taking or self._waiting or loop:
                if loop and not self._is_taking and not self._waiting:
                    loop.call_soon(self._call_helper)  # by then the loop has added all that came together
                self._waiting.append(request)
                return
            self._is_taking = True
        self._take_and_pass_on([request])

    def close(self) -> None:
        """The helper ends as soon as it is out of work. Whoever still comes has their request taken."""
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def _take_and_pass_on(self, group: list[_Request]) -> None:
        try:
            self._take(group)
        finally:
            with self._changed:
                self._is_taking = False
                if self._waiting:
                    self._call_helper()

    def _call_helper(self) -> None:
        with self._changed:
            if self._helper is None:
                self._helper = threading.Thread(target=self._help, name="groups", daemon=True)
                self._helper.start()
            self._changed.notify()

    def _help(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: (self._waiting and not self._is_taking) or self._is_closed)
                if self._is_taking or not self._waiting:
                    self._helper = None
                    return
                self._is_taking = True
                group = [self._waiting.popleft() for _ in range(min(len(self._waiting), _MOST_IN_A_GROUP))]
            self._take_and_pass_on(group)


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
