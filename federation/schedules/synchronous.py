"""Synchronous rounds (Bonawitz et al. 2019): a cohort is drawn, and has until a deadline to answer."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from ..history import counted
from ..kinds import aggregation_for
from ..ledger import Arrivals, Batch, Invitation, Ledger, Step
from ..queries import due_query, validation
from ..run import Phase, Run, restarted
from ..tuning.choosing import MOST_ROUNDS
from .drawing import draw_cohort, first_drawn
from .interface import Schedule
from .state import ScheduleState

GATHER_S = 3.0
"""How long the first round waits for enrolled devices that have not checked in."""

QUORUM_PATIENCE = 10
"""After this many deadlines, min_devices answers are a quorum, since the rest may have left for good."""

_MOST_SAMPLED_ROUNDS = 60


class Synchronous(Schedule):
    def open_round(self, run: Run, ledger: Ledger, now: float) -> Step | None:
        if run.aggregation_state.owes_validation:
            return _validate_again(run, ledger, now)
        ready, settings, aggregation, number = (
            ledger.count_ready(),
            run.settings,
            run.aggregation,
            run.round + 1,
        )
        if ready < self.least_ready():
            return None
        state = run.schedule_state
        if not state.gathered and (patience_s := self._gathering_s(ready, ledger.arrivals())):
            if state.gathering_since is None:
                return Step(replace(run, schedule_state=replace(state, gathering_since=now)))
            if now < state.gathering_since + patience_s:
                return None
        query = due_query(run, ready)
        if query.precedes_training:
            size = query.size(settings, len(run.labels))
            asked = first_drawn(ledger.candidates(), size, settings.seed, 0)
            if ready > size and settings.text_mu:  # the run may rest again without asking anyone else
                asked = list(dict.fromkeys(first_drawn(ledger.with_news(), size, settings.seed, 0) + asked))[
                    :size
                ]
            return _opened(run, query.kind, asked, len(asked), ledger, now)
        cohort = aggregation.own_cohort(run, ledger, number)
        if cohort is None:
            # Those with news go first, or the run would wake for them again and again.
            first = None if run.last_round else aggregation.willing(ledger.with_news(), run, ledger)
            candidates = aggregation.willing(ledger.candidates(), run, ledger)
            return _opened(run, "train", *draw_cohort(candidates, settings, number, first), ledger, now)
        is_enough = len(cohort) >= aggregation.least_updates()
        return _opened(run, "train", cohort, len(cohort), ledger, now) if is_enough else None

    def advance(self, batch: Batch) -> Step | None:
        phase, tally, now = batch.phase, batch.tally, batch.now
        has_quorum = tally.accepted + tally.refused >= _quorum(batch)  # a refused device has had its say
        has_quorum &= tally.accepted >= phase.aggregation.least_answers(phase)
        is_waiting = tally.pending and now < phase.deadline_at
        if tally.accepted < phase.wanted and (is_waiting or not has_quorum):
            return None if is_waiting else _ask_more(batch)
        step = phase.aggregation.close(batch)
        assert step.ended
        if now >= phase.deadline_at:
            return replace(step, ended=replace(step.ended, overdue_if_asked_by=math.inf))
        if phase.waited_s:  # others were asked in their place
            return replace(step, ended=replace(step.ended, overdue_if_asked_by=now - self.span_s()))
        return step

    def may_advance(self, phase: Phase, ledger: Ledger) -> bool:
        if not ledger.any_pending(phase):
            return True
        return phase.invited > phase.wanted and ledger.tally(phase).accepted >= phase.wanted

    def after_training(self, batch: Batch, step: Step, trained: Sequence[str]) -> Step:
        if not trained or step.run.head == batch.run.head:
            return replace(step, run=validation.after_round(step.run, None))
        following = _validate(step.run, trained, batch.ledger, batch.now)
        return replace(step, run=following.run, asked=following.asked, note=following.note)

    def cohort_size(self, devices: int) -> int:
        return min(self.settings.cohort_size or devices, devices)

    def most_rounds(self, devices: int) -> int:
        return _MOST_SAMPLED_ROUNDS if self.cohort_size(devices) < devices else MOST_ROUNDS

    def least_ready(self) -> int:
        return aggregation_for(self.settings).least_ready()[0]

    def describe(self, batch: Batch, away: int) -> str:
        phase, tally, needed = batch.phase, batch.tally, _quorum(batch)
        query, left = phase.query, f"{batch.left_s:.0f} s"
        told = (
            f"{query.title.format(phase.round)} has {tally.accepted} of {counted(phase.wanted, query.noun)}"
        )
        if phase.kind != "train":
            return f"{told}, and waits up to {left} more."
        if not needed:
            ending = f"It closes within {left}, however many arrive."
        elif tally.accepted + tally.refused >= needed:
            ending = f"It has its quorum, and closes within {left}."
        elif tally.pending and batch.ledger.candidates(beside=phase).names:
            ending = f"It needs {needed} for a quorum, or it asks other devices in {left}."
        elif tally.pending > away and not phase.waited_s:
            ending = f"It needs {needed} for a quorum, and waits for the {tally.pending} that it has asked."
        else:
            ending = f"It needs {needed} for a quorum, and no other device is ready to be asked."
            if 1 < needed == phase.aggregation.least_updates():
                ending += " To go on with fewer, lower min_devices with `edgewit coordinator set`."
        gone = f" Of those asked, {away:,} {'is' if away == 1 else 'are'} away." if away else ""
        return f"{told}.{gone} {ending}"

    def why_waiting(self, run: Run, ledger: Ledger) -> str:
        ready, (needed, setting) = ledger.count_ready(), run.aggregation.least_ready()
        if ready < needed:
            return f"A round needs {counted(needed, 'ready device')} ({setting}), and has {ready}."
        gathering = f"Round {run.round + 1} starts once the devices that are on their way are in."
        return run.aggregation.why_waiting(run, ledger) or gathering

    def _gathering_s(self, ready: int, arrivals: Arrivals) -> float:
        """How long a first round waits. A short run could end before a device that is encoding has a turn."""
        patience_s = self.span_s() if arrivals.preparing else GATHER_S if arrivals.unheard else 0
        return min(patience_s, GATHER_S) if 0 < self.settings.cohort_size <= ready else patience_s


def _opened(run: Run, kind: str, devices: Sequence[str], wanted: int, ledger: Ledger, now: float) -> Step:
    phase = run.new_phase(kind, len(devices), wanted, ledger.count_ready(), now)
    run, phase = run.aggregation.begin(run, phase, devices, ledger)
    run = replace(run, phase=phase, schedule_state=ScheduleState(gathered=True))
    return Step(run, asked=[Invitation(phase, devices, afresh=True)])


def _validate(run: Run, drawn: Sequence[str], ledger: Ledger, now: float) -> Step:
    """Open the validation of the latest head, if that is due."""
    is_wanted = run.aggregation_state.owes_validation or validation.is_wanted(run)
    if step := run.aggregation.instead_of_validating(run, is_wanted, ledger, now):
        return step
    if not is_wanted:
        return Step(validation.after_round(run, None))
    judges = run.aggregation.judges(run, drawn, ledger)
    return _opened(run, "evaluate", judges, len(judges), ledger, now)


def _validate_again(run: Run, ledger: Ledger, now: float) -> Step | None:
    is_short = ledger.count_ready() < run.aggregation.least_updates()
    if (
        is_short and not run.aggregation.is_private
    ):  # with noise, they may be out of budget and never come back
        return None
    candidates = run.aggregation.willing(ledger.candidates(), run, ledger)
    drawn, wanted = draw_cohort(candidates, run.settings, run.round)
    step = _validate(run, drawn[:wanted], ledger, now)
    return None if step.run == run else step


def _quorum(batch: Batch) -> int:
    """The answers that let a phase end at its deadline."""
    phase, run = batch.phase, batch.run
    settings, aggregation = phase.settings, phase.aggregation
    if phase.kind != "train":  # texts have paid for what it is to decide, so a run that has time waits
        waits = settings.text_mu and run.period.start and batch.tally.pending and not run.last_round
        return aggregation.least_updates() if waits else 0
    share = math.ceil(phase.wanted * settings.quorum - 1e-9)
    if phase.waited_s / settings.deadline_s > QUORUM_PATIENCE - 1.001:  # this is the last of them
        share = min(share, settings.min_devices)
    return max(share, aggregation.least_updates())


def _ask_more(batch: Batch) -> Step | None:
    """With no quorum by the deadline, or from all who were asked: keep what has come, and ask others."""
    phase = batch.phase
    spare = batch.ledger.candidates(beside=phase).without(phase.aggregation.barred(batch))
    if not spare.names and batch.left_s:
        return None
    more = first_drawn(spare, phase.wanted - batch.tally.accepted, phase.settings.seed, phase.round)
    used_s = phase.settings.deadline_s - batch.left_s
    phase = replace(phase, invited=phase.invited + len(more), waited_s=phase.waited_s + used_s)
    return Step(restarted(replace(batch.run, phase=phase), batch.now), asked=[Invitation(phase, more)])
