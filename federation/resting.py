"""A run with no last round trains while that helps, rests, and wakes when there is more to learn."""

import math

import numpy as np
from msgspec.structs import replace

from .history import counted
from .ledger import Attendance, Batch, Checkpoint, Ledger, Step
from .run import Period, Run, with_tuning
from .tuning.choosing import most_rounds
from .tuning.planning import usual_rounds
from .tuning.progress import PATIENCE, has_converged
from .tuning.state import GROWTH, TuningState

LEAST_REST_S = 30.0
"""So that someone who rates text after text does not start a round with each."""

_NOTICEABLE_LOSS = 0.1
_BRIEF_PATIENCE = 2
_LEAST_VALIDATIONS = 20


def last_round_of_period(run: Run) -> int:
    """The round by which the run ends or rests, at the latest."""
    if run.last_round:
        return run.last_round
    start, settings = run.period.after_round, run.settings
    length = max(most_rounds(settings, run.tuning), _LEAST_VALIDATIONS * settings.evaluate_every)
    if settings.text_mu:
        length = usual_rounds(settings, run.tuning)
    length = run.period.rounds or length
    if run.affordable_rounds is not None:  # each period leaves half of the budget for later ones
        length = min(length, math.ceil((run.affordable_rounds - start) / 2))
    return start + max(length, 1)


def is_past_halfway(run: Run) -> bool:
    return 2 * run.round >= run.period.after_round + last_round_of_period(run)


def is_due(run: Run) -> bool:
    if run.last_round:
        return False
    if run.round >= last_round_of_period(run):
        return True
    if (
        run.period.rounds or run.settings.dp_noise or run.settings.text_mu
    ):  # noise hides whether one has helped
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


def ended_at_rest(batch: Batch, run: Run, note: str = "") -> Step:
    """The step that closes a query, after which there is nothing to train on."""
    step = rest(run, batch.ledger, batch.now)
    return batch.ended(step.run, checkpoint=step.checkpoint, note=note)


def unanswered(run: Run) -> Run:
    """After a query that came to nothing. Devices find that they have missed a period, and wake the run."""
    memory = replace(run.memory, latest=run.memory.next_id(is_simulated=run.simulated))
    return run if run.last_round else replace(run, memory=memory, period=replace(run.period, has_failed=True))


def counting_rests(before: Run, step: Step) -> Step:
    """Each rest or end lets texts spend more of their budgets. Those of the period now count as learned."""
    run = step.run
    if not (run.done or run.resting) or before.resting:
        return step
    has_learned = run.round > run.period.after_round and not run.period.has_failed
    memory = run.memory.after_period(run.round) if has_learned else run.memory
    return replace(step, run=replace(run, rests=run.rests + 1, memory=memory))


def wake_if_due(run: Run, ledger: Ledger, now: float) -> Step | None:
    rested_s, settings = abs(now - (run.period.rested_at or 0)), run.settings  # a clock may be set back
    if run.aggregation.is_private:
        return Step(woken(run), cause="because its rest was over") if rested_s >= settings.rest_s else None
    here = ledger.attendance()
    if here.gone < run.memory.gone:
        return Step(replace(run, memory=replace(run.memory, gone=here.gone)))
    if _has_lost_many(run, here) and ledger.count_ready() >= run.aggregation.least_together(run, ledger):
        awake = woken(_without_the_gone(run, here))
        cause = f"to learn again without {counted(here.gone - run.memory.gone, 'device')} that had gone"
        return Step(replace(awake, period=replace(awake.period, relearns=True)), cause=cause)
    is_for_newcomer = here.newcomers and run.round > run.period.after_round
    if rested_s < min(LEAST_REST_S, settings.rest_s) and not is_for_newcomer:
        return None
    if not here.with_news or not run.schedule.may_start(ledger):
        return None
    cohort = int(np.bitwise_xor.reduce(ledger.candidates().keys)) >> 1
    awake = woken(run, brief=here.newcomers < (GROWTH - 1) * here.contributors)
    # Without budgets the same texts train again and again, and would wear the absent's away step by step.
    start = run.period.start if cohort == run.period.cohort and not settings.text_mu else None
    period = replace(awake.period, cohort=cohort, start=start or awake.period.start)
    cause = f"for {counted(here.with_news, 'device')} with examples that it may not have seen"
    cause += f", and {counted(here.newcomers, 'new device')}" * bool(here.newcomers)
    return Step(replace(awake, period=period), cause=cause)


def is_kept_waiting(run: Run, ledger: Ledger) -> bool:
    """Whether a resting run would wake if more devices were there."""
    return bool(ledger.attendance().with_news) and not run.schedule.may_start(ledger)


def _has_lost_many(run: Run, here: Attendance) -> bool:
    """What one of a great many devices has taught is not worth the others' budgets to undo."""
    lost = here.gone - run.memory.gone
    return lost > _NOTICEABLE_LOSS * (here.contributors + lost)


def _without_the_gone(run: Run, here: Attendance) -> Run:
    """Their part cannot be taken out of the means or the head, so all is surveyed and learned again.

    The counts keep only the share of the devices that are absent, since nothing else holds their labels.
    """
    share = here.absent / (here.contributors + here.gone - run.memory.gone)
    if run.tuning and (census := run.tuning.census):
        counts = tuple(max(share * count, 1e-3) for count in census.counts)
        census = replace(census, counts=counts, unsurveyed=(0.0,) * len(counts))
        run = replace(run, tuning=replace(run.tuning, census=census))
    return replace(run, memory=replace(run.memory.back_to(0), surveyed=(), gone=here.gone))


def woken(run: Run, *, brief: bool = False) -> Run:
    """The run at the start of a new period of training, as after anything that the operator changes."""
    start = run.served if run.round or run.rests else None
    run = replace(run, period=Period(after_round=run.round, is_brief=brief, start=start))
    if run.last_round:  # it goes on only for its operator, who asks for more than the new texts
        run = replace(run, memory=replace(run.memory, learned={}))
    if not run.settings.text_mu:  # with it, a period gets its id from its survey
        run = replace(run, memory=replace(run.memory, latest=run.memory.next_id()))
    elif start and run.tuning is None:
        run = replace(run, tuning=TuningState(labels=len(run.labels), devices=0))
    if run.tuning is None:
        return run
    tuning = replace(run.tuning, is_stale=True, count=None, stalls=0, trial_gain=None, slowdowns=int(brief))
    return with_tuning(run, replace(tuning, last_descent=()))


def what_wakes(run: Run) -> str:
    """For people, of a run that is resting. Every check-in's answer carries it, so it is short."""
    if not run.aggregation.is_private:
        return "It wakes for new or changed examples, a new device, or its operator."
    rest_s = run.settings.rest_s
    rest = f"{rest_s / 3600:.3g} h" if rest_s >= 3600 else f"{rest_s:.4g} s"
    return f"It is private, so it wakes only after {rest}, or for its operator."
