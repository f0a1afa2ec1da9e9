"""Whether now is a good time to work: mains, battery, temperature and throttling."""

import sys
from typing import NamedTuple

from . import battery, macos, raspberry, termux
from .system import as_celsius, matching, read_number, read_text

_CPU_CHIPS = ("coretemp", "k10temp", "zenpower")
_STUCK_ZONES = ("PMIC-Die",)  # a Jetson's says 100 °C whatever its temperature


class Conditions(NamedTuple):
    """What the device does not report is None."""

    on_mains: bool | None = None
    battery_percent: float | None = None
    temperature_c: float | None = None
    throttled: bool | None = None
    battery_temperature_c: float | None = None
    battery_health: str | None = None


def read_conditions() -> Conditions:
    throttled = macos.throttled() if sys.platform == "darwin" else raspberry.throttled()
    if phone := termux.find():  # Android's thermal zones are mostly hidden, and some are not temperatures
        status = phone.status()
        degrees = status.temperature_c
        return Conditions(status.on_mains, status.percent, degrees, throttled, degrees, status.health)
    return _battery()._replace(temperature_c=_temperature_c(), throttled=throttled)


def _battery() -> Conditions:
    if sys.platform in ("darwin", "win32"):
        import psutil

        state = psutil.sensors_battery()
        return Conditions(state.power_plugged, state.percent) if state else Conditions()
    found = battery.find()
    if found is None:
        return Conditions()
    return Conditions(
        found.on_mains(),
        found.percent(),
        battery_temperature_c=found.temperature_c(),
        battery_health=found.health(),
    )


def _temperature_c() -> float | None:
    """The hottest thermal zone or processor."""
    zones = matching("class/thermal/thermal_zone*")
    files = [zone / "temp" for zone in zones if read_text(zone / "type") not in _STUCK_ZONES]
    files += [c / "temp1_input" for c in matching("class/hwmon/*") if read_text(c / "name") in _CPU_CHIPS]
    degrees = [as_celsius(read_number(file), 1000) for file in files]
    return max(filter(None, degrees), default=None)
