"""Training: devices send the deltas of their local steps, and the strategy makes the next head of them."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ...models.arrays import Array
from ...models.head import Head
from ...models.shard import Shard
from ...models.trainer import train
from ...protocol.errors import EdgewitError
from ...protocol.messages import Task
from ...protocol.seeds import generator
from ...protocol.settings import Settings
from ...protocol.tensors import MAX_MAGNITUDE, Tensors, check_delta, decoded, encoded, flatten, unflatten
from .. import resting
from ..absence import StandIn, stand_in_tensors, updates_of
from ..answers import Addends, Answer, Figures, Part, Sums, Update, credited_examples, rough
from ..history import Round
from ..kinds import aggregation_for
from ..ledger import Batch, Checkpoint, Step, Tally
from ..relabelling import resized
from ..run import Run, with_tuning
from ..secure.repeats import drawn_for
from ..strategies import strategy_for
from ..strategies.calls import contribution, penalty_of, server_step
from ..strategies.interface import Total
from ..tuning import choosing, progress
from .interface import Cohort, Query

_LEAST_STEP = 0.02  # so that rounds added after the last still learn

_LENGTHS = 2.0 ** np.arange(-6, 14)
"""The tops of the bins that a sum counts deltas' lengths in."""


class Training(Query):
    kind, title, noun, activity, if_given_up = "train", "Round {}", "update", "training", None
    precedes_training, outlasts_new_labels = False, True

    def answers(self, cohort: Cohort, task: Task) -> Iterator[Answer]:
        return (answer_of(update, task.settings, task.round) for update in cohort.train())

    def figures(self, cohort: Cohort, task: Task) -> Iterator[tuple[str, Figures]]:
        return ((update.device, figures_of(update, task.settings)) for update in cohort.train())

    def addends(self, settings: Settings, head: Head) -> Addends:
        is_weighted, most = settings.weighting == "examples", settings.max_examples
        parts = {"delta": Part(len(flatten(head.tensors)), settings.clip_norm * (most if is_weighted else 1))}
        if not settings.dp_noise:
            parts |= {"lengths": Part(len(_LENGTHS), 1), "examples": Part(1, most)}
        return Addends(parts, is_wide=is_weighted)

    def is_due(self, run: Run, devices: int) -> bool:
        return True

    def accept(self, answer: Answer, run: Run, settings: Settings, head: Head) -> Answer:
        """Labels may have been added since the delta was begun."""
        answer = replace(answer, examples=credited_examples(answer.examples, settings))
        for count in {len(labels) for labels in run.earlier_labels} - {len(head.labels)}:
            with suppress(EdgewitError):
                check_delta(answer.tensors, settings.codec, resized(head.tensors, count))
                return answer
        check_delta(answer.tensors, settings.codec, head.tensors)
        return answer

    def conclude(self, batch: Batch, answers: Sequence[Answer]) -> Step:
        run, phase, before = batch.run, batch.phase, batch.ledger.checkpoint(batch.phase)
        updates, stand_ins = [update_of(answer, before.head) for answer in answers], []
        if updates and run.tuning and run.tuning.findings and _chooses_clip(phase.settings):
            run = with_tuning(
                run, choosing.with_clipping(run.tuning, updates, run.tuning.findings.concentration)
            )
            phase = replace(phase, settings=replace(phase.settings, clip_norm=run.settings.clip_norm))
        batch = replace(batch, run=run, phase=phase)
        if len(updates) >= phase.aggregation.least_updates():
            stand_ins = _stand_ins(batch, before.head, updates)
        return _next_head(batch, before, [update.device for update in updates], updates, stand_ins)

    def conclude_sums(self, batch: Batch, sums: Sums) -> Step:
        run, phase, before = batch.run, batch.phase, batch.ledger.checkpoint(batch.phase)
        totals, present, stand_ins = sums.totals, len(sums.devices), []
        mean = mean_update(totals, present, phase.settings, before.head) if totals else None
        usable = mean.devices if mean else 0
        if totals and mean and usable >= phase.aggregation.least_updates():
            if run.tuning and run.tuning.findings and _chooses_clip(phase.settings):
                longest = float(_LENGTHS[totals["lengths"] > 0.5].max(initial=0))
                run = with_tuning(run, choosing.with_room_for(run.tuning, longest))
            usual = Update("", max(mean.examples // usable, 1), mean.delta)  # no one's own delta is known
            for shared in _stand_ins(batch, before.head, [usual]):
                stand_ins = [replace(shared, device=name) for name in sums.devices]
        batch = replace(batch, run=run, tally=Tally(refused=present - usable, late=phase.invited - present))
        step = _next_head(batch, before, sums.devices, [mean] if mean else [], stand_ins)
        if totals and usable < present:
            note = f"In round {phase.round}, {present - usable} deltas blew up. Lower learning_rate."
            step = replace(step, note=step.note or note)
        return replace(step, credited=sums.devices if mean else ())


class Learner(NamedTuple):
    """A device as it trains: its examples, its adaptation's strength, and what its strategy remembers."""

    shard: Shard
    beta: float
    memory: Tensors
    secret: str


def train_locally(
    features: Array,
    head: Head,
    learners: Sequence[Learner],
    settings: Settings,
    round: int,
    centre: np.ndarray | None,
) -> Iterator[tuple[Update, Tensors]]:
    """Each device's update, and its strategy's next memory. `centre` is the fleet's mean of the features."""
    strategy = strategy_for(settings)
    own = [each.shard.trained_on(settings) for each in learners]
    drawn = [
        drawn_for(head, round, settings, shard, each.secret)
        for shard, each in zip(own, learners, strict=True)
    ]
    betas, memories = [each.beta for each in learners], [each.memory for each in learners]
    deltas = train(features, head, drawn, betas, settings, round, penalty_of(strategy), memories, centre)
    for shard, delta, memory in zip(own, deltas, memories, strict=True):
        delta, memory = contribution(strategy, delta, memory)
        yield Update(shard.device, len(shard), delta), memory


def answer_of(update: Update, settings: Settings, round: int) -> Answer:
    rounding = generator("rounding", settings.seed, round, update.device)
    return Answer(update.device, encoded(update.delta, settings.codec, rounding), update.examples)


def figures_of(update: Update, settings: Settings) -> Figures:
    """A delta that has blown up is left out, and so counts in no bin of lengths."""
    vector = flatten(update.delta).astype(np.float64)
    if not np.abs(vector).max() <= MAX_MAGNITUDE:
        return {}
    length, count = float(np.linalg.norm(vector)), credited_examples(rough(update.examples), settings)
    vector *= settings.clip_norm / max(length, settings.clip_norm)
    return {
        "delta": vector * (count if settings.weighting == "examples" else 1),
        "lengths": np.arange(len(_LENGTHS)) == _LENGTHS[:-1].searchsorted(length),
        "examples": count,
    }


def update_of(answer: Answer, head: Head) -> Update:
    """A delta from a device that knew fewer of the head's labels leaves the others alone."""
    delta = decoded(answer.tensors)
    if len(delta["bias"]) != len(head.labels):
        delta = resized(delta, len(head.labels))
    return Update(answer.device, answer.examples or 0, delta, staleness=answer.staleness)


def mean_update(
    totals: Mapping[str, np.ndarray], present: int, settings: Settings, head: Head
) -> Update | None:
    if settings.dp_noise:
        return Update("", 0, unflatten(totals["delta"] / present, head.tensors), present)
    devices = min(round(totals["lengths"].sum()), present)
    if devices < 1:
        return None
    examples = max(round(totals["examples"][0]), devices)
    weight = examples if settings.weighting == "examples" else devices
    return Update("", examples, unflatten(totals["delta"] / weight, head.tensors), devices)


def apply_updates(
    before: Checkpoint, updates: Sequence[Update], settings: Settings, first_round: int = 0
) -> Checkpoint:
    """The next head. The updates' order does not matter, and too few leave the head as it was."""
    number, aggregation = before.round + 1, aggregation_for(settings)
    if sum(update.devices for update in updates) < aggregation.least_updates():
        return Checkpoint(number, before.head, before.strategy_state)
    size = len(flatten(before.head.tensors))
    delta, devices = aggregation.combine(sorted(updates, key=lambda update: update.device), size)
    return stepped(before, delta, devices, settings, first_round)


def stepped(
    before: Checkpoint, delta: np.ndarray, devices: int, settings: Settings, first_round: int
) -> Checkpoint:
    """The head that the strategy makes of the one `delta` that so many devices have given."""
    number = before.round + 1
    total = Total(delta, devices, flatten(before.head.tensors), number)
    step, state = server_step(strategy_for(settings), total, before.strategy_state)
    if settings.server_schedule == "linear" and settings.rounds:
        step = step * max(1 - (before.round - first_round) / settings.rounds, _LEAST_STEP)
    return Checkpoint(number, before.head.moved(unflatten(step, before.head.tensors), number), state)


def _chooses_clip(settings: Settings) -> bool:
    return choosing.is_automatic(settings, "clip_norm")


def _stand_ins(batch: Batch, head: Head, updates: Sequence[Update]) -> list[StandIn]:
    """A private run keeps none, since its noise is sized for one round's deltas."""
    run, aggregation = batch.run, batch.phase.aggregation
    if run.last_round or run.aggregation.is_private:
        return []
    means = batch.ledger.label_means(head) if run.label_means else None
    tensors = stand_in_tensors(head, means, aggregation.reveals_answers)
    return [StandIn.of(each, aggregation.clipped(each), tensors, batch.phase.round) for each in updates]


def _next_head(
    batch: Batch,
    before: Checkpoint,
    trained: Sequence[str],
    updates: Sequence[Update],
    stand_ins: Sequence[StandIn],
) -> Step:
    """The `updates` and `stand_ins` are those of the devices that have `trained`."""
    absent = _for_the_absent(batch, trained, before.head) if stand_ins else []
    after = apply_updates(before, [*updates, *absent], batch.phase.settings, batch.run.first_round)
    accepted, examples = sum(each.devices for each in updates), sum(each.examples for each in updates)
    return replace(closed_round(batch, after, trained, accepted, examples), stand_ins=stand_ins)


def closed_round(
    batch: Batch, after: Checkpoint, trained: Sequence[str], accepted: int, examples: int
) -> Step:
    run, phase, tally = batch.run, batch.phase, batch.tally
    record = Round(
        number=after.round,
        head=after.head.sha256,
        started_at=phase.started_at,
        closed_at=batch.now,
        invited=phase.invited,
        accepted=accepted,
        refused=tally.refused,
        late=tally.late + tally.pending,
        examples=examples,
    )
    if run.tuning:
        start = run.period.after_round
        share_done = (phase.round - start) / max(resting.last_round_of_period(run) - start, 1)
        run = with_tuning(run, progress.near_the_end(run.tuning, share_done))
    run = replace(run, round=after.round, head=after.head.sha256)
    step = batch.ended(run, checkpoint=after, record=record)
    return phase.schedule.after_training(batch, step, trained)


def _for_the_absent(batch: Batch, trained: Sequence[str], head: Head) -> list[Update]:
    run, absent = batch.run, batch.phase.schedule.stand_ins(batch, set(trained))
    means = batch.ledger.label_means(head) if absent and run.label_means else None
    new_since = run.tuning.new_since if run.tuning else {}
    return updates_of(absent, head, new_since, means, run.aggregation.reveals_answers)
