"""From a sensor's readings to the energy that some work took, above idle."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from .sources import Counter, Gauge, Sensor

_QUIET_S = 3.0
_IDLE_S = 0.5
_IDLE_STALE_S = 300.0


@dataclass
class Window:
    """A stretch of time. `energy_j` is set when it ends, if it could be measured."""

    wall_s: float = 0.0
    energy_j: float | None = None
    _samples: list[tuple[float, float]] = field(default_factory=list)  # watts, and their weight
    _awaits_update: bool = False  # a gauge that lags has been read, and has not yet moved

    def mean_w(self) -> float | None:
        samples = list(self._samples)
        weight = sum(weight for _, weight in samples)
        return sum(watts * weight for watts, weight in samples) / weight if weight else None


class Meter:
    """Measures one window at a time. Work never waits for a gauge, which a thread reads meanwhile.

    Between windows the sensor is left alone, but for one look at idle power once that has gone stale.
    """

    def __init__(self, sensor: Sensor) -> None:
        self.sensor = sensor
        self.idle_w: float | None = None
        self._lags = isinstance(sensor, Gauge) and sensor.lags
        self._idle_at = self._counted_at = self._read_at = 0.0
        self._read_w: float | None = None
        self._working_w: float | None = None
        self._window: Window | None = None
        self._opened = 0
        self._counting = threading.Lock()
        self._busy, self._closed = threading.Event(), threading.Event()
        threading.Thread(target=self._follow, daemon=True).start()

    def close(self) -> None:
        self._closed.set()
        self._busy.set()

    def measure_idle(self, duration_s: float = _IDLE_S) -> None:
        """Learn the idle power. If work starts meanwhile, the earlier figure stands."""
        window, opened, until = Window(), self._opened, time.monotonic() + duration_s
        self._count(None, opened)
        while True:
            self._closed.wait(max(0.0, min(self.sensor.interval_s, until - time.monotonic())))
            self._sample(window, opened)
            if self._opened != opened or self._closed.is_set():
                return
            if time.monotonic() >= until:
                break
        self.idle_w, self._idle_at = window.mean_w(), time.monotonic()

    @contextmanager
    def window(self) -> Iterator[Window]:
        window = Window()
        self._opened += 1
        self._count(None, self._opened)
        self._window, started = window, time.perf_counter()
        self._busy.set()
        try:
            yield window
        finally:
            self._busy.clear()
            self._window = None
            self._count(window, self._opened)
            window.wall_s = time.perf_counter() - started
            added_w = self._added_w(window)
            window.energy_j = None if added_w is None else added_w * window.wall_s

    def _added_w(self, window: Window) -> float | None:
        """Power above idle, or None if the sensor did not notice the work."""
        watts = window.mean_w()
        if watts is None and not window._awaits_update:
            watts = (
                self._working_w
            )  # too short for a gauge, so it is charged at the last power seen under load
        if watts is None or self.idle_w is None or math.isclose(watts, self.idle_w):
            return None
        if self._lags and watts < self.idle_w:  # the idle figure still showed earlier work
            return None
        return max(0.0, watts - self.idle_w)

    def _follow(self) -> None:
        looked_after = 0
        while not self._closed.is_set():
            if self._busy.wait(_QUIET_S):
                opened, window = self._opened, self._window
                if window:
                    self._working_w = self._sample(window, opened, needs_update=self._lags)
                    self._closed.wait(self.sensor.interval_s)
            elif looked_after != self._opened:
                looked_after = self._opened
                if self.idle_w is None or time.monotonic() > self._idle_at + _IDLE_STALE_S:
                    self.measure_idle()

    def _sample(self, window: Window, opened: int, needs_update: bool = False) -> float | None:
        """Add a reading to a window. Returns a gauge's watts.

        With `needs_update`, readings count only from when the gauge is seen to move.
        """
        if isinstance(self.sensor, Counter):
            return self._count(window, opened)
        was_watched = time.monotonic() - self._read_at < _QUIET_S
        watts = self.sensor.watts()
        moved = was_watched and self._read_w not in (None, watts)
        self._read_w, self._read_at = watts, time.monotonic()
        if watts is None:
            return None
        if needs_update and not moved and not window._samples:
            window._awaits_update = True
            return None
        window._samples.append((watts, 1.0))
        return watts

    def _count(self, window: Window | None, opened: int) -> None:
        """Give `window` what a counter has counted since its last reading, unless a newer one has opened."""
        if isinstance(self.sensor, Counter):
            with self._counting:
                if opened == self._opened:
                    joules, now = self.sensor.take_j(), time.perf_counter()
                    span_s, self._counted_at = now - self._counted_at, now
                    if window and joules is not None and span_s > 0:
                        window._samples.append((joules / span_s, span_s))
