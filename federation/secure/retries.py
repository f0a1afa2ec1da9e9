"""A sum that cannot be opened is dropped whole, and tried again with fresh secrets."""

from msgspec.structs import replace

from ...protocol.settings import Settings
from ..aggregation.state import Retry
from ..answers import Sums
from ..ledger import Batch, Ledger, Step
from ..run import Phase, Run, with_aggregation_state, with_budget_left

_MOST_TRIES = 3
"""For a query that a run can do without."""

_LONGEST_PAUSE_S = 60.0
_MOST_DOUBLINGS, _LONGEST_DEADLINE_S = 3, 604_800


def dropped(batch: Batch, reason: str) -> Step:
    phase, query, last = batch.phase, batch.phase.query, batch.run.aggregation_state.retry
    tries = 1 + (last.tries if last and last.purpose == query.kind else 0)
    note = f"{named(phase)} was dropped, because {reason}."
    if query.if_given_up and tries >= _MOST_TRIES:
        step = query.conclude_sums(replace(batch, run=with_aggregation_state(batch.run, retry=None)), Sums())
        return replace(step, run=with_budget_left(step.run), note=f"{note} {query.if_given_up}")
    retry = Retry(query.kind, tries, batch.now, note, _declined(batch))
    run = with_budget_left(with_aggregation_state(replace(batch.run, phase=None), retry=retry))
    if run.done and run.served != run.head:  # the try took the last of the budget but for a validation
        run = with_aggregation_state(run, retry=Retry("evaluate", 1, batch.now, note))
    return batch.ended(run, note=note)


def _declined(batch: Batch) -> tuple[str, ...]:
    """Those of earlier tries too, until so few devices would be left that they must be asked again."""
    turns = batch.ledger.turns(batch.phase) if batch.phase.kind == "keys" else ()
    latest, last = (
        {turn.device for turn in turns if turn.status == "declined"},
        batch.run.aggregation_state.retry,
    )
    everyone = latest.union(last.declined if last else ())
    return tuple(sorted(everyone if can_spare(everyone, batch.run, batch.ledger) else latest))


def can_spare(devices: set[str], run: Run, ledger: Ledger) -> bool:
    return len(ledger.candidates().without(devices).names) >= run.aggregation.least_updates()


def named(phase: Phase) -> str:
    names = {"train": "Round {}'s sum", "evaluate": "Round {}'s validation"}
    return names.get(phase.purpose, phase.query.title).format(phase.round)


def is_pausing(retry: Retry | None, now: float) -> bool:
    """The first retry comes at once, and later ones less and less often."""
    if retry is None or retry.tries == 1:
        return False
    return abs(now - retry.dropped_at) < min(2.0 ** min(retry.tries - 2, 10), _LONGEST_PAUSE_S)


def patient(settings: Settings, retry: Retry | None) -> Settings:
    """Longer for the inputs at each retry, since a device that is only slow would else miss every one."""
    doublings = min(retry.tries, _MOST_DOUBLINGS) if retry else 0
    return replace(settings, deadline_s=min(settings.deadline_s * 2**doublings, _LONGEST_DEADLINE_S))
