"""Devices' requests, from when they are admitted until their futures have an answer."""

from concurrent.futures import Future
from dataclasses import dataclass, field

from ...protocol.messages import CheckIn, CheckInReply, Receipt, Sharing
from ..tokens import Holder


@dataclass(slots=True, eq=False)
class Arrival:
    """A check-in. If it is not held, it comes back after `wait_s`, and `paused_s` more in a resting run."""

    device: int
    holder: Holder
    message: CheckIn
    sharing: Sharing | None
    future: Future[CheckInReply] = field(default_factory=Future)
    unable: str = ""
    held_until: float | None = None
    wait_s: float = 0.0
    paused_s: float = 0.0


@dataclass(slots=True, eq=False)
class Upload:
    """An answer, with a count of `examples` if it is weighed by that."""

    device: int
    task: str
    examples: int | None
    body: bytes
    future: Future[Receipt] = field(default_factory=Future)


@dataclass(slots=True, eq=False)
class Beat:
    device: int
    task: str
    future: Future[Receipt] = field(default_factory=Future)


Request = Arrival | Upload | Beat

Outcomes = dict[Future, CheckInReply | Receipt | Exception]
"""Answers that wait for their transaction to commit."""
