"""Batteries and chargers under Linux, from /sys/class/power_supply."""

from pathlib import Path

from .sources import Gauge
from .system import matching, read_number, read_text


class Battery(Gauge):
    source, scope, interval_s = "battery", "whole device", 0.5

    def __init__(self, batteries: list[Path], chargers: list[Path]) -> None:
        self._batteries, self._chargers = batteries, chargers

    def on_mains(self) -> bool:
        """The charger decides, since a plugged-in battery at its charge limit can have any status."""
        online = [n for charger in self._chargers if (n := read_number(charger / "online")) is not None]
        return any(online) if online else not self._discharging()

    def percent(self) -> float | None:
        levels = [level for battery in self._batteries if (level := _percent(battery)) is not None]
        return sum(levels) / len(levels) if levels else None

    def watts(self) -> float | None:
        """What leaves the batteries is what the device draws only while it is unplugged."""
        if self.on_mains():
            return None
        return sum(_watts(battery) or 0.0 for battery in self._discharging()) or None

    def _discharging(self) -> list[Path]:
        return [battery for battery in self._batteries if read_text(battery / "status") == "Discharging"]


def find() -> Battery | None:
    batteries, chargers = [], []
    for supply in matching("class/power_supply/*"):
        if read_text(supply / "scope") != "Device" and read_text(supply / "present") != "0":  # not a mouse's
            (batteries if read_text(supply / "type") == "Battery" else chargers).append(supply)
    return Battery(batteries, chargers) if batteries else None


def _percent(battery: Path) -> float | None:
    if (capacity := read_number(battery / "capacity")) is not None:
        return capacity
    for kind in ("energy", "charge"):
        now, full = read_number(battery / f"{kind}_now"), read_number(battery / f"{kind}_full")
        if now is not None and full:
            return 100 * now / full
    return None


def _watts(battery: Path) -> float | None:
    """Drivers disagree on the sign, so this is the magnitude."""
    if power_uw := read_number(battery / "power_now"):
        return abs(power_uw) / 1e6
    current_ua, voltage_uv = read_number(battery / "current_now"), read_number(battery / "voltage_now")
    return abs(current_ua * voltage_uv) / 1e12 if current_ua and voltage_uv else None
