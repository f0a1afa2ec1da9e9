"""What a step reads and what it gives back. A live run keeps both in its store, a simulation in memory."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

import numpy as np

from ..models.head import Head
from ..models.survey import LabelMeans
from ..protocol.messages import Brief, Metrics, TaskKind
from ..protocol.seeds import stable_hash
from ..protocol.tensors import Tensors
from .absence import StandIn
from .aggregation.plain import Update
from .history import Round
from .run import Phase, Run
from .secure.transcript import Transcript
from .tuning.pooling import SurveyAnswer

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
    """A device's task in a buffered round. Its `staleness` is the rounds that it has been carried over."""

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
    """`teachers` have trained before, and `absent` of them are not ready now.

    The others count ready devices: those that have never trained, those with news, and those whose agents
    cannot report any.
    """

    teachers: int = 0
    absent: int = 0
    newcomers: int = 0
    with_news: int = 0
    silent: int = 0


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


@dataclass(frozen=True, eq=False)
class Step:
    """A change to a run, to be applied whole.

    The tasks of `ended` that are still pending become late, and each of `invited` gets a task in the run's
    phase. `record` takes the place of any earlier one of its round. `best` is given when it is a new head
    other than the checkpoint's. `all_content` takes the place of every stand-in's tensors.

    In a sum, each task has its entry of `briefs`, and the `transcript` lasts until the next phase ends.
    `charged` devices are in one more noisy sum. `note` tells the operator what went wrong.

    A buffered phase has tasks of several kinds, so `asked` names the part that each device gets one in. The
    pending tasks of the `carried` devices go on into the round after `ended`.
    """

    run: Run
    ended: Phase | None = None
    invited: Sequence[str] = ()
    checkpoint: Checkpoint | None = None
    record: Round | None = None
    label_means: LabelMeans | None = None
    best: Head | None = None
    stand_ins: Sequence[StandIn] = ()
    all_content: Tensors | None = None
    briefs: Mapping[str, Brief] = field(default_factory=dict)
    transcript: Transcript | None = None
    charged: Sequence[str] = ()
    note: str = ""
    asked: Sequence[tuple[Phase, Sequence[str]]] = ()
    carried: Sequence[str] = ()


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

    def idle(self, kind: TaskKind, since: int, most: int) -> Sequence[str]:
        """Up to `most` ready devices that hold and have answered no such task from round `since` on.

        Those with news come first. Declining is an answer only to a survey.
        """
        ...

    def turns(self, phase: Phase) -> Sequence[Turn]:
        """Its tasks, but for those that were called off."""
        ...

    def stand_ins(self) -> Sequence[StandIn]:
        """Those of the devices that are not ready, from the latest."""
        ...

    def old_stand_ins(self, round: int, most: int) -> Sequence[StandIn]:
        """Up to `most` of those from that round or before, from the latest."""
        ...

    def head(self, digest: str) -> Head:
        """The latest one, or the best."""
        ...

    def label_means(self, head: Head) -> LabelMeans: ...

    def tally(self, phase: Phase) -> Tally: ...

    def checkpoint(self, phase: Phase) -> Checkpoint:
        """What the phase started from. Another strategy's state is left out."""
        ...

    def updates(self, phase: Phase, head: Head) -> Sequence[Update]:
        """The accepted ones, in any order."""
        ...

    def survey_answers(self, phase: Phase, head: Head) -> Sequence[SurveyAnswer]: ...

    def validations(self, phase: Phase) -> Sequence[Metrics | None]:
        """One for each device that answered. It is None if the device holds no examples out."""
        ...

    def answers(self, phase: Phase) -> Mapping[str, bytes]:
        """The accepted ones of a sum's phase, by device."""
        ...

    def declined(self, phase: Phase) -> Sequence[str]: ...

    def transcript(self) -> Transcript: ...

    def noisy_sums(self) -> Mapping[str, int]:
        """How many each device has been charged for, if any."""
        ...

    def record(self, round: int) -> Round: ...
