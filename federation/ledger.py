"""What a step reads and what it gives back. A live run keeps both in its store, a simulation in memory."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import msgspec
import numpy as np
from msgspec.structs import replace

from ..models.head import Head
from ..models.survey import LabelMeans
from ..protocol.seeds import stable_hash
from ..protocol.tensors import Tensors
from .answers import Answer
from .history import Round
from .run import Phase, Run

TaskStatus = Literal["pending", "accepted", "refused", "declined", "late", "cancelled"]


class Tally(NamedTuple):
    """How many of a phase's tasks have each status."""

    pending: int = 0
    accepted: int = 0
    refused: int = 0
    declined: int = 0
    late: int = 0
    cancelled: int = 0


class Turn(NamedTuple):
    """A device's task in a phase. Its `staleness` is the number of rounds that it has been carried over."""

    device: str
    status: TaskStatus
    issued_at: float
    staleness: int = 0


class Members(NamedTuple):
    """The devices that may be `expected` to train, online or not, and those that were `heard` to offer."""

    expected: int
    heard: int


class Arrivals(NamedTuple):
    """Devices on their way to being ready: those still encoding, and those that have never checked in."""

    preparing: int = 0
    unheard: int = 0


class Attendance(NamedTuple):
    """`contributors` have trained before, and `absent` of them are not ready now.

    `newcomers` are ready and have never trained. Those that are `gone` have trained, and have since left,
    been revoked or erased their examples.
    """

    contributors: int = 0
    absent: int = 0
    newcomers: int = 0
    with_news: int = 0
    gone: int = 0


def key_of(name: str) -> int:
    return stable_hash("device", name)


class Candidates(NamedTuple):
    """Devices that could be invited. Each has a number, which a draw turns into its place in any round."""

    names: Sequence[str]
    keys: np.ndarray

    @classmethod
    def of(cls, names: Sequence[str]) -> "Candidates":
        return cls(names, np.array([key_of(name) for name in names], np.uint64))

    def at(self, places: np.ndarray) -> list[str]:
        return [self.names[int(place)] for place in places]

    def without(self, names: Collection[str]) -> "Candidates":
        places = np.flatnonzero([name not in names for name in self.names])
        return Candidates(self.at(places), self.keys[places])


@dataclass(frozen=True, eq=False)
class Checkpoint:
    """What one round hands to the next."""

    round: int
    head: Head
    strategy_state: Tensors = field(default_factory=dict)


class Invitation(NamedTuple):
    """Each of `devices` gets a task in the phase.

    If the phase begins `afresh`, the tasks of any earlier try at it no longer count.
    """

    phase: Phase
    devices: Sequence[str]
    afresh: bool = False


class Ending(msgspec.Struct, frozen=True):
    """The phase's pending tasks become late. Those of the `carried` devices go into the next round instead.

    A late device has missed its deadline if it was asked by the time `overdue_if_asked_by`. The aggregation's
    `transcript` is kept until the next phase ends.
    """

    phase: Phase
    carried: Sequence[str] = ()
    overdue_if_asked_by: float | None = None
    transcript: bytes | None = None


class Step(msgspec.Struct, frozen=True, eq=False):
    """A change to a run, to be applied whole.

    `record` takes the place of any earlier one of its round. `heads` are any new ones but the
    checkpoint's. `credited` devices had an update
    accepted inside a sum, and `charged` ones are in one more noisy sum. `note` tells the operator of trouble.
    `cause` ends the sentence that the run woke, if it did.
    """

    run: Run
    ended: Ending | None = None
    asked: Sequence[Invitation] = ()
    checkpoint: Checkpoint | None = None
    heads: Sequence[Head] = ()
    record: Round | None = None
    label_means: LabelMeans | None = None
    credited: Sequence[str] = ()
    charged: Sequence[str] = ()
    note: str = ""
    cause: str = "for its operator"


class Batch(msgspec.Struct, frozen=True, eq=False):
    """An open phase and its answers so far, as a step finds them."""

    run: Run
    phase: Phase
    tally: Tally
    ledger: "Ledger"
    now: float

    @classmethod
    def of(cls, run: Run, ledger: "Ledger", now: float) -> "Batch":
        assert run.phase
        return cls(run, run.phase, ledger.tally(run.phase), ledger, now)

    @property
    def left_s(self) -> float:
        """The time until the deadline, which is 0 once that has come."""
        return max(self.phase.deadline_at - self.now, 0.0)

    def ended(self, run: Run, **changes: Any) -> Step:
        """The step that ends the phase, and leaves this `run` with none open."""
        return Step(replace(run, phase=None), Ending(self.phase), **changes)


class Ledger(Protocol):
    """The devices and their answers at one moment. A step reads what it needs, and changes nothing."""

    def count_ready(self) -> int: ...

    def arrivals(self) -> Arrivals: ...

    def candidates(self, beside: Phase | None = None) -> Candidates:
        """The ready devices, less any that have a task of `beside` in hand or have answered one."""
        ...

    def with_news(self) -> Candidates:
        """The ready devices that have not trained since they joined, or since their examples changed."""
        ...

    def attendance(self) -> Attendance: ...

    def members(self) -> Members: ...

    def idle(self, kind: str, since: int, most: int) -> Sequence[str]:
        """Up to `most` ready devices that hold and have answered no such task from round `since` on.

        Those with news come first. A device that declines to train or validate is asked again.
        """
        ...

    def turns(self, phase: Phase) -> Sequence[Turn]:
        """Its tasks, but for those that were called off."""
        ...

    def head(self, digest: str) -> Head:
        """The latest one, the best, or the period's start."""
        ...

    def label_means(self, head: Head) -> LabelMeans: ...

    def tally(self, phase: Phase) -> Tally: ...

    def any_pending(self, phase: Phase) -> bool: ...

    def awaits_anyone_here(self, phase: Phase) -> bool:
        """Whether a device that is not away has one of its tasks in hand."""
        ...

    def checkpoint(self, phase: Phase) -> Checkpoint:
        """What the phase started from. Another strategy's state is left out."""
        ...

    def answers(self, phase: Phase) -> Sequence[Answer]:
        """The accepted ones, in any order."""
        ...

    def transcript(self) -> bytes: ...

    def keys(self, first: Sequence[str], most: int) -> Mapping[str, bytes]:
        """The public keys of up to `most` members: those named `first`, and then the last heard."""
        ...

    def floors(self) -> Mapping[str, int]:
        """Those of the members whose floor is above the least."""
        ...

    def noisy_sums(self) -> Mapping[str, int]:
        """How many each device has been charged for, if any."""
        ...

    def record(self, round: int) -> Round: ...
