"""Finding the power sensor to use."""

from collections.abc import Callable

from . import battery, hwmon, macos, nvml, rapl, raspberry, termux
from .sources import Sensor

_FINDERS: dict[str, Callable[[], Sensor | None]] = {
    "hwmon": hwmon.find,
    "pmic": raspberry.find,
    "rapl": rapl.find,
    "macos": macos.find,
    "termux": termux.find,
    "battery": battery.find,
    "nvml": nvml.find,
}


def find_sensor(source: str = "auto") -> Sensor | None:
    """The named source's sensor, or else the best that is here.

    Batteries come last, since they are slow and say nothing on mains. A GPU is used only when it is
    named, since a device works on its CPU.
    """
    sources = [name for name in _FINDERS if name == source or (source == "auto" and name != "nvml")]
    return next((sensor for name in sources if (sensor := _FINDERS[name]())), None)
