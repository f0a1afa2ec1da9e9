"""Telling the coordinator, during a long task, that the device is at work and has not gone."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from ...protocol.errors import EdgewitError
from ...protocol.messages import HEARTBEAT_S, Heartbeat, Receipt
from ..client import Client

_PARTING_S = 1.0


class Heartbeats:
    """Tasks that follow each other quickly share one thread, which ends when it wakes to find none."""

    def __init__(self, client: Client) -> None:
        self._client, self._closed = client, threading.Event()
        self._lock, self._sending = threading.Lock(), threading.Lock()
        self._task: str | None = None
        self._due_at, self._has_thread = 0.0, False

    def close(self) -> None:
        self._closed.set()

    @contextmanager
    def during(self, task: str) -> Iterator[None]:
        with self._lock:
            self._task, self._due_at = task, time.monotonic() + HEARTBEAT_S
            if not self._has_thread:
                threading.Thread(target=self._beat, name="heartbeat", daemon=True).start()
                self._has_thread = True
        try:
            yield
        finally:
            self._task = None
            if self._sending.acquire(timeout=_PARTING_S):  # one that followed the upload would mislead
                self._sending.release()

    def _beat(self) -> None:
        while not self._closed.wait(self._due_at - time.monotonic()):
            with self._sending:
                with self._lock:
                    task, now = self._task, time.monotonic()
                    if task is None:
                        self._has_thread = False
                        return
                    if now < self._due_at:  # a later task has taken the place of the one it waited for
                        continue
                    self._due_at = now + HEARTBEAT_S
                with suppress(EdgewitError, OSError):  # the upload will meet the same trouble, and report it
                    self._client.post("heartbeat", Heartbeat(task), Receipt)
