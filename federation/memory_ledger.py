"""A ledger in memory, for a fleet whose devices are all ready unless it is told otherwise."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from ..models.head import Head
from ..models.survey import LabelMeans
from ..protocol.messages import Metrics, TaskKind
from .absence import StandIn
from .aggregation.plain import Update
from .history import Round
from .ledger import Arrivals, Attendance, Candidates, Checkpoint, Step, Tally, TaskStatus
from .run import Phase, Run
from .secure.transcript import Transcript
from .tuning.pooling import SurveyAnswer


class MemoryLedger:
    """It holds the tasks of the open phase, and the last round's record."""

    def __init__(self, run: Run, latest: Checkpoint, devices: Sequence[str]) -> None:
        self.run, self.latest = run, latest
        self.best: Head | None = None
        self.means: LabelMeans | None = None
        self.news: set[str] = set()
        self.charges = Counter[str]()
        self._devices = Candidates.of(devices)
        self._bodies: dict[str, bytes] = {}
        self._transcript: Transcript | None = None
        self._stand_ins: dict[str, StandIn] = {}
        self._tasks: dict[str, TaskStatus] = {}
        self._updates: list[Update] = []
        self._answers: list[SurveyAnswer] = []
        self._validations: list[Metrics | None] = []
        self._records: dict[int, Round] = {}

    def apply(self, step: Step) -> None:
        if step.ended:
            self._tasks, self._updates, self._answers, self._validations = {}, [], [], []
            self._bodies, self._transcript = {}, step.transcript
        self.charges.update(step.charged)
        if step.record:
            self._records = {step.record.number: step.record}
        self._tasks |= dict.fromkeys(step.invited, "pending")
        self.run, self.latest = step.run, step.checkpoint or self.latest
        self.means = step.label_means or self.means
        self.best = self.latest.head if self.run.best == self.run.head else step.best or self.best
        self._stand_ins |= {each.device: each for each in step.stand_ins}
        if content := step.all_content:
            self._stand_ins = {name: replace(each, tensors=content) for name, each in self._stand_ins.items()}

    def attend(self, ready: Sequence[str]) -> None:
        """From now on, these devices are the ready ones."""
        self._devices = Candidates.of(ready)

    def upload(self, device: str, round: int, update: Update | None) -> None:
        """Take a device's update, or None for one that failed the checks."""
        if self._is_open(device, round, "train"):
            self._tasks[device] = "accepted" if update else "refused"
            self.news.discard(device)
            if update:
                self._updates.append(update)

    def answer_survey(self, device: str, round: int, answer: SurveyAnswer | None) -> None:
        if self._is_open(device, round, "survey"):
            self._tasks[device] = "accepted" if answer else "refused"
            if answer:
                self._answers.append(answer)

    def report(self, device: str, round: int, metrics: Metrics | None) -> None:
        if self._is_open(device, round, "evaluate"):
            self._tasks[device] = "accepted"
            self._validations.append(metrics)

    def answer_sum(self, device: str, body: bytes | None) -> None:
        """Take a device's answer to the open phase of a sum, or None if it declines."""
        if self._tasks.get(device) == "pending":
            self._tasks[device] = "declined" if body is None else "accepted"
            if body is not None:
                self._bodies[device] = body

    def _is_open(self, device: str, round: int, kind: TaskKind) -> bool:
        phase = self.run.phase
        in_phase = phase is not None and (phase.round, phase.kind) == (round, kind)
        return in_phase and self._tasks.get(device) == "pending"

    def count_ready(self) -> int:
        return len(self._devices.names)

    def arrivals(self) -> Arrivals:
        return Arrivals()

    def candidates(self, beside: Phase | None = None) -> Candidates:
        if beside is None:
            return self._devices
        return Candidates.of([name for name in self._devices.names if name not in self._tasks])

    def with_news(self) -> Candidates:
        return Candidates.of([name for name in self._devices.names if name in self.news])

    def attendance(self) -> Attendance:
        teachers, ready = self._stand_ins.keys(), set(self._devices.names)
        return Attendance(len(teachers), len(teachers - ready), len(ready - teachers), len(ready & self.news))

    def stand_ins(self) -> list[StandIn]:
        absent = self._stand_ins.keys() - set(self._devices.names)
        return sorted(map(self._stand_ins.__getitem__, absent), key=lambda each: (-each.round, each.device))

    def head(self, digest: str) -> Head:
        return self.best if self.best and self.best.sha256 == digest else self.latest.head

    def label_means(self, head: Head) -> LabelMeans:
        assert self.means
        return self.means

    def tally(self, phase: Phase) -> Tally:
        return Tally(**Counter[str](self._tasks.values()))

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
        return [name for name, status in self._tasks.items() if status == "declined"]

    def transcript(self) -> Transcript:
        assert self._transcript
        return self._transcript

    def noisy_sums(self) -> Counter[str]:
        return self.charges

    def record(self, round: int) -> Round:
        return self._records[round]
