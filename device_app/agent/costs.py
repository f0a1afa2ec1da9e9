"""What each round costs a device: time, bytes, memory and energy."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal

from ...protocol.messages import Cost
from ..client import Client
from ..limits import Limits, spent_today
from ..power import Power, Usage
from ..store import Store
from ..store.facts import Consent
from .cpu_clock import CpuClock
from .worker_process import Trained, peak_rss_mb

_LEAST_CHARGE_S = 0.05
"""Less is left until later, so that an idle agent does not write for each check-in."""


class Costs:
    """Adds up what is spent, until `settle` turns it into one round's cost. It charges the day too."""

    def __init__(self, store: Store, client: Client, clock: CpuClock) -> None:
        self._store, self._client, self._clock = store, client, clock
        self._charged_s = 0.0
        self._spent_s = {"encode": 0.0, "train": 0.0}
        self._worker_mb = self._worker_cpu_s = 0.0
        self._cpu_s = time.process_time()
        self._power: Power | None = None
        self._energy_j: float | None = None

    def close(self) -> None:
        if self._power:
            self._power.close()

    def charge(self, workers_s: float = 0.0, least_s: float = _LEAST_CHARGE_S) -> None:
        """Charge the day with all that the agent has done outside `spending`. No sensor measures that."""
        now_s = self._clock.read_s()
        cpu_s = now_s - self._charged_s + workers_s
        if cpu_s >= least_s:
            watts = self._store.fact(Limits).watts
            self._charge_day(Usage(cpu_s=cpu_s, energy_j=watts and watts * cpu_s), watts is not None)
            self._charged_s = now_s

    def note_worker(self, trained: Trained) -> None:
        self._worker_mb = max(self._worker_mb, trained.peak_rss_mb)
        self._worker_cpu_s += trained.cpu_s

    def settle(self) -> Cost:
        """Peak memory follows the number of examples, so it is not told where that has noise on it."""
        client, cpu_s = self._client, time.process_time()
        is_private = self._store.fact(Consent).text_privacy
        cost = Cost(
            encode_s=round(self._spent_s["encode"], 4),
            train_s=round(self._spent_s["train"], 4),
            transfer_s=round(client.transfer_s, 4),
            cpu_s=round(cpu_s - self._cpu_s + self._worker_cpu_s, 4),
            bytes_up=client.bytes_up,
            bytes_down=client.bytes_down,
            peak_rss_mb=None if is_private else round(peak_rss_mb() + self._worker_mb, 1),
            energy=self._power.describe(self._energy_j) if self._power else None,
        )
        client.bytes_up, client.bytes_down, client.transfer_s = 0, 0, 0.0
        self._spent_s, self._cpu_s = dict.fromkeys(self._spent_s, 0.0), cpu_s
        self._worker_mb = self._worker_cpu_s = self._energy_j = 0.0
        return cost

    @contextmanager
    def spending(self, work: Literal["encode", "train"], limits: Limits) -> Iterator[Usage]:
        power, usage = self._power_for(limits), Usage()
        started_s = self._clock.read_s()
        try:
            with power.measuring() as usage:
                yield usage
        finally:
            self._spent_s[work] += usage.wall_s
            if usage.energy_j is None or self._energy_j is None:
                self._energy_j = None  # a part of a round's energy must not pass for the whole
            else:
                self._energy_j += usage.energy_j
            self._charge_day(usage, power.estimated)
            self._charged_s += self._clock.read_s() - started_s

    def _power_for(self, limits: Limits) -> Power:
        if self._power is None or not self._power.follows(limits):
            self.close()
            self._power, self._energy_j = Power(limits), 0.0
            if self._power.meter:
                self._power.meter.measure_idle()
        return self._power

    def _charge_day(self, usage: Usage, estimated: bool) -> None:
        with self._store.transaction(durable=False):
            spent = spent_today(self._store)
            self._store.save(
                spent,
                cpu_s=spent.cpu_s + usage.cpu_s,
                energy_j=spent.energy_j if usage.energy_j is None else (spent.energy_j or 0) + usage.energy_j,
                estimated=spent.estimated or estimated,
            )
