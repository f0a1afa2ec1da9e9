"""Batteries and chargers under Linux, from /sys/class/power_supply."""

from pathlib import Path

from .sources import Gauge
from .system import as_celsius, matching, read_number, read_text

_FAULTS = ("overheat", "hot", "cold", "dead", "over voltage", "over current", "unspecified failure")


class Battery(Gauge):
    source, scope, interval_s, lags = "battery", "whole device", 0.5, True

    def __init__(self, batteries: list[Path], chargers: list[Path]) -> None:
        self._batteries, self._chargers = batteries, chargers

    def on_mains(self) -> bool | None:
        """The batteries decide where they can: a USB-C supply may be weak, stuck online, or not listed."""
        charging, discharging = self._with_status("Charging"), self._with_status("Discharging")
        online = [charger for charger in self._chargers if read_number(charger / "online")]
        at_rest = all(_watts(battery) == 0 for battery in self._batteries)
        if charging and not discharging:
            return True
        if discharging and not charging:  # some firmware says so of a battery that is held at its limit
            return at_rest and any(read_text(charger / "type") == "Mains" for charger in online)
        if online:
            return True
        held = bool(self._with_status("Full", "Not charging"))
        if any(read_number(charger / "online") == 0 for charger in self._chargers):
            return held and at_rest
        return True if held else None

    def percent(self) -> float | None:
        """Of all that the batteries hold when full. They count alike if their sizes are unknown."""
        levels = {battery: level for battery in self._batteries if (level := _percent(battery)) is not None}
        for size_of in (_full_uwh, _full_uah):
            sizes = {battery: size for battery in levels if (size := size_of(battery))}
            if len(sizes) == len(levels) > 1:
                return sum(levels[battery] * size for battery, size in sizes.items()) / sum(sizes.values())
        return sum(levels.values()) / len(levels) if levels else None

    def temperature_c(self) -> float | None:
        degrees = [as_celsius(read_number(battery / "temp"), 10) for battery in self._batteries]
        return max((degree for degree in degrees if degree is not None), default=None)

    def health(self) -> str | None:
        """A fault, if any battery has one."""
        states = [state for battery in self._batteries if (state := as_health(read_text(battery / "health")))]
        return max(states, key=is_fault, default=None)

    def watts(self) -> float | None:
        """What leaves the batteries follows the device's load only while they discharge."""
        if self.on_mains():
            return None
        return sum(_watts(battery) or 0.0 for battery in self._with_status("Discharging")) or None

    def _with_status(self, *statuses: str) -> list[Path]:
        return [battery for battery in self._batteries if read_text(battery / "status") in statuses]


def find() -> Battery | None:
    batteries, chargers = [], []
    for supply in matching("class/power_supply/*"):
        if read_text(supply / "scope") != "Device" and read_text(supply / "present") != "0":  # not a mouse's
            (batteries if read_text(supply / "type") == "Battery" else chargers).append(supply)
    return Battery(batteries, chargers) if batteries else None


def as_health(reported: object) -> str | None:
    """One spelling for the kernel's `Over voltage` and Android's `OVER_VOLTAGE`."""
    health = reported.lower().replace("_", " ") if isinstance(reported, str) else ""
    return health if health[:1].isalpha() and health != "unknown" else None


def is_fault(health: str | None) -> bool:
    return health in _FAULTS


def _percent(battery: Path) -> float | None:
    if (capacity := read_number(battery / "capacity")) is not None:
        return capacity
    for kind in ("energy", "charge"):
        now, full = read_number(battery / f"{kind}_now"), read_number(battery / f"{kind}_full")
        if now is not None and full:
            return 100 * now / full
    return None


def _full_uwh(battery: Path) -> float | None:
    if energy_uwh := _first_positive(battery, "energy_full", "energy_full_design"):
        return energy_uwh
    charge_uah, voltage_uv = _full_uah(battery), _first_positive(battery, "voltage_min_design", "voltage_now")
    return charge_uah * voltage_uv / 1e6 if charge_uah and voltage_uv else None


def _full_uah(battery: Path) -> float | None:
    return _first_positive(battery, "charge_full", "charge_full_design")


def _first_positive(battery: Path, *names: str) -> float | None:
    numbers = (read_number(battery / name) for name in names)
    return next((number for number in numbers if number and number > 0), None)


def _watts(battery: Path) -> float | None:
    """Drivers disagree on the sign, so this is the magnitude."""
    power_uw = read_number(battery / "power_now")
    current_ua, voltage_uv = read_number(battery / "current_now"), read_number(battery / "voltage_now")
    if not power_uw and current_ua is not None and voltage_uv:
        return abs(current_ua * voltage_uv) / 1e12
    return None if power_uw is None else abs(power_uw) / 1e6
