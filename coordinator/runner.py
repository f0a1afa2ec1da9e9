"""Driving a live run's rounds: the store is their ledger, and each step is written back to it.

A step is taken inside a transaction, so a crash leaves the run before it or after it, never within it.
"""

import math
from collections import Counter
from dataclasses import dataclass

from ..federation.absence import StandIn, most_kept
from ..federation.aggregation.plain import Update
from ..federation.history import Round
from ..federation.labels import decode_update
from ..federation.ledger import Arrivals, Attendance, Candidates, Checkpoint, Members, Step, Tally, Turn
from ..federation.rounds import next_step
from ..federation.run import Phase, Run
from ..federation.schedules.synchronous import postponed
from ..federation.secure.transcript import Transcript
from ..federation.strategies.calls import StrategyError
from ..federation.tuning.pooling import SurveyAnswer
from ..models.head import Head
from ..models.survey import LabelMeans
from ..protocol.messages import Metrics, TaskKind
from .store import Store

TICK_S = 0.1

_LONGEST_SILENCE_S = 2.0
"""A runner that was not called for longer was frozen or asleep, or its clock was set."""


class Runner:
    """The one thing that moves rounds on. It is called on each tick, and when an answer may end a phase."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._called_at: float | None = None

    def advance(self, now: float) -> None:
        """Take the step that is due and, if that ends a round, open the next."""
        store = self._store
        with store.transaction():
            run = store.run()
            if run.simulated:
                return
            silence_s = 0.0 if self._called_at is None else now - self._called_at
            if abs(silence_s) > _LONGEST_SILENCE_S:  # no device could answer meanwhile
                run = store.save_run(postponed(run, silence_s))
            if run.phase and _can_do_without(run, run.phase):
                store.tasks.decline_for_the_gone(run.phase, now)
            try:
                while step := next_step(run, StoreLedger(store, run, now), now):
                    run = apply_step(store, step, now)
                    if run.phase and not run.phase.buffer:
                        break
            except StrategyError as error:  # the step wrote nothing, so the round and its uploads are kept
                store.save_run(run, paused=True, failure=str(error))
            self._called_at = now

    def may_be_over(self, phase: Phase) -> bool:
        """A quick test to make after each answer, so that a round's cost stays linear in its cohort."""
        tasks = self._store.tasks
        if phase.buffer or not tasks.any_pending(phase):  # any answer frees a place in a buffered round
            return True
        return phase.invited > phase.wanted and tasks.tally(phase).accepted >= phase.wanted


def _can_do_without(run: Run, phase: Phase) -> bool:
    """Whether a phase loses nothing by giving up on devices that seem to have gone."""
    if phase.buffer:  # it waits for no one, and they may yet come back
        return False
    return phase.kind == "keys" if phase.sum else phase.kind == "survey" and run.label_means is not None


def apply_step(store: Store, step: Step, now: float) -> Run:
    run, before = step.run, store.run()
    if step.ended:
        if step.ended.buffer:
            store.tasks.carry(step.ended, step.carried)
        elif now >= step.ended.deadline_at:
            store.devices.note_missed_deadline(step.ended, asked_by=math.inf)
        elif step.ended.waited_s:  # others were asked in their place
            store.devices.note_missed_deadline(step.ended, asked_by=now - step.ended.settings.deadline_s)
        store.tasks.end(step.ended)
        store.sums.save_transcript(step.transcript)
    store.sums.charge(Counter(step.charged))
    if step.note:
        store.events.add("sum", run.round, step.note, now)
    if step.best:
        store.add_head(step.best, run.bundle)
    if step.checkpoint:
        store.add_head(step.checkpoint.head, run.bundle)
        store.save_strategy_state((step.ended or run).settings.strategy, step.checkpoint.strategy_state)
        store.attendance.save_stand_ins(
            step.stand_ins, 0 if run.last_round else most_kept(step.checkpoint.head), now
        )
        store.prune(run)
    if step.all_content:
        store.attendance.replace_stand_ins(step.all_content)
    if step.label_means:
        store.save_label_means(step.label_means)
    if step.record:
        store.save_round(step.record)
        if step.record.accepted and step.ended and step.ended.sum and step.ended.purpose == "train":
            store.devices.note_summed(step.record.number)
    if run.phase and step.invited:
        if step.ended or not before.phase:
            store.tasks.supersede(run.phase)
        store.tasks.issue(run.phase, step.invited, step.briefs, now)
        if run.phase.kind == "train" and not run.last_round:
            store.attendance.note_asked(run.phase.round)
    if run.phase and run.phase.buffer and run.phase.kind == "survey" and not before.phase:
        store.tasks.supersede(run.phase)
    for part, names in step.asked:
        store.tasks.issue(part, names, {}, now)
        if part.kind == "train":
            store.attendance.note_asked(part.round)
    if run.resting != before.resting:
        kind, told = ("rest", "The run went to rest.") if run.resting else ("wake", "The run woke.")
        store.events.add(kind, run.round, told, now)
    return store.save_run(run)


@dataclass(frozen=True)
class StoreLedger:
    """A `federation.ledger.Ledger` over the store."""

    store: Store
    run: Run
    now: float

    def count_ready(self) -> int:
        return self.store.roster.count_ready(self.run, self.now)

    def arrivals(self) -> Arrivals:
        return self.store.roster.arrivals(self.run, self.now)

    def candidates(self, beside: Phase | None = None) -> Candidates:
        return self.store.roster.ready(self.run, self.now, beside)

    def with_news(self) -> Candidates:
        return self.store.roster.with_news(self.run, self.now)

    def attendance(self) -> Attendance:
        return self.store.roster.attendance(self.run, self.now)

    def members(self) -> Members:
        return self.store.roster.members(self.now)

    def idle(self, kind: TaskKind, since: int, most: int) -> list[str]:
        return self.store.roster.idle(self.run, self.now, self.store.tasks.devices_asked(kind, since), most)

    def turns(self, phase: Phase) -> list[Turn]:
        return self.store.tasks.turns(phase)

    def stand_ins(self) -> list[StandIn]:
        return self.store.attendance.stand_ins(self.run, self.now)

    def old_stand_ins(self, round: int, most: int) -> list[StandIn]:
        return self.store.attendance.old_stand_ins(round, most)

    def head(self, digest: str) -> Head:
        return self.store.head(digest)

    def label_means(self, head: Head) -> LabelMeans:
        return LabelMeans.parse(self.store.label_means_data(self.run.label_means) or b"", head)

    def tally(self, phase: Phase) -> Tally:
        return self.store.tasks.tally(phase)

    def checkpoint(self, phase: Phase) -> Checkpoint:
        return self.store.checkpoint(self.run, phase.settings.strategy)

    def updates(self, phase: Phase, head: Head) -> list[Update]:
        return [
            Update(
                device, examples, decode_update(body, phase.settings.codec, head, self.run), staleness=stale
            )
            for device, examples, body, stale in self.store.tasks.uploads(phase)
        ]

    def survey_answers(self, phase: Phase, head: Head) -> list[SurveyAnswer]:
        uploads = self.store.tasks.uploads(phase)
        return [
            SurveyAnswer(each.device, each.examples, LabelMeans.parse(each.body, head)) for each in uploads
        ]

    def validations(self, phase: Phase) -> list[Metrics | None]:
        return self.store.tasks.validations(phase)

    def answers(self, phase: Phase) -> dict[str, bytes]:
        return {upload.device: upload.body for upload in self.store.tasks.uploads(phase)}

    def declined(self, phase: Phase) -> list[str]:
        return self.store.tasks.declined(phase)

    def transcript(self) -> Transcript:
        return self.store.sums.transcript()

    def noisy_sums(self) -> dict[str, int]:
        return self.store.roster.charges()

    def record(self, round: int) -> Round:
        return self.store.rounds(round, round)[0]
