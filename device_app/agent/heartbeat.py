"""Telling the coordinator, during a long task, that the device is at work and has not gone."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from ...protocol.errors import EdgewitError
from ...protocol.messages import HEARTBEAT_S, Heartbeat, Receipt
from ..client import Client, Refused

_PARTING_S = 1.0


@contextmanager
def heartbeat(client: Client, task: str) -> Iterator[None]:
    over = threading.Event()

    def beat() -> None:
        while not over.wait(HEARTBEAT_S):
            try:
                client.post("heartbeat", Heartbeat(task), Receipt)
            except Refused:  # a coordinator of the first release has no such route
                return
            except (EdgewitError, OSError):  # the upload will meet the same trouble, and report it
                continue

    thread = threading.Thread(target=beat, name="heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join(_PARTING_S)
