"""A run's next step. In a round, the schedule asks devices a query, and the aggregation totals the answers.

Each round has the query "train", and often "evaluate" after it. A run that sets itself has a "survey" before
its first round, and one with no last round may rest between two.
"""

from msgspec.structs import replace

from . import resting
from .ledger import Batch, Ledger, Step
from .run import Run


def next_step(run: Run, ledger: Ledger, now: float) -> Step | None:
    """What is due now, or None while the run has to wait."""
    step = _due(run, ledger, now) or _noting_a_stall(run, ledger, now)
    return step and completed(run, step, ledger)


def completed(run: Run, step: Step, ledger: Ledger) -> Step:
    """The step, with the counts that follow from it."""
    return resting.counting_rests(run, run.aggregation.asking(step, ledger))


def _due(run: Run, ledger: Ledger, now: float) -> Step | None:
    if run.paused or run.done:
        return None
    if run.resting:
        return resting.wake_if_due(run, ledger, now)
    if phase := run.phase:
        batch = Batch.of(run, ledger, now)
        step = phase.aggregation.advance(batch)
        return step if step or phase.kind in phase.aggregation.stages else phase.schedule.advance(batch)
    if resting.is_due(run) and not run.aggregation_state.owes_validation:
        return resting.rest(run, ledger, now)
    if run.aggregation.why_pausing(run, ledger, now):
        return None
    return run.schedule.open_round(run, ledger, now)


def _noting_a_stall(run: Run, ledger: Ledger, now: float) -> Step | None:
    """While no step is due: whether the run has waited a deadline for nothing but absent devices."""
    state, phase = run.schedule_state, run.phase
    if run.simulated or run.paused or run.done:
        return None
    is_short = not phase and (
        resting.is_kept_waiting(run, ledger) if run.resting else not ledger.arrivals().preparing
    )
    since = min(now if state.waiting_since is None else state.waiting_since, now) if is_short else None
    began = phase.started_at if phase else since
    stalled = began is not None and now >= began + (phase or run).settings.deadline_s
    stalled = stalled and not (phase and ledger.awaits_anyone_here(phase))
    if (since, stalled) == (state.waiting_since, state.stalled):
        return None
    return Step(replace(run, schedule_state=replace(state, waiting_since=since, stalled=stalled)))
