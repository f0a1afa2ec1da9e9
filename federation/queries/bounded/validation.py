"""Validation: devices count how a new head does on their held-out examples, and the run judges the sums."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from msgspec.structs import replace

from ....models.evaluation.intervals import Z
from ....models.head import Head
from ....models.privacy.bounded import SCORE_SIZES, USUAL_TAGS, most_loss, scores
from ....models.shard import VALIDATION_PERCENT
from ....protocol.messages import Task
from ... import resting
from ...answers import Figures, Sums
from ...history import Spread, Validation
from ...ledger import Batch, Step
from ..interface import Cohort
from ..validation import Validating, gone_back, label_counts, recorded
from .interface import BoundedQuery, allowance_of
from .training import rehearsal_for

_GAIN_VARIANCE = 0.2
"""About how much one example's gain varies, which sets how far chance can move the total."""

_LOSS_VARIANCE = 1.5
"""About how much one example's loss varies, as a multiple of the mean loss."""

_BY_CHANCE = 2
"""A head is no worse if its gain is below zero by no more than so many spreads of the noise and of chance.
One that has learned old texts again, on what was left of their budgets, gets no such benefit of the doubt."""


class BoundedValidation(BoundedQuery):
    kind, title, noun, activity = Validating.kind, Validating.title, Validating.noun, Validating.activity
    if_given_up, precedes_training = Validating.if_given_up, False

    def sizes(self, head: Head) -> Mapping[str, int]:
        by_label = dict.fromkeys(("hits", "missed", "mistaken"), len(head.labels))
        return {"examples": 1, "loss": 1, "right": 1, "gain": 1} | by_label

    def figures(self, cohort: Cohort, task: Task) -> Iterator[tuple[str, Figures]]:
        for texts in cohort.texts():
            figures = scores(texts, cohort.head, cohort.rival, allowance_of(task).gain)
            cohort.spend(texts)
            yield texts.shard.device, figures

    def conclude_sums(self, batch: Batch, sums: Sums) -> Step:
        """A head is served if it is no worse, for absent texts too. Scores that noise drowns are hidden."""
        run, gain = batch.run, batch.phase.allowances[self.kind].gain
        if sums.totals is None:
            is_last = run.round >= resting.last_round_of_period(run)
            return batch.ended(resting.unanswered(run) if is_last else run)
        sizes = SCORE_SIZES | {
            "hits": SCORE_SIZES["labels"] / math.sqrt(USUAL_TAGS if run.settings.multi_label else 1)
        }
        sizes |= dict.fromkeys(("missed", "mistaken"), sizes["hits"] / math.sqrt(2))
        found = {name: value / gain / sizes[name] for name, value in sums.totals.items()}
        spread, examples = float(sums.spreads["examples"] / gain), float(found["examples"][0])
        doubt = math.sqrt((spread / SCORE_SIZES["gain"]) ** 2 + _GAIN_VARIANCE * max(examples, 0))
        is_worse = found["gain"][0] + _gain_of_the_absent(batch) < (
            0 if run.period.relearns else -_BY_CHANCE * doubt
        )
        if not (is_worse and run.best and run.settings.keep_best):
            run = replace(run, best=run.head, period=replace(run.period, has_failed=False))
        elif run.phase and run.phase.purpose == self.kind:  # no training has been begun on it
            return gone_back(batch, run, batch.ledger.head(run.best))
        census = run.tuning and run.tuning.census
        counts = replace(
            label_counts(run, np.column_stack([found["hits"], found["missed"], found["mistaken"]]), examples),
            right=float(found["right"][0]),
            spread=spread / sizes["examples"],
            noise=spread / sizes["hits"],
            texts=[round(each, 1) for each in census.counts[: len(run.labels)]] if census else (),
        )
        if not (pooled := counts.pooled()):
            return batch.ended(run)
        most = most_loss(batch.ledger.head(run.head))
        mean = float(np.clip(found["loss"][0] / examples, 0, 1) * most)
        half = Z * math.hypot(most * spread / sizes["loss"], math.sqrt(_LOSS_VARIANCE * mean * examples))
        loss = Spread(*(round(max(mean + side * half / examples, 0), 4) for side in (-1, 0, 1)))
        f1 = Spread(pooled.interval[0], pooled.macro_f1, pooled.interval[1])
        validation = Validation(len(sums.devices), loss, f1, None, None, averaged=True)
        return recorded(batch, batch.ended(run), sums.devices, validation, counts)


def _gain_of_the_absent(batch: Batch) -> float:
    """What the texts that take no part would add to the gain, by the run's label means and counts."""
    run, ledger = batch.run, batch.ledger
    if not (run.best and run.label_means):
        return 0.0
    head, rival = ledger.head(run.head), ledger.head(run.best)
    rehearsal = rehearsal_for(run, rival, ledger.label_means(head))
    return rehearsal.gain(head) * VALIDATION_PERCENT / 100 if rehearsal else 0.0
