"""The survey: devices send the sums of their new texts' features by label, which the run adds up."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace as changed

import numpy as np
from msgspec.structs import replace

from ....models.head import Head
from ....models.privacy.bounded import MOST_POWER, SURVEY_SCALAR, label_sums, unsurveyed
from ....models.survey import LabelMeans
from ....protocol.messages import Task
from ....protocol.settings import Settings
from ... import resting
from ...answers import Figures, Sums
from ...ledger import Batch, Checkpoint, Step
from ...run import ROUNDS_AFRESH, Run, with_tuning
from ...tuning import planning
from ...tuning.choosing import is_automatic
from ...tuning.denoising import head_of_means, likely_counts, likely_means, separation_of
from ...tuning.pooling import POWERS, tempered
from ...tuning.state import GROWTH, Census, TuningState
from ..interface import Cohort
from ..survey import Survey
from .interface import CLEAR_OF_NOISE, BoundedQuery, allowance_of


class BoundedSurvey(BoundedQuery):
    kind, title = Survey.kind, Survey.title

    def sizes(self, head: Head) -> Mapping[str, int]:
        return {
            "features": len(head.labels) * head.width,
            "counts": len(head.labels),
            "examples": 1,
            "power": 1,
        }

    def figures(self, cohort: Cohort, task: Task) -> Iterator[tuple[str, Figures]]:
        """A device with nothing new answers like any other, or its silence would tell that."""
        for texts in cohort.texts():
            new = unsurveyed(texts, task.settings, allowance_of(task))
            figures = label_sums(texts, new, cohort.head, allowance_of(task).gain)
            cohort.spend(texts, surveyed=new.rows)
            yield texts.shard.device, figures

    def is_due(self, run: Run, devices: int) -> bool:
        tuning = run.tuning
        is_outdated = not tuning or tuning.is_stale or devices >= GROWTH * tuning.devices
        return is_outdated and not run.settings.dp_noise

    def size(self, settings: Settings, labels: int) -> int:
        return Survey().size(settings, labels)

    def conclude_sums(self, batch: Batch, sums: Sums) -> Step:
        run, phase, ledger = batch.run, batch.phase, batch.ledger
        head, tuning = (
            ledger.checkpoint(phase).head,
            run.tuning or TuningState(labels=len(run.labels), devices=0),
        )
        devices = max(ledger.count_ready() + ledger.attendance().absent, len(sums.devices), tuning.devices)
        run = with_tuning(run, replace(tuning, devices=devices, is_stale=False))
        if sums.totals is None:
            return _without_news(batch, run, head)

        nothing, unit = (0.0,) * len(run.labels), SURVEY_SCALAR * phase.allowances[self.kind].gain
        census = tuning.census or Census(width=head.width, devices=1, counts=nothing, unspent=nothing)
        census = replace(census, surveys=census.surveys + 1, devices=max(len(sums.devices), census.devices))
        found, spread = (
            np.append(sums.totals["counts"], sums.totals["examples"]) / unit,
            sums.spreads["counts"] / unit,
        )
        gathered, variance = found + (census.unclear or 0), spread**2 + census.unclear_variance
        if gathered[-1] < CLEAR_OF_NOISE * math.sqrt(variance):  # so ratings that trickle in add up
            census = replace(census, unclear=tuple(gathered.tolist()), unclear_variance=variance)
            return _without_news(batch, _with_census(run, census), head)

        had, counts = np.array(census.counts), likely_counts(gathered[:-1], gathered[-1], math.sqrt(variance))
        pooled = earlier = ledger.label_means(head) if census.label_means else None
        if found[-1] >= CLEAR_OF_NOISE * spread:
            totals = {name: value / unit for name, value in sums.totals.items()}
            pooled = _means(totals, spread, head, had, earlier)
        if earlier and (counts > 2 * had + CLEAR_OF_NOISE * spread).any():
            run = replace(run, afresh_until=run.round + ROUNDS_AFRESH)
        shares = ((had + counts) / (had + counts).sum()).astype(np.float32).astype(np.float64)
        pooled = pooled and LabelMeans(pooled.means, shares, pooled.power)
        census = replace(
            census,
            label_means=pooled and pooled.sha256,
            separation=separation_of(pooled) if pooled else 0.0,
            counts=tuple((had + counts).tolist()),
            unspent=tuple((counts + census.unspent).tolist()),
            unclear=(),
            unclear_variance=0.0,
        )
        run = _with_census(run, census)
        if pooled:
            run, head = _started(run, head, pooled)
        if not run.last_round and not planning.worth(run).any():
            return replace(_at_rest(batch, run), label_means=pooled)
        return batch.ended(run, checkpoint=Checkpoint(run.round, head), label_means=pooled)


def _with_census(run: Run, census: Census) -> Run:
    assert run.tuning
    return with_tuning(run, replace(run.tuning, census=census))


def _means(
    totals: Mapping[str, np.ndarray], spread: float, head: Head, had: np.ndarray, earlier: LabelMeans | None
) -> LabelMeans:
    """From one survey's totals, in texts. A label keeps its earlier mean if that is of more texts."""
    total = totals["examples"][0]
    counts = likely_counts(totals["counts"], total, spread)
    doubt = (MOST_POWER * spread / 0.3) ** 2 / total  # as so many texts of the usual power, which is 1
    power = np.clip((MOST_POWER * totals["power"][0] + doubt) / (total + doubt), POWERS[0], MOST_POWER)
    directions, guide = (
        totals["features"].reshape(len(counts), -1),
        head.tensors["weight"].T.astype(np.float64),
    )
    means = likely_means(directions * SURVEY_SCALAR, counts, spread * SURVEY_SCALAR, guide)
    means *= math.sqrt(head.width * power)
    if earlier:
        means = np.where((counts > had)[:, None], means, earlier.means)
        power = power if total > had.sum() else earlier.power
    return LabelMeans(means.astype(np.float32), counts / counts.sum(), float(np.float32(power)))


def _without_news(batch: Batch, run: Run, head: Head) -> Step:
    if not run.last_round and (run.period.is_brief or not planning.worth(run).any()):
        return _at_rest(batch, run)
    return batch.ended(run, checkpoint=Checkpoint(run.round, head))


def _at_rest(batch: Batch, run: Run) -> Step:
    step = resting.rest(run, batch.ledger, batch.now)
    note = "Too few texts are new, or have budget left, to stand out from the noise. The run keeps its head."
    return batch.ended(step.run, checkpoint=step.checkpoint, note=note)


def _started(run: Run, head: Head, pooled: LabelMeans) -> tuple[Run, Head]:
    """Give the head what follows from the label means."""
    assert run.tuning
    settings, is_balanced = run.settings, run.settings.balancing != "none"
    starts = head.is_untrained and (is_automatic(settings, "start") or settings.start == "label_means")
    if starts:
        run = with_tuning(run, replace(run.tuning, started_from_means=True))
        head = head_of_means(head, pooled, is_balanced)
    if is_balanced:  # every device weighs labels by the head's prior
        head = changed(head, prior=tuple(tempered(pooled.shares).round(9).tolist()))
    return replace(run, head=head.sha256, best=head.sha256 if starts else run.best), head
