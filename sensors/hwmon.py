"""Current monitors under Linux: an INA219 or its kin, an INA3221, and a Jetson's built-in ones."""

import math
import re
from pathlib import Path
from typing import NamedTuple

from .sources import Gauge
from .system import matching, read_number, read_text

_INPUT_RAIL = re.compile(r"(VDD|POM_5V|5V)_IN|VIN")
_THOR_RAIL = "VDD_CPU_SOC_MSS"
_DDR_RAIL = "VDDQ_VDD2_1V8AO"  # an AGX Orin counts this one within VIN_SYS_5V0 too


class Rail(NamedTuple):
    """Its watts are the product of its files' numbers, times `scale`."""

    name: str
    files: tuple[Path, ...]
    scale: float

    def watts(self) -> float | None:
        numbers = [number for file in self.files if (number := read_number(file)) is not None]
        return abs(math.prod(numbers)) * self.scale if len(numbers) == len(self.files) else None


class Hwmon(Gauge):
    source, interval_s = "hwmon", 0.05

    def __init__(self, scope: str, rails: list[Rail]) -> None:
        self.scope, self._rails = scope, rails

    def watts(self) -> float | None:
        readings = [watts for rail in self._rails if (watts := rail.watts()) is not None]
        return sum(readings) if len(readings) == len(self._rails) else None


def find() -> Hwmon | None:
    """A board's input rail if it has one, since that contains the others. Otherwise all the rails."""
    chips = matching("class/hwmon/*") or matching("bus/i2c/drivers/ina3221/*/hwmon/hwmon*")
    rails = [rail for chip in chips for rail in _rails(chip)] or _older_jetson_rails()
    rails = [rail for rail in rails if rail.name not in ("NC", _DDR_RAIL) and rail.watts() is not None]
    inputs = [rail for rail in rails if _INPUT_RAIL.fullmatch(rail.name)]
    if not inputs and any(rail.name == _THOR_RAIL for rail in rails):  # its INA238 may have no label
        inputs = [rail._replace(name="VIN") for rail in rails if rail.name == "ina238 rail"]
    if inputs:
        return Hwmon(f"board input ({inputs[0].name})", inputs[:1])
    return Hwmon(" + ".join(rail.name for rail in rails), rails) if rails else None


def _rails(chip: Path) -> list[Rail]:
    name = read_text(chip / "name") or ""
    if re.fullmatch(r"ina2\d\d", name):
        labels = (read_text(chip / file) for file in ("label", "power1_label", "in1_label"))
        return [Rail(next(filter(None, labels), f"{name} rail"), (chip / "power1_input",), 1e-6)]  # uW
    if name != "ina3221":
        return []
    return [
        Rail(
            read_text(chip / f"in{n}_label") or f"ina3221 rail {n}",
            (chip / f"in{n}_input", chip / f"curr{n}_input"),  # mV and mA
            1e-6,
        )
        for n in (1, 2, 3)
    ]


def _older_jetson_rails() -> list[Rail]:
    return [
        Rail(
            read_text(label) or label.name, (label.with_name(f"in_power{label.name[-1]}_input"),), 1e-3
        )  # mW
        for label in matching("bus/i2c/drivers/ina3221x/*/iio*/rail_name_?")
    ]
