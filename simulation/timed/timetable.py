"""When simulated devices are online, and how long their work takes."""

import math
from collections.abc import Sequence
from typing import Annotated

import msgspec
import numpy as np
from msgspec import Meta

from ...protocol.errors import EdgewitError
from ...protocol.messages import TaskKind
from ...protocol.seeds import generator

_LIGHT_WORK = 0.2
"""A survey or a validation takes this share of the time that training does."""


class Timetable(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Each device is `online` for that share of every `cycle_h` hours, in one stay at an hour of its own.

    The median device trains in `train_s`. Speeds are log-normal, and `speed_spread` is their sigma.
    """

    online: Annotated[float, Meta(ge=0.001, le=1)] = 1.0
    cycle_h: Annotated[float, Meta(ge=0.01, le=10**4)] = 24.0
    train_s: Annotated[float, Meta(ge=0.01, le=10**5)] = 10.0
    speed_spread: Annotated[float, Meta(ge=0, le=3)] = 0.5


class Hours:
    """A fleet's timetable, in seconds from the run's start. A device's follows from the seed and its name."""

    def __init__(self, timetable: Timetable, names: Sequence[str], seed: int) -> None:
        try:
            msgspec.convert(msgspec.structs.asdict(timetable), Timetable)
        except msgspec.ValidationError as error:
            raise EdgewitError(f"That timetable cannot be used: {error}.") from None
        self.cycle_s = 3600 * timetable.cycle_h
        self._stay_s, self._is_always = timetable.online * self.cycle_s, timetable.online == 1
        self._names, self._places = np.array(names, object), {name: place for place, name in enumerate(names)}
        draws = [generator("timetable", seed, device=name) for name in names]
        self._arrives_at = np.array([random.uniform(0, self.cycle_s) for random in draws])
        self._train_s = [timetable.train_s * random.lognormal(0, timetable.speed_spread) for random in draws]

    def online(self, now: float) -> list[str]:
        return self._names[(now - self._arrives_at) % self.cycle_s < self._stay_s].tolist()

    def next_arrival(self, now: float) -> float:
        """Up to a second late, so that rounding cannot leave it just before the device is there."""
        if self._is_always:
            return math.inf
        return math.floor(now + float(((self._arrives_at - now) % self.cycle_s).min())) + 1.0

    def done_at(self, name: str, kind: TaskKind, start: float) -> float:
        """Work stops while its device is offline, and goes on when it is back."""
        place = self._places[name]
        work_s = self._train_s[place] * (1 if kind == "train" else _LIGHT_WORK)
        into_cycle_s = (start - float(self._arrives_at[place])) % self.cycle_s
        stays, rest_s = divmod(min(into_cycle_s, self._stay_s) + work_s, self._stay_s)
        return start - into_cycle_s + stays * self.cycle_s + rest_s
