"""What a piece of work takes: wall time, CPU time, and energy from the source that the owner chose."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from ..protocol.messages import Energy, as_line
from ..sensors.command import Command
from ..sensors.discovery import find_sensor
from ..sensors.meter import Meter, Window
from .limits import Limits

_MOST_J = 1e12  # the wire's limit, which only a broken sensor reaches


@dataclass
class Usage:
    """Filled in when the work ends. The work itself adds any other process's time to `cpu_s`."""

    wall_s: float = 0.0
    cpu_s: float = 0.0
    energy_j: float | None = None


class Power:
    """`source` and `scope` are None where there is neither a sensor nor stated watts."""

    def __init__(self, limits: Limits) -> None:
        self._choice, self._watts = _choice(limits), limits.watts
        self.estimated = limits.watts is not None
        self.meter: Meter | None = None
        self.source: str | None = None
        self.scope: str | None = None
        if limits.watts is not None:
            self.source, self.scope = "estimate", f"a stated {limits.watts:g} W for each busy core"
        elif sensor := Command(limits.power_command) if limits.power_command else find_sensor(limits.sensor):
            self.meter = Meter(sensor)
            self.source, self.scope = sensor.source, as_line(sensor.scope, 64)

    def close(self) -> None:
        if self.meter:
            self.meter.close()

    def follows(self, limits: Limits) -> bool:
        return self._choice == _choice(limits)

    def describe(self, energy_j: float | None) -> Energy | None:
        if energy_j is None or energy_j > _MOST_J or not (self.source and self.scope):
            return None
        return Energy(float(f"{energy_j:.4g}"), self.source, self.scope, self.estimated)

    @contextmanager
    def measuring(self) -> Iterator[Usage]:
        usage, window = Usage(), Window()
        started, cpu_s = time.perf_counter(), time.process_time()
        try:
            with self.meter.window() if self.meter else nullcontext(window) as window:
                yield usage
        finally:
            usage.wall_s = time.perf_counter() - started
            usage.cpu_s += time.process_time() - cpu_s
            usage.energy_j = window.energy_j if self._watts is None else self._watts * usage.cpu_s


def _choice(limits: Limits) -> object:
    return limits.sensor, limits.watts, limits.power_command
