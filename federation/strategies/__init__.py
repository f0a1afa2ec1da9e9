"""Strategies: what a device contributes, and how the total becomes the next head.

A name is only ever looked up among the built-in ones and the installed entry points. So neither a
coordinator nor a config file can make a machine run code that its owner has not installed.
"""

import inspect
from collections.abc import Collection
from functools import cache, lru_cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path

import msgspec

from ...protocol.errors import EdgewitError
from ...protocol.messages import as_line
from ...protocol.settings import Settings, as_number, parse_assignments
from .calls import METHODS, has_device_half, overrides
from .fedadam import FedAdam
from .fedavg import FedAvg
from .fedavgm import FedAvgM
from .fedprox import FedProx
from .interface import Strategy
from .nesterov import Nesterov

ENTRY_POINTS = "edgewit.strategies"
BUILT_IN: dict[str, type[Strategy]] = {
    "fedadam": FedAdam,
    "fedavg": FedAvg,
    "fedavgm": FedAvgM,
    "fedprox": FedProx,
    "nesterov": Nesterov,
}


def available() -> list[str]:
    """The names of the strategies on this machine. None of their code is run."""
    return sorted({*BUILT_IN, *_installed()})


def installed() -> tuple[str, ...]:
    """Those that are not built in, as a device declares them."""
    return tuple(as_line(name, 64) for name in available() if name not in BUILT_IN)[:100]


def why_unable(settings: Settings, declared: Collection[str]) -> str:
    """Why a device that has these installed cannot take part in rounds with these settings, or nothing."""
    name = settings.strategy
    if name in BUILT_IN or name in declared or not has_device_half(strategy_for(settings)):
        return ""
    return (
        f"It cannot take part without the strategy {name}. "
        "On the device, install that strategy's package, then restart the agent."
    )


def settings_for_device(settings: Settings, declared: Collection[str]) -> Settings:
    """To a device that lacks it, a strategy that has no device half is FedAvg."""
    if settings.strategy in BUILT_IN or settings.strategy in declared:
        return settings
    return msgspec.structs.replace(settings, strategy="fedavg", strategy_options="")


def shaping_settings(settings: Settings) -> Settings:
    """The settings as all devices have them, whether or not they have a strategy that has no device half."""
    is_needed = settings.strategy in BUILT_IN or has_device_half(strategy_for(settings))
    return settings if is_needed else settings_for_device(settings, ())


@lru_cache(maxsize=8)
def strategy_for(settings: Settings) -> Strategy:
    name = settings.strategy
    if name in BUILT_IN and name in _installed():
        raise EdgewitError(
            f"The installed strategy {_installed()[name].value} has a built-in one's name. Rename it."
        )
    kind = BUILT_IN.get(name) or _load(name)
    options = parse_assignments(settings.strategy_options.split())
    values = {option: as_number(value) for option, value in options.items()}
    try:
        return msgspec.convert({**values, "settings": settings}, kind, strict=False)
    except Exception as error:  # the class may have checks of its own
        known = " ".join(f"{field}=..." for field in kind.__struct_fields__ if field != "settings") or "none"
        raise EdgewitError(
            f"strategy_options do not fit {name}: {str(error) or repr(error)}. Its options are: {known}"
        ) from None


def source_of(settings: Settings) -> bytes:
    """The file that defines an installed strategy, so that cached results can follow it. Else nothing."""
    if settings.strategy in BUILT_IN:
        return b""
    return Path(inspect.getfile(type(strategy_for(settings)))).read_bytes()


@cache
def _installed() -> dict[str, EntryPoint]:
    return {point.name.lower(): point for point in entry_points(group=ENTRY_POINTS)}


def _load(name: str) -> type[Strategy]:
    point = _installed().get(name)
    if point is None:
        raise EdgewitError(
            f"The strategy {name!r} is not installed. Install its package, "
            f"or choose one of: {', '.join(available())}."
        )
    try:
        kind = point.load()
    except Exception as error:
        raise EdgewitError(f"The strategy {name} ({point.value}) cannot be loaded: {error!r}") from error
    if not (isinstance(kind, type) and issubclass(kind, Strategy)):
        raise EdgewitError(f"The strategy {name} ({point.value}) must subclass edgewit.federation.Strategy.")
    if not any(overrides(kind, method) for method in METHODS):
        raise EdgewitError(f"The strategy {name} ({point.value}) overrides none of {', '.join(METHODS)}.")
    return kind
