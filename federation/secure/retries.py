"""A sum that cannot be opened is dropped whole, and tried again."""

from msgspec.structs import replace

from ...protocol.messages import LEAST_FLOOR
from ..aggregation.state import Retry
from ..answers import Sums
from ..ledger import Batch, Ledger, Step
from ..run import Phase, Run, with_aggregation_state, with_budget_left

LONGEST_WAIT_S = 7 * 86_400
"""For a sum's devices or its committee, when there are no others to take their place."""

_MOST_TRIES = 3
"""For a query that a run can do without."""

_LONGEST_PAUSE_S = 60.0


def dropped(batch: Batch, reason: str) -> Step:
    phase, query, last = batch.phase, batch.phase.query, batch.run.aggregation_state.retry
    tries = 1 + (last.tries if last and last.purpose == query.kind else 0)
    note = f"{named(phase)} was dropped, because {reason}."
    is_unneeded = phase.kind == query.kind and query.is_dispensable(batch.run)
    if is_unneeded or (query.if_given_up and tries >= _MOST_TRIES):
        step = query.conclude_sums(replace(batch, run=with_aggregation_state(batch.run, retry=None)), Sums())
        note = "" if is_unneeded else f"{note} {query.if_given_up}"
        return replace(step, run=with_budget_left(step.run), note=note)
    retry = Retry(query.kind, tries, batch.now, note, _declined(batch))
    run = with_budget_left(with_aggregation_state(replace(batch.run, phase=None), retry=retry))
    if run.done and run.served != run.head:  # the try took the last of the budget but for a validation
        run = with_aggregation_state(run, retry=Retry("evaluate", 1, batch.now, note))
    return batch.ended(run, note=note)


def unwilling(batch: Batch) -> set[str]:
    """The devices that have last declined their task in this phase, or sent what could not be used."""
    turns = sorted(batch.ledger.turns(batch.phase), key=lambda turn: turn.issued_at)
    latest = {turn.device: turn.status for turn in turns}
    return {name for name, status in latest.items() if status in ("declined", "refused")}


def can_begin_again(batch: Batch) -> bool:
    """Whether the devices that are here, less those that keep this sum waiting, could make another.

    One that has declined for its floor counts, if there are now enough for that floor.
    """
    phase, ledger = batch.phase, batch.ledger
    assert phase.sum
    pending = {turn.device for turn in ledger.turns(phase) if turn.status == "pending"}
    here = ledger.candidates().without(pending | phase.aggregation.barred(batch) - unwilling(batch))
    most = min(len(here.names), phase.settings.cohort_size or len(here.names))
    reachable = {name for name, floor in ledger.floors().items() if phase.sum.cohort < floor <= most}
    return len(here.without(unwilling(batch) - reachable).names) >= max(
        phase.schedule.fewest_for_another(phase), LEAST_FLOOR
    )


def _declined(batch: Batch) -> tuple[str, ...]:
    """Those of earlier tries too, until so few devices would be left that they must be asked again."""
    latest, last = unwilling(batch), batch.run.aggregation_state.retry
    everyone = latest.union(last.declined if last else ())
    return tuple(sorted(everyone if can_spare(everyone, batch.run, batch.ledger) else latest))


def can_spare(devices: set[str], run: Run, ledger: Ledger) -> bool:
    return len(ledger.candidates().without(devices).names) >= max(
        run.aggregation.least_updates(), LEAST_FLOOR
    )


def named(phase: Phase) -> str:
    names = {"train": "Round {}'s sum", "evaluate": "Round {}'s validation"}
    return names.get(phase.purpose, phase.query.title).format(phase.round)


def is_pausing(retry: Retry | None, now: float) -> bool:
    """The first retry comes at once, and later ones less and less often."""
    if retry is None or retry.tries == 1:
        return False
    return abs(now - retry.dropped_at) < min(2.0 ** min(retry.tries - 2, 10), _LONGEST_PAUSE_S)
