"""Who masks with whom: a Harary graph, in which seats on a ring are joined to the nearest on each side.

A seat's holders are its neighbours and itself. Each of them holds a share of its secrets.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...protocol.messages import MOST_FLOOR

MOST_HOLDERS = 2 * MOST_FLOOR + 1
"""So many shares fit in one message."""

_NEIGHBOURS_A_DOUBLING = 8
"""With a fifth dropping out, the chance that some secret is lost is then under 1 in 10,000."""


def holders_for(cohort: int, floor: int) -> int:
    """How many holders each seat has: enough for its threshold to reach the highest `floor`."""
    degree = max(_NEIGHBOURS_A_DOUBLING * (cohort - 1).bit_length(), 2 * floor)
    return min(degree + 1, MOST_HOLDERS, cohort)


def threshold_for(holders: int) -> int:
    """Over half, so that those who each give one kind of share cannot between them give up both secrets."""
    return holders // 2 + 1


@dataclass(frozen=True)
class Graph:
    seats: int
    floor: int

    @cached_property
    def holders(self) -> np.ndarray:
        """[seats, holders]: each seat's, in rising order."""
        count = holders_for(self.seats, self.floor)
        return np.sort((np.arange(self.seats)[:, None] + np.arange(count) - count // 2) % self.seats)

    @property
    def threshold(self) -> int:
        return threshold_for(self.holders.shape[1])

    def place_of(self, seat: int, among: int) -> int:
        """Where `seat` comes among the holders of the seat `among`."""
        return int(self.holders[among].searchsorted(seat))

    def joins(self, present: np.ndarray) -> bool:
        """Whether these seats are of one piece. The sums of separate pieces could be opened one by one."""
        reach = self.holders.shape[1] // 2
        taken = np.flatnonzero(present)
        return int(np.count_nonzero(np.diff(taken, append=taken[:1] + self.seats) > reach)) <= 1
