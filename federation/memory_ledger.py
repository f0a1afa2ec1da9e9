"""A ledger in memory, for a fleet whose devices are all ready all the time."""

from collections import Counter
from collections.abc import Sequence

from ..models.head import Head
from ..protocol.messages import Metrics, TaskKind
from .aggregation.plain import Update
from .history import Round
from .ledger import Arrivals, Candidates, Checkpoint, Step, Tally, TaskStatus
from .run import Phase, Run
from .tuning.pooling import SurveyAnswer


class MemoryLedger:
    """It holds the tasks of the open phase, and the last round's record."""

    def __init__(self, run: Run, latest: Checkpoint, devices: Sequence[str]) -> None:
        self.run, self.latest = run, latest
        self._devices = Candidates.of(devices)
        self._tasks: dict[str, TaskStatus] = {}
        self._updates: list[Update] = []
        self._answers: list[SurveyAnswer] = []
        self._validations: list[Metrics | None] = []
        self._records: dict[int, Round] = {}

    def apply(self, step: Step) -> None:
        if step.ended:
            self._tasks, self._updates, self._answers, self._validations = {}, [], [], []
        if step.record:
            self._records = {step.record.number: step.record}
        self._tasks |= dict.fromkeys(step.invited, "pending")
        self.run, self.latest = step.run, step.checkpoint or self.latest

    def upload(self, device: str, round: int, update: Update | None) -> None:
        """Take a device's update, or None for one that failed the checks."""
        if self._is_open(device, round, "train"):
            self._tasks[device] = "accepted" if update else "refused"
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

    def record(self, round: int) -> Round:
        return self._records[round]
