"""A round, from the cohort's draw to the new head: the phase "train", and then often "evaluate".
A run that sets itself has a "survey" before its first, and one with no last round may rest between two.
In a secure run each of the three is a sum, which `secure/phases.py` takes through phases of its own.
With `schedule=buffered`, `schedules/buffered.py` opens and closes them.

To add a phase, give it a kind of task, write the function that closes it, and have another open it.
"""

from msgspec.structs import replace

from . import resting
from .aggregation import aggregation_for
from .evaluation import close_evaluation
from .ledger import Ledger, Step
from .run import Run, in_phase, with_tuning
from .schedules import buffered
from .schedules import synchronous as schedule
from .secure import phases as secure
from .secure import retries
from .training import close_training
from .tuning import survey

_CLOSERS = {"survey": survey.close_survey, "train": close_training, "evaluate": close_evaluation}


def next_step(run: Run, ledger: Ledger, now: float) -> Step | None:
    """What is due now, or None while the run has to wait."""
    if run.paused or run.done:
        return None
    if run.resting:
        return resting.wake_if_due(run, ledger, now)
    if run.phase is None:
        if retries.is_pausing(run, now):
            return None
        if run.owes_validation:
            return retries.validate_again(run, ledger, now)
        return resting.rest(run, ledger, now) if resting.is_due(run) else open_round(run, ledger, now)
    if run.phase.buffer:
        return buffered.next_step(run, run.phase, ledger, now)
    tally = ledger.tally(run.phase)
    if run.phase.sum:
        return secure.close_if_due(run, run.phase, tally, ledger, now)
    if schedule.is_over(run.phase, tally, now):
        return _CLOSERS[run.phase.kind](run, run.phase, tally, ledger, now)
    return schedule.ask_more(run, run.phase, tally, ledger, now)


def open_round(run: Run, ledger: Ledger, now: float) -> Step | None:
    if run.settings.schedule == "buffered":
        return buffered.open_round(run, ledger, now)
    ready, settings, number = ledger.count_ready(), run.settings, run.round + 1
    if ready < aggregation_for(settings).least_ready():
        return None
    patience_s = 0 if run.gathered else schedule.gathering_s(settings, ready, ledger.arrivals())
    if patience_s and run.gathering_since is None:
        return Step(replace(run, gathering_since=now))
    if patience_s and now < (run.gathering_since or 0) + patience_s:
        return None
    if survey.is_due(run, ready):
        asked = schedule.first_drawn(
            ledger.candidates(), survey.size(settings, len(run.labels)), settings.seed, 0
        )
        return Step(in_phase(run, "survey", number, len(asked), len(asked), now), invited=asked)
    if settings.secure_aggregation:
        run = replace(run, best=run.best or run.head)  # so that even the first new head has a rival
    if settings.secure_aggregation and settings.dp_noise:
        return _open_noisy_round(run, ready, ledger, now)
    # Those with news go first, or the run would wake for them again and again.
    first = None if run.last_round else schedule.willing(ledger.with_news(), run, ledger)
    candidates = schedule.willing(ledger.candidates(), run, ledger)
    cohort, wanted = schedule.draw_cohort(candidates, settings, number, first)
    return Step(in_phase(run, "train", number, len(cohort), wanted, now), invited=cohort)


def _open_noisy_round(run: Run, ready: int, ledger: Ledger, now: float) -> Step | None:
    cohort = schedule.least_charged(run, ledger, run.round + 1)
    if len(cohort) < aggregation_for(run.settings).least_updates():
        return None
    if run.tuning and not run.settings.dp_population:
        run = with_tuning(run, replace(run.tuning, devices=ready))
    return Step(in_phase(run, "train", run.round + 1, len(cohort), len(cohort), now), invited=cohort)
