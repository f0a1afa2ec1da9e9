"""Whether the owner's limits let the agent work now, and if not, why."""

import time
from typing import NamedTuple

from ...sensors.battery import is_fault
from ...sensors.conditions import Conditions, read_conditions
from ..limits import Limits, Spent, spent_today
from ..store import Store

_COOLING_C = 5.0
_BATTERY_COOLING_C = 3.0  # a phone on its charger may never get five degrees below the limit
_WORKING_AGE_S, _WAITING_AGE_S, _OLDEST_S = 1.0, 5.0, 60.0
_SLOW_READING_S = 0.05
"""A reading that takes longer than this is trusted for longer in proportion, since it costs power too."""


class Cooling(NamedTuple):
    """The limits that the device and its battery have reached, and are not yet well below."""

    from_c: float | None = None
    battery_from_c: float | None = None


def broken_limit(limits: Limits, now: Conditions, spent: Spent, cooling: Cooling | None = None) -> str:
    """Why not to work, or nothing. It quotes limits and never readings, so it stays the same meanwhile."""
    if reason := spent_budget(limits, spent):
        return reason
    if now.on_mains is False:
        if limits.mains_only:
            return "It is on battery, and trains only on mains."
        least = limits.min_battery_percent
        if least is not None and now.battery_percent is not None and now.battery_percent < least:
            return f"It is unplugged, and its battery is below {least:g}%."
    cooling = _cooling(limits, now, cooling or Cooling())
    if cooling.battery_from_c is not None:
        return f"Its battery reached {cooling.battery_from_c:g} °C, and is cooling down."
    if cooling.from_c is not None:
        return f"It reached {cooling.from_c:g} °C, and is cooling down."
    if is_fault(now.battery_health) and not limits.when_battery_faulty:
        return "Its battery reports a fault, such as overheating."
    if now.throttled and not limits.when_throttled:
        return "It is being throttled, by heat or a weak power supply."
    return ""


def spent_budget(limits: Limits, spent: Spent) -> str:
    if limits.daily_cpu_s is not None and spent.cpu_s >= limits.daily_cpu_s:
        return f"It has used its {limits.daily_cpu_s:,.10g} s of CPU time for today."
    if limits.daily_energy_j is not None and (spent.energy_j or 0) >= limits.daily_energy_j:
        mark = " (estimated)" if spent.estimated else ""
        return f"It has used its {limits.daily_energy_j:,.10g} J of energy{mark} for today."
    return ""


def _cooling(limits: Limits, now: Conditions, before: Cooling) -> Cooling:
    battery_limit_c = limits.max_battery_temperature_c
    return Cooling(
        _reached(limits.max_temperature_c, now.temperature_c, before.from_c, _COOLING_C),
        _reached(battery_limit_c, now.battery_temperature_c, before.battery_from_c, _BATTERY_COOLING_C),
    )


def _reached(
    limit_c: float | None, now_c: float | None, before_c: float | None, drop_c: float
) -> float | None:
    if limit_c is None or now_c is None:
        return None
    return limit_c if now_c >= limit_c - (drop_c if before_c == limit_c else 0) else None


class LimitChecker:
    """Follows the store, so a running agent obeys new limits."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._conditions = Conditions()
        self._read_at, self._slowness = float("-inf"), 1.0
        self._cooling = Cooling()

    def sit_out_reason(self, *, about_to_work: bool = False) -> str:
        trusted_s = self._slowness * (_WORKING_AGE_S if about_to_work else _WAITING_AGE_S)
        if (started := time.monotonic()) - self._read_at >= min(trusted_s, _OLDEST_S):
            self._conditions, self._read_at = read_conditions(), time.monotonic()
            self._slowness = max(1.0, (self._read_at - started) / _SLOW_READING_S)
        limits = self._store.fact(Limits)
        self._cooling = _cooling(limits, self._conditions, self._cooling)
        return broken_limit(limits, self._conditions, spent_today(self._store), self._cooling)
