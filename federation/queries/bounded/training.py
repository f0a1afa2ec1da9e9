"""Training: devices send the sums of their texts' clipped gradients, and the strategy makes the next head."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace as changed

import numpy as np
from msgspec.structs import replace

from ....models.head import Head
from ....models.privacy.bounded import Space, Texts, basis_step, descent
from ....models.survey import LabelMeans
from ....protocol.messages import Allowance, Task
from ....protocol.settings import Settings
from ....protocol.tensors import Tensors, flatten, unflatten
from ... import resting
from ...answers import Answer, Figures, Sums, Update
from ...ledger import Batch, Checkpoint, Step
from ...run import Run
from ...strategies import strategy_for
from ...strategies.calls import contribution, overrides, penalty_of
from ...tuning import planning
from ..interface import Cohort
from ..training import Training, closed_round, stepped
from .interface import BoundedQuery, allowance_of, figures_in

_LONGEST = 4
"""An answer is clipped to this many times the length that its noise and a usual device's texts give."""

_BASIS_STEP = 0.5
"""As a multiple of `taste_learning_rate`, this is near the length of a usual step on the basis."""


class BoundedTraining(BoundedQuery):
    kind, title, noun, activity = Training.kind, Training.title, Training.noun, Training.activity
    if_given_up, precedes_training = None, False

    def sizes(self, head: Head) -> Mapping[str, int]:
        sizes = {"descent": (head.width + 1) * len(head.labels)}
        return sizes | {"basis": head.tensors["basis"].size} if head.rank else sizes

    def figures(self, cohort: Cohort, task: Task) -> Iterator[tuple[str, Figures]]:
        return cohort.descend()

    def is_due(self, run: Run, devices: int) -> bool:
        return True

    def conclude(self, batch: Batch, answers: Sequence[Answer]) -> Step:
        """Seen one by one, answers can be clipped, and combined by any aggregator."""
        phase, answers = batch.phase, sorted(answers, key=lambda answer: answer.device)
        head, settings = batch.ledger.checkpoint(phase).head, phase.settings
        like = {name: np.empty(size) for name, size in self.sizes(head).items()}
        size, census = len(flatten(like)), batch.run.tuning and batch.run.tuning.census
        each = sum(census.counts) / census.devices if census else 0
        longest = (1 if settings.dp_noise else _LONGEST) * (math.sqrt(size * settings.local_epochs) + each)
        unit = (settings.clip_norm or 1) / longest
        updates = [
            Update(
                answer.device,
                1,
                {name: unit * value for name, value in figures_in(answer).items()},
                1,
                answer.staleness,
            )
            for answer in answers
        ]
        names = [answer.device for answer in answers]
        if len(updates) < phase.aggregation.least_updates():
            return _next_head(batch, names, None, 0)
        mean, devices = phase.aggregation.combine(updates, size)
        return _next_head(batch, names, unflatten(mean * devices / unit, like), devices)

    def conclude_sums(self, batch: Batch, sums: Sums) -> Step:
        present = len(sums.devices)
        tally = batch.tally._replace(
            pending=0, late=batch.phase.invited - present, refused=0 if sums.totals else present
        )
        return _next_head(
            replace(batch, tally=tally), sums.devices if sums.totals else (), sums.totals, present
        )


def descend(
    texts: Texts, head: Head, means: LabelMeans | None, task: Task, memory: Tensors
) -> tuple[Tensors, Tensors]:
    """One device's figures, and its strategy's next memory."""
    strategy, allowance, space = strategy_for(task.settings), allowance_of(task), Space.of(head, means)
    gradient = penalty_of(strategy)

    def penalty(drift: Tensors) -> Tensors:
        assert gradient
        return {
            name: gradient(value[None].astype(np.float32), memory.get(name, 0 * head.tensors[name])[None])[0]
            for name, value in drift.items()
        }

    steps = descent(texts, head, space, task.settings, allowance, gradient and penalty)
    figures = {"descent": steps.ravel()}
    if head.rank:
        figures["basis"] = basis_step(texts, head, task.settings, allowance, task.round)
    if not overrides(type(strategy), "contribute"):
        return figures, {}
    # A device half may do anything with what it is given, so that has all of its noise already.
    noised = {name: value + texts.noise(len(value)) for name, value in figures.items()}
    delta, unit = (
        space.to_head(noised["descent"].reshape(steps.shape) * allowance.step),
        _basis_unit(task.settings, allowance),
    )
    if head.rank:
        delta["basis"] = noised["basis"].reshape(head.tensors["basis"].shape) * unit
    sent, memory = contribution(
        strategy, {name: value.astype(np.float32) for name, value in delta.items()}, memory
    )
    figures = {"descent": space.from_head(sent) / allowance.step} | (
        {"basis": sent["basis"] / unit} if head.rank else {}
    )
    return {name: np.nan_to_num(value.ravel()) for name, value in figures.items()}, memory


def _basis_unit(settings: Settings, allowance: Allowance) -> float:
    """What takes the figures of a step on the taste basis to a change of the head."""
    return max(_BASIS_STEP * settings.taste_learning_rate, 1e-30) / max(allowance.whole, 1e-9)


def _next_head(batch: Batch, trained: Sequence[str], totals: Tensors | None, devices: int) -> Step:
    """Steps fall away over the second half of a period, which averages out their noise."""
    run, phase, before = batch.run, batch.phase, batch.ledger.checkpoint(batch.phase)
    head, allowance, worth, note = before.head, phase.allowances["train"], planning.worth(run), ""
    after = Checkpoint(before.round + 1, head, before.strategy_state)
    if not allowance.share:
        note = "The texts have too little budget left to train on, so the run keeps its head."
    elif totals is not None:
        last, cohort = resting.last_round_of_period(run), max(phase.cohort, devices, 1)
        fading = min(2 * (last - run.round) / max(last - run.period.after_round, 2), 1)
        steps = totals["descent"].reshape(head.width + 1, -1) * allowance.step / cohort
        space = Space.of(head, batch.ledger.label_means(head) if run.label_means else None)
        # The strategy steps as if the features were centred, or Adam would part the bias from the weight.
        delta = space._replace(centre=0 * space.centre).to_head(
            (steps - steps.mean(axis=1, keepdims=True)) * worth
        )
        delta["weight"] -= (
            planning.decay_of(run, allowance, cohort, space.length) * worth * head.tensors["weight"]
        )
        if head.rank:
            delta["basis"] = totals["basis"] * _basis_unit(phase.settings, allowance) / cohort * worth.max()
        if run.tuning:
            tuning = planning.after_round(run.tuning, totals["descent"] / allowance.gain / max(devices, 1))
            batch = replace(batch, run=replace(run, tuning=tuning))
        after = stepped(before, flatten(delta) * max(fading, 0.1), devices, phase.settings, run.first_round)
        tensors = after.head.tensors
        bias = tensors["bias"] - space.centre @ (tensors["weight"] - head.tensors["weight"])
        is_lone = run.tuning is not None and run.tuning.devices == 1
        moved = changed(after.head, tensors={**tensors, "bias": bias.astype(np.float32)}, is_lone=is_lone)
        after = changed(after, head=moved)
    census = run.tuning and run.tuning.census
    examples = round(sum(census.counts) * len(trained) / census.devices) if census else 0
    step = closed_round(batch, after, trained, len(trained), examples)
    is_told = run.round > run.period.after_round
    return replace(step, credited=trained, note=step.note or ("" if is_told else note))
