"""A ledger in memory, for a fleet whose devices are all ready unless it is told otherwise."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ..models.head import Head
from ..models.survey import LabelMeans
from ..protocol.messages import Metrics, TaskKind
from .absence import StandIn
from .aggregation.plain import Update
from .history import Round
from .ledger import Arrivals, Attendance, Candidates, Checkpoint, Members, Step, Tally, TaskStatus, Turn
from .run import Phase, Run
from .schedules.synchronous import first_drawn
from .secure.transcript import Transcript
from .tuning.pooling import SurveyAnswer


class MemoryLedger:
    """It holds the tasks of the open phase, and the last round's record.

    `heard` are the devices that have attended, and `last_turns` has the round that each last trained in.
    """

    def __init__(self, run: Run, latest: Checkpoint, devices: Sequence[str]) -> None:
        self.run, self.latest = run, latest
        self.best: Head | None = None
        self.means: LabelMeans | None = None
        self.news: set[str] = set()
        self.charges = Counter[str]()
        self.heard: set[str] = set()
        self.last_turns: dict[str, int] = {}
        self._devices = self._enrolled = Candidates.of(devices)
        self._bodies: dict[str, bytes] = {}
        self._transcript: Transcript | None = None
        self._stand_ins: dict[str, StandIn] = {}
        self._tasks: dict[TaskKind, dict[str, TaskStatus]] = defaultdict(dict)
        self._turns: dict[TaskKind, dict[str, Turn]] = defaultdict(dict)  # as a buffered round gave them
        self._updates: list[Update] = []
        self._answers: list[SurveyAnswer] = []
        self._validations: list[Metrics | None] = []
        self._records: dict[int, Round] = {}

    def apply(self, step: Step, now: float = 0.0) -> None:
        carried = [self._turns["train"][name] for name in step.carried]
        if step.ended:
            self._end(step.ended)
            self._bodies, self._transcript = {}, step.transcript
        self._issue("train", [turn._replace(staleness=turn.staleness + 1) for turn in carried])
        for part, names in step.asked:
            self._issue(part.kind, [Turn(name, "pending", now) for name in names])
        self.charges.update(step.charged)
        if step.record:
            self._records = {step.record.number: step.record}
        if step.run.phase:
            self._tasks[step.run.phase.kind] |= dict.fromkeys(step.invited, "pending")
        self.run, self.latest = step.run, step.checkpoint or self.latest
        self.means = step.label_means or self.means
        self.best = self.latest.head if self.run.best == self.run.head else step.best or self.best
        self._stand_ins |= {each.device: each for each in step.stand_ins}
        if content := step.all_content:
            self._stand_ins = {name: replace(each, tensors=content) for name, each in self._stand_ins.items()}

    def _end(self, phase: Phase) -> None:
        if phase.buffer:
            self._tasks.pop(phase.kind, None)
            self._turns.pop(phase.kind, None)
        else:
            self._tasks.clear()
        if phase.kind == "survey":
            self._answers = []
        elif phase.kind == "evaluate":
            self._validations = []
        else:
            self._updates = []

    def _issue(self, kind: TaskKind, turns: Sequence[Turn]) -> None:
        for turn in turns:
            self._tasks[kind][turn.device], self._turns[kind][turn.device] = "pending", turn

    def in_hand(self) -> list[Turn]:
        """A buffered run's pending tasks, of all kinds."""
        return [
            turn
            for kind, given in self._turns.items()
            for turn in given.values()
            if self._tasks[kind][turn.device] == "pending"
        ]

    def hand_back(self, training: Sequence[Turn], record: Round) -> None:
        """Go on from between two rounds, with what was `in_hand` then."""
        self._issue("train", training)
        self._records = {record.number: record}

    def attend(self, ready: Sequence[str]) -> None:
        """From now on, these devices are the ready ones."""
        self._devices = Candidates.of(ready)
        self.heard.update(ready)

    def upload(self, device: str, round: int, update: Update | None) -> None:
        """Take a device's update, or None for one that failed the checks."""
        if self._is_open(device, round, "train"):
            self._tasks["train"][device] = "accepted" if update else "refused"
            self.news.discard(device)
            if turn := self._turns["train"].get(device):
                self.last_turns[device] = round
                update = update and replace(update, staleness=turn.staleness)
            if update:
                self._updates.append(update)

    def answer_survey(self, device: str, round: int, answer: SurveyAnswer | None) -> None:
        if self._is_open(device, round, "survey"):
            self._tasks["survey"][device] = "accepted" if answer else "refused"
            if answer:
                self._answers.append(answer)

    def report(self, device: str, round: int, metrics: Metrics | None) -> None:
        if self._is_open(device, round, "evaluate"):
            self._tasks["evaluate"][device] = "accepted"
            self._validations.append(metrics)

    def answer_sum(self, device: str, body: bytes | None) -> None:
        """Take a device's answer to the open phase of a sum, or None if it declines."""
        tasks = self._tasks[self.run.phase.kind] if self.run.phase else {}
        if tasks.get(device) == "pending":
            tasks[device] = "declined" if body is None else "accepted"
            if body is not None:
                self._bodies[device] = body

    def _is_open(self, device: str, round: int, kind: TaskKind) -> bool:
        in_round = round == self.run.round + (kind != "evaluate")
        return in_round and self._tasks[kind].get(device) == "pending"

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
        teachers, ready = self._stand_ins.keys(), set(self._devices.names)
        return Attendance(len(teachers), len(teachers - ready), len(ready - teachers), len(ready & self.news))

    def members(self) -> Members:
        heard = self.heard.union(self._devices.names)
        return Members(len(heard.union(self._enrolled.names)), len(heard))

    def idle(self, kind: TaskKind, since: int, most: int) -> list[str]:
        trained = {name for name, last in self.last_turns.items() if last >= since and kind == "train"}
        idle = self._devices.without(trained.union(self._tasks[kind]))
        drawn = first_drawn(idle, len(idle.names), self.run.settings.seed, self.run.round + 1)
        return sorted(drawn, key=lambda name: name not in self.news)[:most]

    def turns(self, phase: Phase) -> list[Turn]:
        statuses = self._tasks[phase.kind]
        return [turn._replace(status=statuses[name]) for name, turn in self._turns[phase.kind].items()]

    def stand_ins(self) -> list[StandIn]:
        absent = self._stand_ins.keys() - set(self._devices.names)
        return sorted(map(self._stand_ins.__getitem__, absent), key=lambda each: (-each.round, each.device))

    def old_stand_ins(self, round: int, most: int) -> list[StandIn]:
        old = (each for each in self._stand_ins.values() if each.round <= round)
        return sorted(old, key=lambda each: (-each.round, each.device))[:most]

    def head(self, digest: str) -> Head:
        return self.best if self.best and self.best.sha256 == digest else self.latest.head

    def label_means(self, head: Head) -> LabelMeans:
        assert self.means
        return self.means

    def tally(self, phase: Phase) -> Tally:
        return Tally(**Counter[str](self._tasks[phase.kind].values()))

    def checkpoint(self, phase: Phase) -> Checkpoint:
        return self.latest

    def updates(self, phase: Phase, head: Head) -> list[Update]:
        return self._updates

    def survey_answers(self, phase: Phase, head: Head) -> list[SurveyAnswer]:
        return self._answers

    def validations(self, phase: Phase) -> list[Metrics | None]:
        return self._validations

    def answers(self, phase: Phase) -> dict[str, bytes]:
        return self._bodies

    def declined(self, phase: Phase) -> list[str]:
        return [name for name, status in self._tasks[phase.kind].items() if status == "declined"]

    def transcript(self) -> Transcript:
        assert self._transcript
        return self._transcript

    def noisy_sums(self) -> Counter[str]:
        return self.charges

    def record(self, round: int) -> Round:
        return self._records[round]
