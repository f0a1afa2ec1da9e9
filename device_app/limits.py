"""The owner's limits on the agent, and what it has spent of them today. Both are facts in the store."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from ..protocol.errors import EdgewitError
from .store import Store
from .store.facts import Fact

Source = Literal["auto", "none", "hwmon", "pmic", "rapl", "macos", "termux", "battery", "nvml"]
_Positive = Annotated[float, Meta(gt=0, le=1e9)]


class Limits(Fact, frozen=True):
    """None means no limit. Energy comes from `watts` or `power_command` if one is set, or else `sensor`."""

    mains_only: bool = False
    min_battery_percent: Annotated[float, Meta(ge=0, le=100)] | None = 30.0
    max_temperature_c: Annotated[float, Meta(ge=20, le=125)] | None = 85.0
    when_throttled: bool = False
    threads: Annotated[int, Meta(ge=1, le=256)] = 1
    daily_cpu_s: _Positive | None = 3600.0
    daily_energy_j: _Positive | None = None
    sensor: Source = "auto"
    watts: Annotated[float, Meta(gt=0, le=10_000)] | None = None
    power_command: Annotated[str, Meta(min_length=1, max_length=2000)] | None = None
    max_battery_temperature_c: Annotated[float, Meta(ge=20, le=70)] | None = 42.0
    when_battery_faulty: bool = False
    torch: bool = True


class Spent(Fact, frozen=True):
    """What the agent and its worker took on one day of the device's own calendar."""

    day: str = ""
    cpu_s: float = 0.0
    energy_j: float | None = None
    estimated: bool = False


def spent_today(store: Store) -> Spent:
    spent, today = store.fact(Spent), date.today().isoformat()
    return spent if spent.day == today else Spent(today)


def changed(limits: Limits, changes: Mapping[str, object]) -> Limits:
    """Checked limits. Naming one source of power puts the other two back to their defaults."""
    sources = {"sensor": "auto", "watts": None, "power_command": None}
    named = [name for name, default in sources.items() if changes.get(name, default) != default]
    if len(named) > 1:
        raise EdgewitError("Energy has one source. Give only one of --sensor, --watts and --power-command.")
    values = msgspec.structs.asdict(limits) | (sources if named or "sensor" in changes else {})
    for name, value in changes.items():
        try:
            msgspec.convert({name: value}, Limits)
        except msgspec.ValidationError as error:
            expected = str(error).partition(" - at ")[0].replace("`", "")
            raise EdgewitError(f"The limit {name} cannot be {value!r}. {expected}.") from None
    return msgspec.convert(values | dict(changes), Limits)
