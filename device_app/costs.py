"""What each round costs a device: time, bytes and memory."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Literal

import psutil

from ..protocol.messages import Cost
from .client import Client
from .training import peak_rss_mb


def cpu_seconds() -> float:
    """CPU time of this process and its children, running or ended."""
    process = psutil.Process()
    times = process.cpu_times()
    total = times.user + times.system + times.children_user + times.children_system
    for child in process.children():
        with suppress(psutil.Error):
            total += sum(child.cpu_times()[:2])
    return total


class Costs:
    """Adds up what is spent, until `settle` turns it into one round's cost."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._spent_s = {"encode": 0.0, "train": 0.0}
        self._worker_mb = 0.0
        self._cpu_s = cpu_seconds()

    def note_worker(self, peak_rss_mb: float) -> None:
        self._worker_mb = peak_rss_mb

    def settle(self) -> Cost:
        client, cpu_s = self._client, cpu_seconds()
        cost = Cost(
            encode_s=round(self._spent_s["encode"], 4),
            train_s=round(self._spent_s["train"], 4),
            transfer_s=round(client.transfer_s, 4),
            cpu_s=round(max(0.0, cpu_s - self._cpu_s), 3),
            bytes_up=client.bytes_up,
            bytes_down=client.bytes_down,
            peak_rss_mb=round(peak_rss_mb() + self._worker_mb, 1),
        )
        client.bytes_up, client.bytes_down, client.transfer_s = 0, 0, 0.0
        self._spent_s, self._cpu_s = dict.fromkeys(self._spent_s, 0.0), cpu_s
        return cost

    @contextmanager
    def spending(self, work: Literal["encode", "train"]) -> Iterator[None]:
        started = time.perf_counter()
        try:
            yield
        finally:
            self._spent_s[work] += time.perf_counter() - started
