"""Taking devices' requests in groups, so that many share one transaction and one wait for the disk."""

import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Generic, TypeVar

_Request = TypeVar("_Request")

_MOST_IN_A_GROUP = 200
_SPELL_S, _MANY_IN_A_SPELL, _GATHERING_S = 0.1, 50, 0.004
"""While so many come, each group waits a moment for more."""


class Groups(Generic[_Request]):
    """Whoever comes while no group is being taken takes their own at once. Those who come meanwhile leave
    theirs for the next group, and go. `take` must not raise."""

    def __init__(self, take: Callable[[list[_Request]], None]) -> None:
        self._take, self._waiting = take, deque[_Request]()
        self._changed = threading.Condition()
        self._is_taking = self._is_closed = False
        self._spell, self._count, self._is_busy = 0, 0, False
        self._helper: threading.Thread | None = None

    def add(self, request: _Request) -> None:
        with self._changed:
            self._count_one()
            if self._is_taking or self._waiting or self._is_busy:
                self._waiting.append(request)
                if len(self._waiting) == 1 and not self._is_taking:
                    self._call_helper()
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

    def _count_one(self) -> None:
        spell = int(time.monotonic() / _SPELL_S)
        if spell != self._spell:
            self._is_busy = spell == self._spell + 1 and self._count >= _MANY_IN_A_SPELL
            self._spell, self._count = spell, 0
        self._count += 1

    def _call_helper(self) -> None:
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
                if self._is_busy and len(self._waiting) < _MOST_IN_A_GROUP:
                    self._changed.wait(_GATHERING_S)
                group = [self._waiting.popleft() for _ in range(min(len(self._waiting), _MOST_IN_A_GROUP))]
            self._take_and_pass_on(group)
