"""What a device can do, and what a run needs of one. A device is given only what it has declared."""

from collections.abc import Collection

from msgspec.structs import replace

from ..protocol.messages import TaskKind, as_line
from ..protocol.settings import Settings
from .strategies import available, strategy_for
from .strategies.calls import has_device_half

_FIRST_ABILITIES = ("task:train", "task:evaluate", "codec:float32", "codec:int8", "tensor:basis")

_SECURE = "secure:aggregation"

FIRST_RELEASE = (
    *_FIRST_ABILITIES,
    "strategy:fedadam",
    "strategy:fedavg",
    "strategy:fedavgm",
    "strategy:fedprox",
)
"""What a device that declares nothing can do. It never changes."""


def own_capabilities() -> tuple[str, ...]:
    """What the agent on this machine declares."""
    strategies = (as_line(f"strategy:{name}", 64) for name in available())
    return (*_FIRST_ABILITIES, "task:survey", "labels:change", _SECURE, *strategies)


def needs(settings: Settings) -> list[str]:
    needed = ["task:train", f"codec:{settings.codec}"]
    if settings.evaluate_every:
        needed.append("task:evaluate")
    if settings.secure_aggregation:
        needed.append(_SECURE)
    if settings.taste_rank:
        needed.append("tensor:basis")
    if has_device_half(strategy_for(settings)):
        needed.append(f"strategy:{settings.strategy}")
    return needed


def why_unable(settings: Settings, declared: Collection[str] | None) -> str:
    """Why a device cannot take part in rounds with these settings, or nothing."""
    known = FIRST_RELEASE if declared is None else declared
    lacking = [need for need in needs(settings) if need not in known]
    if not lacking:
        return ""
    remedies = []
    if declared is None or any(not need.startswith("strategy:") for need in lacking):
        remedies.append("upgrade Edgewit")
    if any(need.startswith("strategy:") for need in lacking):
        remedies.append("install that strategy's package")
    lacks = ", ".join(f"the {need.replace(':', ' ')}" for need in lacking)
    remedy = " and ".join(remedies)
    return f"It cannot take part without {lacks}. On the device, {remedy}, then restart the agent."


def can_do(kind: TaskKind, declared: Collection[str] | None) -> bool:
    """A run does not need every device to do every kind of task. One that cannot is counted as declining."""
    needed = _SECURE if kind in ("keys", "shares", "unmask") else f"task:{kind}"
    return needed in (FIRST_RELEASE if declared is None else declared)


def settings_for_device(settings: Settings, declared: Collection[str] | None) -> Settings:
    """To a device, a strategy that has no device half is FedAvg, and it may know it by no other name."""
    if f"strategy:{settings.strategy}" in (FIRST_RELEASE if declared is None else declared):
        return settings
    return replace(settings, strategy="fedavg", strategy_options="")


def follows_labels(declared: Collection[str] | None) -> bool:
    """Whether a device takes heads whose labels have changed. One that does not gets them in its own."""
    return "labels:change" in (declared or ())
