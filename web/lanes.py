"""Threads that the event loop hands work to."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

_Given = TypeVar("_Given")
_Result = TypeVar("_Result")


class Lane:
    def __init__(self, threads: int) -> None:
        self._pool = ThreadPoolExecutor(threads, "http")

    def run(self, work: Callable[[_Given], _Result], given: _Given) -> "asyncio.Future[_Result]":
        return asyncio.get_running_loop().run_in_executor(self._pool, work, given)

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)
