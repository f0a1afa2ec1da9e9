"""A run with no last round trains while that helps, rests, and wakes when there is more to learn."""

import math

from msgspec.structs import replace

from .ledger import Checkpoint, Ledger, Step
from .run import Period, Run, with_tuning
from .tuning.choosing import most_rounds
from .tuning.planning import after_period, usual_rounds
from .tuning.progress import PATIENCE, has_converged
from .tuning.state import GROWTH

LEAST_REST_S = 30.0
"""So that someone who rates text after text does not start a round with each."""

_BRIEF_PATIENCE = 2
_LEAST_VALIDATIONS = 20


def last_round_of_period(run: Run) -> int:
    """The round by which the run ends or rests, at the latest."""
    if run.last_round:
        return run.last_round
    start, settings = run.period.after_round, run.settings
    length = max(most_rounds(settings, run.tuning), _LEAST_VALIDATIONS * settings.evaluate_every)
    if settings.text_mu:
        length = usual_rounds(settings, run.tuning) // (2 if run.period.is_brief else 1)
    if run.affordable_rounds is not None:  # each period leaves half of the budget for later ones
        length = min(length, math.ceil((run.affordable_rounds - start) / 2))
    return start + max(length, 1)


def is_due(run: Run) -> bool:
    if run.last_round:
        return False
    if run.round >= last_round_of_period(run):
        return True
    if run.aggregation.is_private or run.settings.text_mu:  # noise hides whether a round has helped
        return False
    if run.period.is_brief:
        return run.period.stalls >= _BRIEF_PATIENCE
    return has_converged(run.tuning) if run.tuning else run.period.stalls >= PATIENCE


def rest(run: Run, ledger: Ledger, now: float) -> Step:
    """Later training goes on from the served head."""
    run = replace(run, period=replace(run.period, rested_at=now))
    if run.served == run.head:
        return Step(run)
    checkpoint = Checkpoint(run.round, ledger.head(run.served))
    return Step(replace(run, head=run.served, resets=run.resets + 1), checkpoint=checkpoint)


def counting_rests(before: Run, step: Step) -> Step:
    """Each rest or end lets texts spend more of their budgets, and leaves them less."""
    run = step.run
    if not (run.done or run.resting) or before.resting:
        return step
    tuning = run.tuning
    if tuning and tuning.census and run.round > run.period.after_round:
        tuning = replace(tuning, census=after_period(tuning.census))
    return replace(step, run=replace(run, rests=run.rests + 1, tuning=tuning))


def wake_if_due(run: Run, ledger: Ledger, now: float) -> Step | None:
    rested_s, settings = abs(now - (run.period.rested_at or 0)), run.settings  # a clock may be set back
    if run.aggregation.is_private:
        return Step(woken(run)) if rested_s >= settings.rest_s else None
    if rested_s < min(LEAST_REST_S, settings.rest_s):
        return None
    here = ledger.attendance()
    if not here.with_news or ledger.count_ready() < run.schedule.least_ready():
        return None
    return Step(woken(run, brief=here.newcomers < (GROWTH - 1) * here.contributors))


def woken(run: Run, *, brief: bool = False) -> Run:
    """The run at the start of a new period of training, as after anything that the operator changes."""
    run = replace(run, period=Period(after_round=run.round, is_brief=brief))
    if run.tuning is None:
        return run
    return with_tuning(
        run, replace(run.tuning, is_stale=True, stalls=0, trial_gain=None, slowdowns=int(brief))
    )


def what_wakes(run: Run) -> str:
    """For people, of a run that is resting. Every check-in's answer carries it, so it is short."""
    if not run.aggregation.is_private:
        return "It wakes for new or changed examples, a new device, or its operator."
    rest_s = run.settings.rest_s
    rest = f"{rest_s / 3600:.3g} h" if rest_s >= 3600 else f"{rest_s:.4g} s"
    return f"It is private, so it wakes only after {rest}, or for its operator."
