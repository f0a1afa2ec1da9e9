"""A Raspberry Pi's firmware, through `vcgencmd`: the Pi 5's power chip, and throttling on any model."""

import re
from shutil import which

from .sources import Gauge
from .system import run

_READING = re.compile(r"(\w+)_([AV]) (?:current|volt)\(\d+\)=(\d+(?:\.\d+)?)[AV]")
_HAPPENING_NOW = 0xF  # the higher bits say what has happened since boot


class Pmic(Gauge):
    source, scope, interval_s = "pmic", "board rails, without USB, HATs or NVMe", 0.25

    def watts(self) -> float | None:
        output = run(["vcgencmd", "pmic_read_adc"]) or ""
        values = {(rail, unit): float(value) for rail, unit, value in _READING.findall(output)}
        rails = [rail for rail, unit in values if unit == "A" and (rail, "V") in values]
        return sum(values[rail, "A"] * values[rail, "V"] for rail in rails) if rails else None


def find() -> Pmic | None:
    return Pmic() if which("vcgencmd") and Pmic().watts() is not None else None


def throttled() -> bool | None:
    """Whether it is under-powered, capped, throttled or at its soft temperature limit."""
    output = which("vcgencmd") and run(["vcgencmd", "get_throttled"])
    found = re.search(r"throttled=(0x[0-9a-fA-F]+)", output or "")
    return bool(int(found[1], 16) & _HAPPENING_NOW) if found else None
