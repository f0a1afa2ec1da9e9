"""A round, from the cohort's draw to the new head: the phase "train", and then often "evaluate".
A run that sets itself has a "survey" before its first, and one with no last round may rest between two.

To add a phase, give it a kind of task, write the function that closes it, and have another open it.
"""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from ..models.head import Head
from ..protocol.messages import Metrics, TaskKind
from ..protocol.settings import Settings
from ..protocol.tensors import flatten, unflatten
from . import resting
from .absence import StandIn, updates_of
from .aggregation import aggregation_for
from .aggregation.plain import Update
from .history import Round, Validation
from .ledger import Checkpoint, Ledger, Step, Tally
from .run import Phase, Run, with_tuning
from .schedules import synchronous as schedule
from .strategies import strategy_for
from .strategies.calls import server_step
from .strategies.interface import Total
from .tuning import choosing, progress, survey

_LEAST_STEP = 0.02  # so that rounds added after the last still learn


def next_step(run: Run, ledger: Ledger, now: float) -> Step | None:
    """What is due now, or None while the run has to wait."""
    if run.paused or run.done:
        return None
    if run.resting:
        return resting.wake_if_due(run, ledger, now)
    if run.phase is None:
        return resting.rest(run, ledger, now) if resting.is_due(run) else open_round(run, ledger, now)
    tally = ledger.tally(run.phase)
    if schedule.is_over(run.phase, tally, now):
        return _CLOSERS[run.phase.kind](run, run.phase, tally, ledger, now)
    return schedule.ask_more(run, run.phase, tally, ledger, now)


def open_round(run: Run, ledger: Ledger, now: float) -> Step | None:
    ready = ledger.count_ready()
    if ready < aggregation_for(run.settings).least_ready():
        return None
    patience_s = 0 if run.gathered else schedule.gathering_s(run.settings, ready, ledger.arrivals())
    if patience_s and run.gathering_since is None:
        return Step(replace(run, gathering_since=now))
    if patience_s and now < (run.gathering_since or 0) + patience_s:
        return None
    if survey.is_due(run, ready):
        asked = schedule.first_drawn(
            ledger.candidates(), survey.size(run.settings, len(run.labels)), run.settings.seed, 0
        )
        return Step(_in_phase(run, "survey", run.round + 1, len(asked), len(asked), now), invited=asked)
    first = None if run.last_round else ledger.with_news()  # or the run would wake for them again and again
    cohort, wanted = schedule.draw_cohort(ledger.candidates(), run.settings, run.round + 1, first)
    return Step(_in_phase(run, "train", run.round + 1, len(cohort), wanted, now), invited=cohort)


def close_training(run: Run, phase: Phase, tally: Tally, ledger: Ledger, now: float) -> Step:
    before = ledger.checkpoint(phase)
    updates = ledger.updates(phase, before.head)
    run, settings = _retuned(run, phase, updates)
    aggregation, stand_ins, counted = aggregation_for(settings), [], updates
    # A private run has no stand-ins, since its noise is sized for one round's deltas.
    if not (run.last_round or settings.dp_noise) and len(updates) >= aggregation.least_updates():
        stand_ins = [StandIn.of(each, aggregation, before.head, phase.round) for each in updates]
        counted = [*updates, *_for_the_absent(run, ledger, updates, before.head)]
    after = apply_updates(before, counted, settings, run.first_round)
    record = Round(
        number=after.round,
        head=after.head.sha256,
        started_at=phase.started_at,
        closed_at=now,
        invited=phase.invited,
        accepted=len(updates),
        refused=tally.refused,
        late=tally.late + tally.pending,
        examples=sum(update.examples for update in updates),
    )
    run = replace(run, round=after.round, head=after.head.sha256, phase=None)
    if not updates or after.head is before.head or not _is_evaluated(run):
        return Step(_after_round(run, None), phase, (), after, record, stand_ins=stand_ins)
    judges = [update.device for update in updates]
    run = _in_phase(run, "evaluate", run.round, len(judges), len(judges), now)
    return Step(run, phase, judges, after, record, stand_ins=stand_ins)


def _retuned(run: Run, phase: Phase, updates: Sequence[Update]) -> tuple[Run, Settings]:
    """The run with its next round's step, and the settings that this round's updates are combined with."""
    if run.tuning is None:
        return run, phase.settings
    start, settings = run.spell.after_round, phase.settings
    share_done = (phase.round - start) / max(resting.last_round_of_spell(run) - start, 1)
    tuning = progress.near_the_end(run.tuning, share_done)
    if not (updates and tuning.findings and choosing.is_automatic(settings, "clip_norm")):
        return with_tuning(run, tuning), settings
    run = with_tuning(run, choosing.with_clipping(tuning, updates, tuning.findings.burden))
    return run, replace(settings, clip_norm=run.settings.clip_norm)


def _for_the_absent(run: Run, ledger: Ledger, updates: Sequence[Update], head: Head) -> list[Update]:
    """Where the cohort is a part of those who are ready, the same part of those who are not."""
    answered = {update.device for update in updates}
    absent = [each for each in ledger.stand_ins() if each.device not in answered]
    share = len(updates) / max(ledger.count_ready(), 1) if run.settings.cohort_size else 1
    means = ledger.label_means(head) if absent and run.label_means else None
    new_since = run.tuning.new_since if run.tuning else {}
    return updates_of(absent[: math.ceil(share * len(absent))], head, new_since, means)


def apply_updates(
    before: Checkpoint, updates: Sequence[Update], settings: Settings, first_round: int = 0
) -> Checkpoint:
    """The next head. The updates' order does not matter, and too few leave the head as it was."""
    number, aggregation = before.round + 1, aggregation_for(settings)
    if len(updates) < aggregation.least_updates():
        return Checkpoint(number, before.head, before.strategy_state)
    weights = flatten(before.head.tensors)
    delta, devices = aggregation.combine(sorted(updates, key=lambda update: update.device), len(weights))
    total = Total(delta, devices, weights, number)
    step, state = server_step(strategy_for(settings), total, before.strategy_state)
    if settings.server_schedule == "linear" and settings.rounds:
        step = step * max(1 - (before.round - first_round) / settings.rounds, _LEAST_STEP)
    return Checkpoint(number, before.head.moved(unflatten(step, before.head.tensors), number), state)


def close_evaluation(run: Run, phase: Phase, tally: Tally, ledger: Ledger, now: float) -> Step:
    results = ledger.validations(phase)
    record = replace(ledger.record(phase.round), validation=Validation.of(results))
    gain = progress.Gain.of(results, phase.invited)
    if run.tuning and not run.settings.dp_noise:
        tuning, won = progress.after_validation(run.tuning, gain, phase.invited)
        # Less decay would suit those who are here, at the cost of what the absent taught.
        may_cut = choosing.may_cut_decay(run.settings) and not (tuning.stalls and ledger.attendance().absent)
        tuning = progress.after_stalls(tuning, may_cut)
        if progress.has_converged(tuning) and run.last_round and run.extra_rounds == run.first_round:
            tuning = replace(tuning, last_round=run.round - run.first_round)  # added rounds are all run
        run = with_tuning(run, tuning)
    else:
        won = beats_rival(results, phase.invited)
    if run.round <= run.afresh_until:
        run, won = replace(run, tuning=run.tuning and replace(run.tuning, excess_loss=0.0)), True
    run = replace(_after_round(run, gain), best=run.head if won else run.best, phase=None)
    return Step(run, phase, record=record)


def _after_round(run: Run, gain: progress.Gain | None) -> Run:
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


def _is_evaluated(run: Run) -> bool:
    every = run.settings.evaluate_every
    is_last = run.round in (resting.last_round_of_spell(run), run.affordable_rounds)
    return every > 0 and (run.round % every == 0 or is_last or (run.spell.is_brief and not run.last_round))


def _in_phase(run: Run, kind: TaskKind, round: int, invited: int, wanted: int, now: float) -> Run:
    phase = Phase(
        kind=kind,
        round=round,
        settings=run.settings,
        invited=invited,
        wanted=wanted,
        started_at=now,
        deadline_at=now + run.settings.deadline_s,
    )
    return replace(run, phase=phase, gathered=True, gathering_since=None)


_CLOSERS = {"survey": survey.close_survey, "train": close_training, "evaluate": close_evaluation}
