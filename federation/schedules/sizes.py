"""The sizes and times of a buffered round, which follow from the settings and the size of the fleet."""

import math

from ...protocol.settings import Settings
from ..aggregation import aggregation_for

MEMBER_S = 7 * 86_400
"""A device that has been away for longer is no longer waited for."""

_USUAL_BUFFER = 10
"""FedBuff's K, which Nguyen et al. found to need no tuning."""

_MOST_ROUNDS_A_TURN = 50
"""A device's share of the updates is small enough by then, and a step need not look further back."""

_PATIENCE_DEADLINES = 30


def buffer_size(settings: Settings, members: int) -> int:
    """The updates that move the head. Unless it is set, half of the fleet can be gone and still fill it."""
    usual = min(_USUAL_BUFFER, math.ceil(members / 2))
    return max(min(settings.cohort_size or usual, members), aggregation_for(settings).least_updates())


def rounds_a_turn(settings: Settings, members: int) -> int:
    """A device trains once in so many rounds, which is as long as half of the fleet takes to have a turn."""
    rounds = members // (2 * buffer_size(settings, members))
    return max(min(rounds, _MOST_ROUNDS_A_TURN, settings.keep_rounds), 1)


def rounds_until_missed(settings: Settings, members: int) -> int:
    """After so many rounds without a device, it has let three turns pass."""
    return math.ceil(3 * members / buffer_size(settings, members))


def patience_s(settings: Settings) -> float:
    return settings.patience_s or _PATIENCE_DEADLINES * settings.deadline_s
