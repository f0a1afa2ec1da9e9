"""A ledger in memory, for a fleet whose devices are all ready unless it is told otherwise."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from ..models.head import Head
from ..models.survey import LabelMeans
from .answers import Answer
from .history import Round
from .ledger import Arrivals, Attendance, Candidates, Checkpoint, Members, Step, Tally, TaskStatus, Turn
from .run import Phase, Run
from .schedules.drawing import first_drawn


class MemoryLedger:
    """It holds the tasks of the open phase, and the last round's record.

    `heard` are the devices that have attended, and `last_turns` has the round that each last trained in.
    """

    def __init__(self, run: Run, latest: Checkpoint, devices: Sequence[str]) -> None:
        self.run, self.latest = run, latest
        self.best: Head | None = None
        self.means: LabelMeans | None = None
        self.news: set[str] = set()
        self.gone: set[str] = set()
        self.charges = Counter[str]()
        self.heard: set[str] = set()
        self.public_keys: Callable[[str], bytes] | None = None
        self.last_turns: dict[str, int] = {}
        self._devices = self._enrolled = Candidates.of(devices)
        self.contributors: set[str] = set()
        self._transcript = b""
        self._start: Head | None = None
        self._tasks: dict[str, dict[str, Turn]] = defaultdict(dict)  # by kind, and then by device
        self._answers: dict[str, list[Answer]] = defaultdict(list)
        self._records: dict[int, Round] = {}

    def apply(self, step: Step, now: float = 0.0) -> None:
        if ended := step.ended:
            kind, self._transcript = ended.phase.kind, ended.transcript or b""
            carried = [self._tasks[kind][name] for name in ended.carried]
            self._tasks[kind] = {turn.device: turn._replace(staleness=turn.staleness + 1) for turn in carried}
            self._answers[kind] = []
        for phase, names, afresh in step.asked:
            if afresh and phase.kind == "train":
                self.last_turns = {name: last for name, last in self.last_turns.items() if last < phase.round}
            self._tasks[phase.kind] |= {name: Turn(name, "pending", now) for name in names}
        self.charges.update(step.charged)
        if step.record:
            self._records = {step.record.number: step.record}
        known = [*step.heads, self.latest.head, self.best, self._start]
        self.run, self.latest = step.run, step.checkpoint or self.latest
        heads = {head.sha256: head for head in [*known, self.latest.head] if head}
        self.best, self._start = heads.get(self.run.best or ""), heads.get(self.run.period.start or "")
        self.means = step.label_means or self.means
        self.contributors.update(step.credited)

    def take(self, kind: str, device: str, answer: Answer | TaskStatus) -> None:
        """Take an answer that has been accepted, or else what became of the task. Only the first counts."""
        turn = self._tasks[kind].get(device)
        if turn is None or turn.status != "pending":
            return
        self._tasks[kind][device] = turn._replace(status="accepted" if isinstance(answer, Answer) else answer)
        if isinstance(answer, Answer):
            self._answers[kind].append(replace(answer, staleness=turn.staleness))
        if kind == "train" and isinstance(answer, Answer) and not self.run.last_round:
            self.contributors.add(device)
        if kind == "train":
            self.last_turns[device] = self.run.round + 1

    def in_hand(self) -> list[Turn]:
        """The pending tasks, of all kinds."""
        return [turn for turns in self._tasks.values() for turn in turns.values() if turn.status == "pending"]

    def hand_back(self, training: Sequence[Turn], record: Round) -> None:
        """Go on from between two rounds, with what was `in_hand` then."""
        self._tasks["train"] = {turn.device: turn for turn in training}
        self._records = {record.number: record}

    def attend(self, ready: Sequence[str]) -> None:
        """From now on, these devices are the ready ones."""
        self._devices = Candidates.of(ready)
        self.heard.update(ready)

    def count_ready(self) -> int:
        return len(self._devices.names)

    def arrivals(self) -> Arrivals:
        return Arrivals()

    def candidates(self, beside: Phase | None = None) -> Candidates:
        if beside is None:
            return self._devices
        return self._devices.without(self._tasks[beside.kind])

    def with_news(self) -> Candidates:
        return Candidates.of([name for name in self._devices.names if name in self.news])

    def attendance(self) -> Attendance:
        known, ready = self.contributors - self.gone, set(self._devices.names)
        counted = known, known - ready, ready - known, ready & self.news, self.contributors & self.gone
        return Attendance(*map(len, counted))

    def members(self) -> Members:
        heard = self.heard.union(self._devices.names)
        return Members(len(heard.union(self._enrolled.names)), len(heard))

    def idle(self, kind: str, since: int, most: int) -> list[str]:
        trained = {name for name, last in self.last_turns.items() if last >= since and kind == "train"}
        idle = self._devices.without(trained.union(self._tasks[kind]))
        drawn = first_drawn(idle, len(idle.names), self.run.settings.seed, self.run.round + 1)
        return sorted(drawn, key=lambda name: name not in self.news)[:most]

    def turns(self, phase: Phase) -> list[Turn]:
        return list(self._tasks[phase.kind].values())

    def head(self, digest: str) -> Head:
        kept = (head for head in (self.best, self._start) if head and head.sha256 == digest)
        return next(kept, self.latest.head)

    def label_means(self, head: Head) -> LabelMeans:
        assert self.means
        return self.means

    def tally(self, phase: Phase) -> Tally:
        return Tally(**Counter[str](turn.status for turn in self._tasks[phase.kind].values()))

    def any_pending(self, phase: Phase) -> bool:
        return self.tally(phase).pending > 0

    def awaits_anyone_here(self, phase: Phase) -> bool:
        return any(turn.device in self._devices.names for turn in self.in_hand())

    def checkpoint(self, phase: Phase) -> Checkpoint:
        return self.latest

    def answers(self, phase: Phase) -> list[Answer]:
        return self._answers[phase.kind]

    def transcript(self) -> bytes:
        return self._transcript

    def keys(self, first: Sequence[str], most: int) -> dict[str, bytes]:
        known = self._enrolled.names or sorted(self.heard - self.gone)
        names = dict.fromkeys([*first[:most], *self._devices.names[:most], *known[:most]])
        return {name: self.public_keys(name) for name in list(names)[:most]} if self.public_keys else {}

    def floors(self) -> dict[str, int]:
        return {}

    def noisy_sums(self) -> Counter[str]:
        return self.charges

    def record(self, round: int) -> Round:
        return self._records[round]
