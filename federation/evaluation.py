"""The phase "evaluate": devices validate a new head, and the run decides whether to serve it."""

from collections.abc import Sequence

from msgspec.structs import replace

from ..protocol.messages import Metrics
from . import resting
from .aggregation import aggregation_for
from .aggregation.secure import SecureAggregation
from .history import Validation
from .ledger import Ledger, Step, Tally
from .run import Phase, Retry, Run, in_phase, with_sums, with_tuning
from .schedules.synchronous import least_charged
from .tuning import choosing, progress
from .tuning.progress import Gain


def is_due(run: Run) -> bool:
    every = run.settings.evaluate_every
    is_last = run.round in (resting.last_round_of_spell(run), run.affordable_rounds)
    return every > 0 and (run.round % every == 0 or is_last or (run.spell.is_brief and not run.last_round))


def after_training(run: Run, judges: Sequence[str], ledger: Ledger, now: float) -> Step:
    """Open this phase if it is due. Where it costs privacy, it asks whoever can best afford it."""
    is_wanted, settings = run.owes_validation or is_due(run), run.settings
    if settings.secure_aggregation and settings.dp_noise and (is_wanted or run.selects_best):
        judges = least_charged(run, ledger, run.round)
        if _are_budgets_spent(run, judges, ledger):  # or they would have bought nothing
            note = f"Round {run.round}'s head is served unvalidated: too few devices have budget left."
            return Step(replace(with_sums(run, retry=None), best=run.head), note=note)
        if is_wanted and len(judges) < aggregation_for(settings).least_updates():
            owed = Retry("evaluate", 1, now, f"Round {run.round}'s validation waits for enough devices.")
            return Step(run if run.owes_validation else with_sums(run, retry=owed))
    if not is_wanted:
        return Step(after_round(run, None))
    return Step(in_phase(run, "evaluate", run.round, len(judges), len(judges), now), invited=judges)


def _are_budgets_spent(run: Run, judges: Sequence[str], ledger: Ledger) -> bool:
    """Absent devices count, or one could spoil a head and then have it served by staying away."""
    aggregation = SecureAggregation(run.settings)
    most = aggregation.most_sums()
    able = {name for name, sums in ledger.noisy_sums().items() if sums < most}
    return len(able.union(judges)) < aggregation.least_updates()


def close_evaluation(run: Run, phase: Phase, tally: Tally, ledger: Ledger, now: float) -> Step:
    results, asked = ledger.validations(phase), phase.invited
    run = judged(run, Gain.of(results, asked), beats_rival(results, asked), asked, ledger)
    return Step(run, phase, record=replace(ledger.record(phase.round), validation=Validation.of(results)))


def judged(run: Run, gain: Gain | None, wins_vote: bool, asked: int, ledger: Ledger) -> Run:
    """A run that sets itself goes by the gain, and any other by the vote."""
    won = wins_vote
    if run.tuning and not run.settings.dp_noise:
        tuning, won = progress.after_validation(run.tuning, gain, asked)
        # Less decay would suit those who are here, at the cost of what the absent taught.
        takes_turns = run.settings.schedule == "buffered"
        is_partial = tuning.stalls and not takes_turns and ledger.attendance().absent
        may_cut = choosing.may_cut_decay(run.settings) and not is_partial
        tuning = progress.after_stalls(tuning, may_cut)
        if progress.has_converged(tuning) and run.last_round and run.extra_rounds == run.first_round:
            tuning = replace(tuning, last_round=run.round - run.first_round)  # added rounds are all run
        run = with_tuning(run, tuning)
    if run.round <= run.afresh_until:
        run, won = replace(run, tuning=run.tuning and replace(run.tuning, excess_loss=0.0)), True
    return replace(after_round(run, gain), best=run.head if won else run.best, phase=None)


def after_round(run: Run, gain: Gain | None) -> Run:
    """A round that shows nothing either way counts against a brief spell alone."""
    spell = run.spell
    stalls = 0 if gain and gain.is_progress else spell.stalls + (gain is not None or spell.is_brief)
    return replace(run, spell=replace(spell, stalls=stalls))


def beats_rival(results: Sequence[Metrics | None], asked: int) -> bool:
    """Whether a new head replaces the best so far (FedHumor 5.4): unless most of those asked found it worse.

    Each device compares both heads on its own examples, since losses of different cohorts do not compare.
    One that is silent or cannot tell has no objection. Of two, either can object, or one report would decide.
    """
    worse = sum(m.loss > m.rival_loss for m in results if m and m.rival_loss is not None)
    return worse <= (asked // 2 if asked > 2 else 0)
