"""Driving a live run's rounds: the store is their ledger, and each step is written back to it.

A step is taken inside a transaction, so a crash leaves the run before it or after it, never within it.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from ..federation.answers import Answer
from ..federation.history import Round
from ..federation.ledger import Arrivals, Attendance, Candidates, Checkpoint, Members, Step, Tally, Turn
from ..federation.rounds import next_step
from ..federation.run import Phase, Run, postponed
from ..federation.strategies.calls import StrategyError
from ..models.head import Head
from ..models.survey import LabelMeans
from .store import Store
from .store.roster import MEMBER_S

TICK_S = 0.1

_LONGEST_SILENCE_S = 2.0
"""A runner that was not called for longer was frozen or asleep, or its clock was set."""


class Runner:
    """The one thing that moves rounds on. It is called on each tick, and when an answer may end a phase."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._called_at: float | None = None

    def advance(self, now: float) -> Run:
        """Take the step that is due and, if that ends a round, open the next."""
        store = self._store
        with store.transaction():
            run = store.run()
            if run.simulated:
                return run
            silence_s = 0.0 if self._called_at is None else now - self._called_at
            if abs(silence_s) > _LONGEST_SILENCE_S:  # no device could answer meanwhile
                run = store.save_run(postponed(run, silence_s))
            if run.phase and run.phase.schedule.can_spare_the_gone(
                run, run.phase, StoreLedger(store, run, now)
            ):
                store.tasks.decline_for_the_gone(run.phase, now)
            try:
                while step := next_step(run, StoreLedger(store, run, now), now):
                    run = apply_step(store, step, now)
                    if step.asked:
                        break
            except StrategyError as error:  # the step wrote nothing, so the round and its uploads are kept
                run = store.save_run(run, paused=True, failure=str(error))
                store.events.add("pause", run.round, f"{error} So the run paused itself.", now)
            self._called_at = now
        return run


def may_advance(store: Store, run: Run) -> bool:
    """Whether an answer that has just been taken may have made a step due."""
    return run.phase is not None and run.phase.schedule.may_advance(run.phase, StoreLedger(store, run, 0.0))


def apply_step(store: Store, step: Step, now: float) -> Run:
    run, before = step.run, store.run()
    if ended := step.ended:
        store.tasks.carry(ended.phase, ended.carried)
        if ended.overdue_if_asked_by is not None:
            store.devices.note_missed_deadline(ended.phase, ended.overdue_if_asked_by)
        store.tasks.end(ended.phase)
        store.sums.save_transcript(ended.transcript)
    store.devices.credit(step.credited)
    store.sums.charge(Counter(step.charged))
    if step.note:
        store.events.add("sum", run.round, step.note, now)
    for head in step.heads:
        store.add_head(head, run.bundle)
    if step.checkpoint:
        store.add_head(step.checkpoint.head, run.bundle)
        store.save_strategy_state(
            (step.ended.phase if step.ended else run).settings.strategy, step.checkpoint.strategy_state
        )
        store.prune(run)
    if step.label_means:
        store.save_label_means(step.label_means)
    if step.record:
        store.save_round(step.record)
    for invitation in step.asked:
        store.tasks.issue(invitation, now)
        if invitation.phase.kind in ("count", "train"):
            store.devices.note_asked(invitation.phase)
    if run.resting != before.resting:
        kind, told = (
            ("rest", "The run went to rest.") if run.resting else ("wake", f"The run woke, {step.cause}.")
        )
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

    def idle(self, kind: str, since: int, most: int) -> list[str]:
        return self.store.roster.idle(self.run, self.now, self.store.tasks.devices_asked(kind, since), most)

    def turns(self, phase: Phase) -> list[Turn]:
        return self.store.tasks.turns(phase)

    def head(self, digest: str) -> Head:
        return self.store.head(digest)

    def label_means(self, head: Head) -> LabelMeans:
        return LabelMeans.parse(self.store.label_means_data(self.run.label_means) or b"", head)

    def tally(self, phase: Phase) -> Tally:
        return self.store.tasks.tally(phase)

    def any_pending(self, phase: Phase) -> bool:
        return self.store.tasks.any_pending(phase)

    def awaits_anyone_here(self, phase: Phase) -> bool:
        return self.tally(phase).pending > self.store.tasks.count_awaited_but_away(phase, self.now)

    def checkpoint(self, phase: Phase) -> Checkpoint:
        return self.store.checkpoint(self.run, phase.settings.strategy)

    def answers(self, phase: Phase) -> list[Answer]:
        return self.store.tasks.answers(phase)

    def transcript(self) -> bytes:
        return self.store.sums.transcript() or b""

    def keys(self, first: Sequence[str], most: int) -> dict[str, bytes]:
        names = dict.fromkeys([*first[:most], *self.store.roster.last_heard(self.now, 2 * most)])
        return dict(list(self.store.sums.keys(list(names)).items())[:most])

    def floors(self) -> dict[str, int]:
        return self.store.sums.floors(self.now - MEMBER_S)

    def noisy_sums(self) -> dict[str, int]:
        return self.store.roster.charges()

    def record(self, round: int) -> Round:
        return self.store.rounds(round, round)[0]
