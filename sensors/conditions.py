"""Whether now is a good time to work: mains, battery, temperature and throttling."""

import sys
from typing import NamedTuple

from . import battery, macos, raspberry, termux
from .system import matching, read_number, read_text

_CPU_CHIPS = ("coretemp", "k10temp", "zenpower")


class Conditions(NamedTuple):
    """What the device does not report is None."""

    on_mains: bool | None = None
    battery_percent: float | None = None
    temperature_c: float | None = None
    throttled: bool | None = None


def read_conditions() -> Conditions:
    throttled = macos.throttled() if sys.platform == "darwin" else raspberry.throttled()
    if phone := termux.find():  # Android's thermal zones are mostly hidden, and some are not temperatures
        status = phone.status()
        return Conditions(status.on_mains, status.percent, status.temperature_c, throttled)
    return Conditions(*_supply(), _temperature_c(), throttled)


def _supply() -> tuple[bool | None, float | None]:
    if sys.platform in ("darwin", "win32"):
        import psutil

        state = psutil.sensors_battery()
        return (state.power_plugged, state.percent) if state else (None, None)
    found = battery.find()
    return (found.on_mains(), found.percent()) if found else (None, None)


def _temperature_c() -> float | None:
    """The hottest thermal zone or processor. Sensors that are not wired up give absurd values."""
    files = matching("class/thermal/thermal_zone*/temp")
    files += [c / "temp1_input" for c in matching("class/hwmon/*") if read_text(c / "name") in _CPU_CHIPS]
    degrees = [number / 1e3 for file in files if (number := read_number(file))]
    return max((degree for degree in degrees if -40 < degree < 125), default=None)
