"""An Android phone's battery, through Termux:API's `termux-battery-status`."""

import json
from shutil import which
from typing import NamedTuple

from .battery import as_health
from .sources import Gauge
from .system import as_celsius, as_number, run

_COMMAND = "termux-battery-status"
_LEAST_UA = 10_000
"""No phone that is awake draws under 10 mA, so a smaller number is from one that reports mA."""


class Status(NamedTuple):
    on_mains: bool | None
    percent: float | None
    temperature_c: float | None
    health: str | None
    watts: float | None


class Termux(Gauge):
    source, scope, interval_s, lags = "termux", "whole device", 1.0, True

    def watts(self) -> float | None:
        return self.status().watts

    def status(self) -> Status:
        try:
            fields = dict(json.loads(run([_COMMAND]) or ""))
        except (ValueError, TypeError):
            fields = {}
        on_mains = _on_mains(fields.get("status"), fields.get("plugged"))
        current, voltage_mv, percent, temperature_c = (
            as_number(fields.get(name)) for name in ("current", "voltage", "percentage", "temperature")
        )
        watts = None
        if on_mains is False and current and voltage_mv and voltage_mv > 0:
            watts = abs(current) / (1e3 if abs(current) < _LEAST_UA else 1e6) * voltage_mv / 1e3
        return Status(on_mains, percent, as_celsius(temperature_c), as_health(fields.get("health")), watts)


def find() -> Termux | None:
    return Termux() if which(_COMMAND) else None


def _on_mains(status: object, plugged: object) -> bool | None:
    """The battery decides where it can, since a phone on a weak charger still runs down."""
    if status in ("CHARGING", "DISCHARGING"):
        return status == "CHARGING"
    return None if plugged in (None, "PLUGGED_-1") else plugged != "UNPLUGGED"
