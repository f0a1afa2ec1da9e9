"""A run's next step. In a round, the schedule asks devices a query, and the aggregation totals the answers.

Each round has the query "train", and often "evaluate" after it. A run that sets itself has a "survey" before
its first round, and one with no last round may rest between two.
"""

from . import resting
from .ledger import Batch, Ledger, Step
from .run import Run


def next_step(run: Run, ledger: Ledger, now: float) -> Step | None:
    """What is due now, or None while the run has to wait."""
    if run.paused or run.done:
        return None
    if run.resting:
        return resting.wake_if_due(run, ledger, now)
    if run.phase:
        return run.phase.schedule.advance(Batch.of(run, ledger, now))
    if run.aggregation.is_pausing(run, now):
        return None
    if resting.is_due(run) and not run.aggregation_state.owes_validation:
        return resting.rest(run, ledger, now)
    return run.schedule.open_round(run, ledger, now)
