"""Closing the phase "train": from a cohort's updates to the next head."""

import math
from collections.abc import Sequence

from msgspec.structs import replace

from ..models.head import Head
from ..protocol.settings import Settings
from ..protocol.tensors import flatten, unflatten
from . import evaluation, resting
from .absence import StandIn, content_with, updates_of
from .aggregation import aggregation_for
from .aggregation.plain import Update
from .history import Round
from .ledger import Checkpoint, Ledger, Step, Tally
from .run import Phase, Run, with_tuning
from .schedules.sizes import rounds_until_missed
from .strategies import strategy_for
from .strategies.calls import server_step
from .strategies.interface import Total
from .tuning import choosing, progress

_LEAST_STEP = 0.02  # so that rounds added after the last still learn


def close_training(run: Run, phase: Phase, tally: Tally, ledger: Ledger, now: float) -> Step:
    before = ledger.checkpoint(phase)
    updates, settings = ledger.updates(phase, before.head), phase.settings
    if updates and run.tuning and run.tuning.findings and choosing.is_automatic(settings, "clip_norm"):
        run = with_tuning(run, choosing.with_clipping(run.tuning, updates, run.tuning.findings.burden))
        settings = replace(settings, clip_norm=run.settings.clip_norm)
    aggregation, stand_ins = aggregation_for(settings), []
    if keeps_stand_ins(run) and len(updates) >= aggregation.least_updates():
        content = content_with(before.head, ledger.label_means(before.head) if run.label_means else None)
        stand_ins = [StandIn.of(each, aggregation, content, phase.round) for each in updates]
    trained, phase = [update.device for update in updates], replace(phase, settings=settings)
    return conclude(run, phase, tally, before, trained, updates, stand_ins, ledger, now)


def keeps_stand_ins(run: Run) -> bool:
    """A private run has none, since its noise is sized for one round's deltas."""
    return not (run.last_round or run.settings.dp_noise)


def conclude(
    run: Run,
    phase: Phase,
    tally: Tally,
    before: Checkpoint,
    trained: Sequence[str],
    updates: Sequence[Update],
    stand_ins: Sequence[StandIn],
    ledger: Ledger,
    now: float,
) -> Step:
    """The `updates` and `stand_ins` are those of the devices that have `trained`."""
    absent = _for_the_absent(run, phase, ledger, trained, before.head) if stand_ins else []
    after = apply_updates(before, [*updates, *absent], phase.settings, run.first_round)
    record = Round(
        number=after.round,
        head=after.head.sha256,
        started_at=phase.started_at,
        closed_at=now,
        invited=phase.invited,
        accepted=sum(update.devices for update in updates),
        refused=tally.refused,
        late=tally.late + tally.pending,
        examples=sum(update.examples for update in updates),
    )
    run = replace(_nearer_the_end(run, phase), round=after.round, head=after.head.sha256, phase=None)
    if phase.buffer:  # its schedule decides what follows
        return Step(run, phase, (), after, record, stand_ins=stand_ins)
    if not updates or after.head is before.head:
        return Step(evaluation.after_round(run, None), phase, (), after, record, stand_ins=stand_ins)
    step = evaluation.after_training(run, trained, ledger, now)
    return Step(step.run, phase, step.invited, after, record, stand_ins=stand_ins, note=step.note)


def _nearer_the_end(run: Run, phase: Phase) -> Run:
    """The run with its next round's step."""
    if run.tuning is None:
        return run
    start = run.spell.after_round
    share_done = (phase.round - start) / max(resting.last_round_of_spell(run) - start, 1)
    return with_tuning(run, progress.near_the_end(run.tuning, share_done))


def _for_the_absent(
    run: Run, phase: Phase, ledger: Ledger, trained: Sequence[str], head: Head
) -> list[Update]:
    """Where the cohort is a part of those who are ready, the same part of those who are not.

    In a buffered run nearly all are always absent, and their stale deltas would hold training back. So only
    those who have missed their turns, or had none in this spell, are answered for: at most a buffer's worth.
    """
    if phase.buffer:
        missed = phase.round - rounds_until_missed(phase.settings, phase.buffer.members)
        kept, share = ledger.old_stand_ins(max(missed, run.spell.after_round), len(trained)), 1
    else:
        kept = ledger.stand_ins()
        share = len(trained) / max(ledger.count_ready(), 1) if run.settings.cohort_size else 1
    answered = set(trained)
    absent = [each for each in kept if each.device not in answered]
    means = ledger.label_means(head) if absent and run.label_means else None
    new_since = run.tuning.new_since if run.tuning else {}
    return updates_of(
        absent[: math.ceil(share * len(absent))], head, new_since, means, run.settings.secure_aggregation
    )


def apply_updates(
    before: Checkpoint, updates: Sequence[Update], settings: Settings, first_round: int = 0
) -> Checkpoint:
    """The next head. The updates' order does not matter, and too few leave the head as it was."""
    number, aggregation = before.round + 1, aggregation_for(settings)
    if sum(update.devices for update in updates) < aggregation.least_updates():
        return Checkpoint(number, before.head, before.strategy_state)
    weights = flatten(before.head.tensors)
    delta, devices = aggregation.combine(sorted(updates, key=lambda update: update.device), len(weights))
    total = Total(delta, devices, weights, number)
    step, state = server_step(strategy_for(settings), total, before.strategy_state)
    if settings.server_schedule == "linear" and settings.rounds:
        step = step * max(1 - (before.round - first_round) / settings.rounds, _LEAST_STEP)
    return Checkpoint(number, before.head.moved(unflatten(step, before.head.tensors), number), state)
