"""A run's next step. In a round, the schedule asks devices a query, and the aggregation totals the answers.

Each round has the query "train", and often "evaluate" after it. A run that sets itself has a "survey" before
its first round, and one with no last round may rest between two.
"""

from . import resting
from .ledger import Batch, Ledger, Step
from .run import Run


def next_step(run: Run, ledger: Ledger, now: float) -> Step | None:
    """What is due now, or None while the run has to wait."""
    step = _due(run, ledger, now)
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
