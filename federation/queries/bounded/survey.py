"""The survey: devices send the sums of their new texts' features by label, and the run counts on from those."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace as changed

import numpy as np
from msgspec.structs import replace

from ....models.bounded import MOST_POWER, SURVEY_SCALAR, label_sums, unsurveyed
from ....models.head import Head
from ....models.survey import LabelMeans
from ....protocol.messages import Task
from ....protocol.settings import Settings
from ... import resting
from ...answers import Figures, Sums
from ...ledger import Batch, Checkpoint, Step
from ...run import ROUNDS_AFRESH, Run, with_tuning
from ...tuning import planning
from ...tuning.choosing import is_automatic
from ...tuning.denoising import head_of_means, likely_counts, likely_means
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
        unit = SURVEY_SCALAR * phase.allowances[self.kind].gain
        if sums.totals is None or sums.totals["examples"][0] < CLEAR_OF_NOISE * sums.spreads["examples"]:
            return _without_news(batch, run, head, has_answers=sums.totals is not None)

        total, spread = sums.totals["examples"][0] / unit, sums.spreads["counts"] / unit
        counts = likely_counts(sums.totals["counts"] / unit, total, spread)
        doubt = (MOST_POWER * spread / 0.3) ** 2 / total  # as so many texts of the usual power, which is 1
        power = float(
            np.clip(
                (MOST_POWER * sums.totals["power"][0] / unit + doubt) / (total + doubt), POWERS[0], MOST_POWER
            )
        )
        directions = sums.totals["features"].reshape(len(counts), -1) * SURVEY_SCALAR / unit
        means = likely_means(
            directions, counts, spread * SURVEY_SCALAR, head.tensors["weight"].T.astype(np.float64)
        )
        means *= math.sqrt(head.width * power)

        known = tuning.census
        had = np.array(known.counts) if known else 0 * counts
        if known and known.label_means:
            earlier = ledger.label_means(head)
            means = np.where((counts > had)[:, None], means, earlier.means)
            power = power if total > had.sum() else earlier.power
            if (counts > 2 * had + CLEAR_OF_NOISE * spread).any():
                run = replace(run, afresh_until=run.round + ROUNDS_AFRESH)
        shares = ((had + counts) / (had + counts).sum()).astype(np.float32).astype(np.float64)
        pooled = LabelMeans(means.astype(np.float32), shares, float(np.float32(power)))
        census = Census(
            label_means=pooled.sha256,
            width=head.width,
            surveys=known.surveys + 1 if known else 1,
            devices=max(len(sums.devices), known.devices if known else 0),
            counts=tuple((had + counts).tolist()),
            unspent=tuple((counts + (known.unspent if known else 0)).tolist()),
        )
        assert run.tuning
        run, head = _started(with_tuning(run, replace(run.tuning, census=census)), head, pooled)
        if not run.last_round and not planning.worth(run).any():
            return replace(_at_rest(batch, run), label_means=pooled)
        return batch.ended(run, checkpoint=Checkpoint(run.round, head), label_means=pooled)


def _without_news(batch: Batch, run: Run, head: Head, *, has_answers: bool) -> Step:
    """The survey could not be told from its noise. Its texts go into the next one too."""
    assert run.tuning
    if run.tuning.census is None and has_answers:
        nothing = (0.0,) * len(run.labels)
        census = Census(width=head.width, devices=max(run.tuning.devices, 1), counts=nothing, unspent=nothing)
        run = with_tuning(run, replace(run.tuning, census=census))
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
    is_untrained = head.from_names or not head.tensors["weight"].any()
    starts = is_untrained and (is_automatic(settings, "start") or settings.start == "label_means")
    if starts:
        run = with_tuning(run, replace(run.tuning, started_from_means=True))
        head = head_of_means(head, pooled, is_balanced)
    if is_balanced:  # every device weighs labels by the head's prior
        head = changed(head, prior=tuple(tempered(pooled.shares).round(9).tolist()))
    return replace(run, head=head.sha256, best=head.sha256 if starts else run.best), head
