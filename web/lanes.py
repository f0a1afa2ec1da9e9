"""Threads that the event loop hands work to. An executor's futures would cost as much as a small view."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue
from typing import Any, TypeVar

_Given = TypeVar("_Given")
_Result = TypeVar("_Result")


class Mailbox:
    """Settles the loop's futures from other threads, and wakes the loop once for all that come together."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self._loop, self._posted = loop, deque[tuple[asyncio.Future, Any]]()
        self._is_called = False

    def post(self, future: asyncio.Future, outcome: object) -> None:
        self._posted.append((future, outcome))
        if not self._is_called:
            self._is_called = True
            with suppress(RuntimeError):  # the server has stopped, so no one is waiting
                self._loop.call_soon_threadsafe(self._settle)

    def _settle(self) -> None:
        self._is_called = False
        while self._posted:
            future, outcome = self._posted.popleft()
            if future.cancelled():
                continue
            if isinstance(outcome, Exception):
                future.set_exception(outcome)
            else:
                future.set_result(outcome)


class Lane:
    def __init__(self, mailbox: Mailbox, threads: int) -> None:
        self._mailbox = mailbox
        self._jobs: SimpleQueue[tuple[asyncio.Future, Callable, object] | None] = SimpleQueue()
        self._threads = [threading.Thread(target=self._work, name="view") for _ in range(threads)]
        for thread in self._threads:
            thread.start()

    def run(self, work: Callable[[_Given], _Result], given: _Given) -> "asyncio.Future[_Result]":
        future = asyncio.get_running_loop().create_future()
        self._jobs.put((future, work, given))
        return future

    def close(self) -> None:
        for _ in self._threads:
            self._jobs.put(None)
        for thread in self._threads:
            thread.join()

    def _work(self) -> None:
        for future, work, given in iter(self._jobs.get, None):
            try:
                self._mailbox.post(future, None if future.cancelled() else work(given))
            except Exception as error:
                self._mailbox.post(future, error)
