"""The two kinds of power sensor. Each names its `source` and its `scope`, the part that it measures."""

from abc import ABC, abstractmethod


class Gauge(ABC):
    """Says how much power is being drawn now. A reading may be slow, and they are `interval_s` apart.

    One that `lags` repeats its last reading until it next updates, which for a battery can take a minute.
    """

    source: str
    scope: str
    interval_s = 0.1
    lags = False

    @abstractmethod
    def watts(self) -> float | None: ...


class Counter(ABC):
    """Counts energy. A reading is quick, and they are `interval_s` apart so that no wrap is missed."""

    source: str
    scope: str
    interval_s = 5.0

    @abstractmethod
    def take_j(self) -> float | None:
        """The joules since the previous call, or None if that cannot be known."""


Sensor = Gauge | Counter
