"""A simulated fleet that keeps to a timetable, under either schedule."""

import math
from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from ...federation.aggregation import aggregation_for
from ...federation.aggregation.plain import Update
from ...federation.history import Round
from ...federation.ledger import Checkpoint, Step, Turn
from ...federation.memory_ledger import MemoryLedger
from ...federation.rounds import next_step
from ...federation.run import Phase, Run
from ...federation.tuning.pooling import SurveyAnswer
from ...models.head import Head
from ...protocol.errors import EdgewitError
from ...protocol.messages import Metrics, TaskKind
from ...protocol.tensors import pack, unpack
from ..fleet import RoundResult, SimulatedFleet
from .timetable import Hours, Timetable


class _Job(msgspec.Struct, frozen=True):
    """A task in a device's hands. Its answer is worked out when it is given, and arrives at `done_at`."""

    done_at: float
    answer: Update | SurveyAnswer | Metrics | None


class _Carried(msgspec.Struct, frozen=True):
    """Training that is under way as a round ends. It has no `delta` if that will be refused."""

    turn: Turn
    done_at: float
    examples: int
    delta: bytes | None


class Moment(msgspec.Struct, frozen=True):
    """What resuming after a round needs, beside the heads. It is stored, so its fields' names are fixed."""

    now: float
    run: Run
    record: Round
    heard: set[str]
    last_turns: dict[str, int]
    carried: list[_Carried]


class TimedFleet:
    """`now` is the simulated time, in seconds from the run's start."""

    def __init__(self, fleet: SimulatedFleet, timetable: Timetable) -> None:
        if fleet.settings.secure_aggregation:
            raise EdgewitError(
                "The simulator does not time the phases of secure_aggregation. "
                "Leave out that setting, or devices' speeds and hours."
            )
        self._fleet, self._hours = fleet, Hours(timetable, list(fleet.devices), fleet.settings.seed)
        self.now = 0.0
        self._jobs: dict[tuple[TaskKind, str], _Job] = {}
        self._cohort: list[str] = []
        self._refused: list[str] = []
        self._asked: list[str] = []
        self._results: dict[str, Metrics | None] = {}
        self._earlier: list[Round] = []

    def run(self, start: Checkpoint, best: Head | None, moment: bytes | None) -> Iterator[RoundResult]:
        """Every round after `start`'s, which ended at `moment`."""
        fleet, given = self._fleet, self._fleet.settings
        run = fleet.run_at(start, best)
        settings = replace(
            run.settings, over_selection=given.over_selection, dp_ready_share=given.dp_ready_share
        )
        ledger = MemoryLedger(replace(run, settings=settings), start, list(fleet.devices))
        ledger.best, ledger.means = best, fleet.label_means
        if moment:
            self._resume(ledger, msgspec.msgpack.decode(moment, type=Moment))
        busy_at, online = self.now, None
        while not ledger.run.done:
            if online != (online := self._hours.online(self.now)):
                ledger.attend(online)
            while step := next_step(ledger.run, ledger, self.now):
                self._take(step, ledger)
                if step.record and ledger.run.phase is None:
                    yield self._result(step.record, ledger)
            if ledger.run.done:
                return
            busy_at, self.now = self.now if ledger.run.phase else busy_at, self._next_event(ledger)
            if self.now > busy_at + 2 * self._hours.cycle_s and ledger.run.phase is None:
                raise EdgewitError(
                    f"A synchronous round needs {aggregation_for(settings).least_ready()} devices online "
                    "together, and these never are. Set schedule=buffered, or have them online for longer."
                )
            self._deliver(ledger)

    def _take(self, step: Step, ledger: MemoryLedger) -> None:
        ledger.apply(step, self.now)
        self._fleet.follow(ledger)
        if step.ended:
            late = {key for key in self._jobs if key[0] == step.ended.kind and key[1] not in step.carried}
            self._jobs = {key: job for key, job in self._jobs.items() if key not in late}
        if step.record and step.run.phase and step.record.number < step.run.phase.round:
            self._earlier.append(step.record)
        for phase, names in [(step.run.phase, step.invited), *step.asked]:
            if phase and names:
                self._give(phase, names, ledger)

    def _give(self, phase: Phase, names: Sequence[str], ledger: MemoryLedger) -> None:
        fleet, head = self._fleet, ledger.latest.head
        if phase.kind == "survey":
            answers = {name: fleet.survey_answer(head, name) for name in names}
        elif phase.kind == "train":
            answers = {update.device: update for update in fleet.updates(head, names, phase.round)}
            self._asked += names
        else:
            answers = fleet.validate(names, head, ledger.best if ledger.run.rival else None)
        for name in names:
            in_hand = (self._jobs.get((kind, name)) for kind in ("survey", "evaluate", "train"))
            start = max((job.done_at for job in in_hand if job), default=self.now)
            self._jobs[phase.kind, name] = _Job(
                self._hours.done_at(name, phase.kind, start), answers.get(name)
            )

    def _next_event(self, ledger: MemoryLedger) -> float:
        times, phase = [job.done_at for job in self._jobs.values()], ledger.run.phase
        if phase:
            times.append(phase.deadline_at)
        if phase and phase.buffer:
            began = [phase.started_at, *(turn.issued_at for turn in ledger.in_hand())]
            times += [at + phase.settings.deadline_s for at in began]
        soonest = min((at for at in times if at > self.now), default=math.inf)
        return min(soonest, self._hours.next_arrival(self.now))

    def _deliver(self, ledger: MemoryLedger) -> None:
        closed = ledger.run.round
        for kind, name in [key for key, job in self._jobs.items() if job.done_at <= self.now]:
            answer = self._jobs.pop((kind, name)).answer
            if kind == "survey":
                assert answer is None or isinstance(answer, SurveyAnswer)
                ledger.answer_survey(name, closed + 1, answer)
            elif kind == "train":
                assert answer is None or isinstance(answer, Update)
                ledger.upload(name, closed + 1, answer)
                self._cohort.append(name)
                self._refused += [] if answer else [name]
            else:
                assert answer is None or isinstance(answer, Metrics)
                ledger.report(name, closed, answer)
                self._results[name] = answer

    def _result(self, record: Round, ledger: MemoryLedger) -> RoundResult:
        memories = {name: self._fleet.memories[name] for name in self._asked if name in self._fleet.memories}
        carried = []
        for turn in ledger.in_hand():
            job = self._jobs["train", turn.device]
            sent = (job.answer.examples, pack(job.answer.delta)) if isinstance(job.answer, Update) else None
            carried.append(_Carried(turn, job.done_at, *sent or (0, None)))
        moment = Moment(self.now, ledger.run, record, ledger.heard, ledger.last_turns, carried)
        result = RoundResult(
            *(ledger.latest, ledger.best, record, self._cohort, self._refused, self._results, memories),
            *(ledger.run, ledger.means),
            earlier=self._earlier,
            moment=msgspec.msgpack.encode(moment),
        )
        self._cohort, self._refused, self._asked, self._results, self._earlier = [], [], [], {}, []
        return result

    def _resume(self, ledger: MemoryLedger, moment: Moment) -> None:
        self.now, ledger.run = moment.now, moment.run
        ledger.heard, ledger.last_turns = moment.heard, moment.last_turns
        ledger.hand_back([each.turn for each in moment.carried], moment.record)
        for each in moment.carried:
            update = Update(each.turn.device, each.examples, unpack(each.delta)) if each.delta else None
            self._jobs["train", each.turn.device] = _Job(each.done_at, update)
