"""The check-ins that are being held open, and the order in which they hear of news.

A drawn device hears at once. If each new head woke all the others too, a round would cost the fleet and not
its cohort. So they take turns, the longest waiting first, and none waits past the end of its hold.
"""

from collections import OrderedDict
from collections.abc import Collection
from itertools import takewhile

from .requests import Arrival

_AT_ONCE = 64
"""A fleet of this size hears of a head at once, unless rounds follow each other quickly."""

_TOLD_PER_S_IN_ROUNDS, _TOLD_PER_S = 40, 1000


class Holds:
    """At most one for each device. One thread at a time may use it."""

    def __init__(self) -> None:
        self._all: OrderedDict[int, Arrival] = OrderedDict()  # from the first to end
        self._current: dict[int, Arrival] = {}
        self._behind: OrderedDict[int, Arrival] = OrderedDict()
        self._turns, self._counted_at = float(_AT_ONCE), 0.0

    def __len__(self) -> int:
        return len(self._all)

    def keep(self, arrival: Arrival, *, is_behind: bool) -> None:
        self._all[arrival.device] = arrival
        (self._behind if is_behind else self._current)[arrival.device] = arrival

    def release(self, device: int) -> Arrival | None:
        self._current.pop(device, None)
        self._behind.pop(device, None)
        return self._all.pop(device, None)

    def release_all(self) -> list[Arrival]:
        return [arrival for device in list(self._all) if (arrival := self.release(device))]

    def of(self, devices: Collection[int]) -> list[Arrival]:
        return [self._all[device] for device in devices if device in self._all]

    def note_news(self) -> None:
        """All may now be behind."""
        self._behind.update(self._current)
        self._current.clear()

    def ended(self, now: float, longest_s: float) -> list[Arrival]:
        """Those whose time is up, or whose clock has been set back."""
        return list(
            takewhile(lambda each: not 0 < (each.held_until or 0) - now <= longest_s, self._all.values())
        )

    def next_in_turn(self, now: float, in_rounds: bool) -> list[Arrival]:
        """Those who may be told now. They count as current from here on."""
        per_s = _TOLD_PER_S_IN_ROUNDS if in_rounds else _TOLD_PER_S
        most = max(_AT_ONCE, per_s / 5)
        self._turns, self._counted_at = min(self._turns + abs(now - self._counted_at) * per_s, most), now
        chosen = [self._behind.popitem(last=False) for _ in range(min(int(self._turns), len(self._behind)))]
        self._turns -= len(chosen)
        self._current.update(chosen)
        return [arrival for _, arrival in chosen]
