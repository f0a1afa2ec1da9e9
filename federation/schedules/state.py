"""What schedules remember. It is stored with the run, so its fields' names are fixed."""

import msgspec


class ScheduleState(msgspec.Struct, frozen=True, kw_only=True):
    """The first round on a bundle waits for devices, `gathering_since` then, until they have `gathered`.

    Where training goes on beside validation, the latest head is `unjudged` while devices validate it.
    Between rounds, the run has been short of devices since `waiting_since`. It is `stalled` once it has
    waited a deadline for nothing but absent ones. It `is_apart` while it buffers rounds of its own accord.
    """

    gathered: bool = False
    gathering_since: float | None = None
    unjudged: bool = False
    waiting_since: float | None = None
    stalled: bool = False
    is_apart: bool = False


class Buffer(msgspec.Struct, frozen=True):
    """A buffered phase began with so many `members`. Those who trained from round `turn_from` on sit out."""

    members: int
    turn_from: int
