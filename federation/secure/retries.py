"""A sum that cannot be opened is dropped whole, and tried again with fresh secrets."""

from msgspec.structs import replace

from ...protocol.settings import Settings
from .. import evaluation
from ..aggregation import aggregation_for
from ..ledger import Ledger, Step
from ..run import Phase, Retry, Run, with_budget_left, with_sums
from ..schedules.synchronous import can_spare, draw_cohort, willing
from ..tuning import survey

_MOST_TRIES = 3
"""For a survey or a validation, which a run can do without. Training is tried until it succeeds."""

_LONGEST_PAUSE_S = 60.0
_MOST_DOUBLINGS, _LONGEST_DEADLINE_S = 3, 604_800


def dropped(run: Run, phase: Phase, reason: str, ledger: Ledger, now: float) -> Step:
    assert phase.sum
    purpose, last = phase.sum.purpose, run.sums.retry
    tries = 1 + (last.tries if last and last.purpose == purpose else 0)
    note = f"{named(phase)} was dropped, because {reason}."
    retry = Retry(purpose, tries, now, note, _declined(run, phase, ledger))
    run = with_sums(replace(run, phase=None), retry=None)
    if purpose == "train" or tries < _MOST_TRIES:
        run = with_budget_left(with_sums(run, retry=retry))
        if run.done and run.served != run.head:  # the try took the last of the budget but for a validation
            run = with_sums(run, retry=Retry("evaluate", 1, now, note))
        return Step(run, phase, note=note)
    if purpose == "survey":
        return Step(
            survey.conclude(run, phase, None, ledger).run, phase, note=f"{note} The run goes on without."
        )
    run = with_budget_left(evaluation.after_round(run, None))
    return Step(run, phase, note=f"{note} That round's head is not served.")


def _declined(run: Run, phase: Phase, ledger: Ledger) -> tuple[str, ...]:
    """Those of earlier tries too, until so few devices would be left that they must be asked again."""
    latest = set(ledger.declined(phase) if phase.kind == "keys" else ())
    everyone = latest.union(run.sums.retry.declined if run.sums.retry else ())
    return tuple(sorted(everyone if can_spare(everyone, run, ledger) else latest))


def named(phase: Phase) -> str:
    names = {"survey": "The survey", "train": "Round {}'s sum", "evaluate": "Round {}'s validation"}
    return names[phase.purpose].format(phase.round)


def is_pausing(run: Run, now: float) -> bool:
    """The first retry comes at once, and later ones less and less often."""
    retry = run.sums.retry
    if retry is None or retry.tries == 1:
        return False
    return abs(now - retry.dropped_at) < min(2.0 ** min(retry.tries - 2, 10), _LONGEST_PAUSE_S)


def patient(settings: Settings, run: Run) -> Settings:
    """Longer for the inputs at each retry, since a device that is only slow would else miss every one."""
    doublings = min(run.sums.retry.tries, _MOST_DOUBLINGS) if run.sums.retry else 0
    return replace(settings, deadline_s=min(settings.deadline_s * 2**doublings, _LONGEST_DEADLINE_S))


def validate_again(run: Run, ledger: Ledger, now: float) -> Step | None:
    is_short = ledger.count_ready() < aggregation_for(run.settings).least_updates()
    if is_short and not run.settings.dp_noise:  # with noise, they may be out of budget and never come back
        return None
    drawn, wanted = draw_cohort(willing(ledger.candidates(), run, ledger), run.settings, run.round)
    step = evaluation.after_training(run, drawn[:wanted], ledger, now)
    return None if step.run == run else step
