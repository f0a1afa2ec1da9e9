"""Validation: devices count how a new head does on their held-out examples, and the run judges the sums."""

import math
from collections.abc import Iterator, Mapping

import numpy as np
from msgspec.structs import replace

from ....models.head import Head
from ....models.privacy.bounded import SCORE_SIZES, most_loss, scores
from ....models.shard import VALIDATION_PERCENT
from ....protocol.messages import Task
from ... import resting
from ...answers import Figures, Sums
from ...history import Spread, Validation
from ...ledger import Batch, Step
from ..interface import Cohort
from ..validation import Validating, gone_back
from .interface import CLEAR_OF_NOISE, BoundedQuery, allowance_of
from .training import rehearsal_for

_GAIN_VARIANCE = 0.2
"""About how much one example's gain varies, which sets how far chance can move the total."""

_BY_CHANCE = 2
"""A head is no worse if its gain is below zero by no more than so many spreads of the noise and of chance.
One that has learned old texts again, on what was left of their budgets, gets no such benefit of the doubt."""


class BoundedValidation(BoundedQuery):
    kind, title, noun, activity = Validating.kind, Validating.title, Validating.noun, Validating.activity
    if_given_up, precedes_training = Validating.if_given_up, False

    def sizes(self, head: Head) -> Mapping[str, int]:
        labels = len(head.labels)
        return {"examples": 1, "loss": 1, "right": 1, "gain": 1, "hits": labels, "misses": labels}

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
        found = {
            name: value / gain / SCORE_SIZES.get(name, SCORE_SIZES["labels"])
            for name, value in sums.totals.items()
        }
        spread, examples = sums.spreads["examples"] / gain, found["examples"][0]
        doubt = math.sqrt((spread / SCORE_SIZES["gain"]) ** 2 + _GAIN_VARIANCE * max(examples, 0))
        is_worse = found["gain"][0] + _gain_of_the_absent(batch) < (
            0 if run.period.relearns else -_BY_CHANCE * doubt
        )
        if not (is_worse and run.best and run.settings.keep_best):
            run = replace(run, best=run.head, period=replace(run.period, has_failed=False))
        elif run.phase and run.phase.purpose == self.kind:  # no training has been begun on it
            return gone_back(batch, run, batch.ledger.head(run.best))
        if examples < CLEAR_OF_NOISE * spread / SCORE_SIZES["examples"]:
            return batch.ended(run)
        loss = np.clip(found["loss"][0] / examples, 0, 1) * most_loss(batch.ledger.head(run.head))
        f1 = 100 * _macro_f1(found, spread / SCORE_SIZES["labels"])
        loss, f1 = (Spread(*[round(float(each), 4)] * 3) for each in (loss, f1))
        validation = Validation(len(sums.devices), loss, f1, None, None, averaged=True)
        return batch.ended(run, record=replace(batch.ledger.record(batch.phase.round), validation=validation))


def _gain_of_the_absent(batch: Batch) -> float:
    """What the texts that take no part would add to the gain, by the run's label means and counts."""
    run, ledger = batch.run, batch.ledger
    if not (run.best and run.label_means):
        return 0.0
    head, rival = ledger.head(run.head), ledger.head(run.best)
    rehearsal = rehearsal_for(run, rival, ledger.label_means(head))
    return rehearsal.gain(head) * VALIDATION_PERCENT / 100 if rehearsal else 0.0


def _macro_f1(found: Mapping[str, np.ndarray], spread: float) -> float:
    """A label whose counts are lost in their noise is taken to do as well as all examples do together."""
    accuracy = np.clip(found["right"][0] / found["examples"][0], 0, 1)
    hits, misses = 2 * found["hits"], math.sqrt(2) * found["misses"]
    counts = np.maximum(hits + misses, 0)
    own = np.clip(hits / np.maximum(counts, 1e-9), 0, 1)
    trust = counts**2 / (counts**2 + (2 * CLEAR_OF_NOISE * spread) ** 2)
    return float(np.mean(trust * own + (1 - trust) * accuracy))
