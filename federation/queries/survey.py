"""The survey: before training, devices send their label means, and the run sets itself from those."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace as changed

import numpy as np
from msgspec.structs import replace

from ...models.head import Head
from ...models.survey import LabelMeans
from ...protocol.messages import Task
from ...protocol.settings import Settings
from ..answers import Addends, Answer, Figures, Part, Sums, credited_examples
from ..ledger import Batch, Checkpoint, Ledger, Step
from ..run import ROUNDS_AFRESH, Run, with_tuning
from ..tuning.choosing import is_automatic, wants_survey
from ..tuning.pooling import POWERS, SurveyAnswer, merged, nearest_mean_head, pool, pool_sums, tempered
from ..tuning.state import GROWTH, Findings, TuningState
from .interface import Cohort, Query

_MOST_DEVICES, _MOST_LABEL_MEANS = 1000, 50_000


class Survey(Query):
    kind, title = "survey", "The survey"

    def answers(self, cohort: Cohort, task: Task) -> Iterator[Answer]:
        for device, shard, features, _ in cohort.examples():
            yield Answer(device, LabelMeans.of(features, shard.labels, cohort.head).tensors, len(shard))

    def figures(self, cohort: Cohort, task: Task) -> Iterator[tuple[str, Figures]]:
        """Each example is in one sum only, or two sums would differ by exactly a newcomer's examples."""
        for device, shard, features, is_first in cohort.examples(unsurveyed=True):
            means = LabelMeans.read(LabelMeans.of(features, shard.labels, cohort.head).tensors, cohort.head)
            count = credited_examples(len(shard), task.settings)
            figures = {
                "features": count * means.shares[:, None] * means.means,
                "examples": count * means.shares,
                "power": count * means.powers,
                "centre_power": count * float(np.mean(means.centre.astype(np.float64) ** 2)),
                "newcomers": float(is_first),
            }
            yield device, figures
        cohort.note_surveyed()

    def addends(self, settings: Settings, head: Head) -> Addends:
        most, labels, most_power = settings.max_examples, head.groups, POWERS[1]
        parts = {
            "features": Part(labels * head.width, most * math.sqrt(head.width * most_power)),
            "examples": Part(labels, most),
            "power": Part(len(head.scales), len(head.scales) * most * most_power),
            "centre_power": Part(1, most * most_power),
            "newcomers": Part(1, 1),
        }
        return Addends(parts)

    def is_due(self, run: Run, devices: int) -> bool:
        """At the start, and again whenever the fleet has grown, since its first devices may be unlike it."""
        tuning = run.tuning
        is_outdated = not tuning or tuning.is_stale or devices >= GROWTH * tuning.devices
        return is_outdated and wants_survey(run.settings)

    def size(self, settings: Settings, labels: int) -> int:
        """More would tell little more, and their answers are all held at once."""
        return max(min(_MOST_DEVICES, _MOST_LABEL_MEANS // labels), settings.min_devices)

    def is_dispensable(self, run: Run) -> bool:
        return run.label_means is not None

    def accept(self, answer: Answer, run: Run, settings: Settings, head: Head) -> Answer:
        LabelMeans.read(answer.tensors, head)
        return replace(answer, examples=credited_examples(answer.examples, settings))

    def conclude(self, batch: Batch, answers: Sequence[Answer]) -> Step:
        # All devices get the pooled means, so like a head they never come from too few.
        if len(answers) < batch.phase.aggregation.least_updates():
            return _adopt(batch, None)
        head = batch.ledger.head(batch.run.head)
        read = [SurveyAnswer(a.device, a.examples or 0, LabelMeans.read(a.tensors, head)) for a in answers]
        return _adopt(batch, pool(read))

    def conclude_sums(self, batch: Batch, sums: Sums) -> Step:
        run, ledger, devices = batch.run, batch.ledger, len(sums.devices)
        if sums.totals is None or sums.totals["examples"].sum() < devices - 0.5:
            if _may_be_teaching(run, ledger):
                tuning = run.tuning and replace(run.tuning, slowdowns=0)
                run = replace(run, period=replace(run.period, is_brief=False), tuning=tuning)
            return _adopt(replace(batch, run=run), None)
        known = run.tuning and run.tuning.findings
        earlier = (ledger.label_means(ledger.head(run.head)), known) if known else None
        return _adopt(batch, pool_sums(sums.totals, devices, earlier), is_cumulative=True)


def _adopt(batch: Batch, found: tuple[LabelMeans, Findings] | None, *, is_cumulative: bool = False) -> Step:
    """What a sum has `found` includes the earlier surveys. It cannot be asked again, so it is always kept."""
    run, phase, ledger = batch.run, batch.phase, batch.ledger
    before, absent = ledger.checkpoint(phase), ledger.attendance().absent
    tuning = run.tuning or TuningState(labels=len(run.labels), devices=0)
    devices = max(ledger.count_ready() + absent, phase.invited, tuning.devices)
    tuning = replace(tuning, devices=devices, is_stale=False)
    if found is None:
        return batch.ended(with_tuning(run, tuning))

    pooled, findings = found
    run = replace(run, memory=run.memory.with_texts(run.label_list, pooled.shares.tolist(), 0, run.round))
    if tuning.findings:
        earlier = ledger.label_means(before.head)
        had, has = earlier.shares * tuning.findings.examples, pooled.shares * findings.examples
        if run.period.is_brief and not (has > GROWTH * had + 0.5).any():
            if is_cumulative:
                return batch.ended(with_tuning(run, replace(tuning, findings=findings)), label_means=pooled)
            return batch.ended(with_tuning(run, tuning))
        if not is_cumulative and (absent or phase.schedule.may_have_missed(phase, devices)):
            pooled, findings = merged(earlier, tuning.findings, pooled, findings)
        new = np.flatnonzero(has > 2 * had + 0.5).tolist()
        if any(run.first_labels <= place < len(run.labels) for place in new):  # the operator added it
            run = replace(run, afresh_until=run.round + ROUNDS_AFRESH)
    tuning = replace(tuning, findings=findings, excess_loss=0.0, stalls=0, trial_gain=None, slowdowns=0)
    run = replace(run, period=replace(run.period, is_brief=False))
    run, head = _started(with_tuning(run, tuning), before.head, pooled)
    return batch.ended(run, checkpoint=Checkpoint(run.round, head, before.strategy_state), label_means=pooled)


def _may_be_teaching(run: Run, ledger: Ledger) -> bool:
    """Whether the operator has added a label that no survey has seen. One device's examples make no sum."""
    if not (run.earlier_labels and run.label_means):
        return False
    return not ledger.label_means(ledger.head(run.head)).shares[run.first_labels : len(run.labels)].all()


def _started(run: Run, head: Head, pooled: LabelMeans) -> tuple[Run, Head]:
    """Give the head what follows from the label means."""
    assert run.tuning and run.tuning.findings
    settings, findings = run.settings, run.tuning.findings
    head = changed(head, scales=findings.scales)
    balanced = is_automatic(settings, "balancing") and settings.balancing == "weights"
    starts = head.is_untrained and (is_automatic(settings, "start") or settings.start == "label_means")
    if starts:
        run = with_tuning(run, replace(run.tuning, started_from_means=True))
        head = nearest_mean_head(head, pooled, findings, balanced)
    if balanced:  # every agent weighs labels by the head's prior
        head = changed(head, prior=tuple(tempered(pooled.shares).round(9).tolist()))
    return replace(run, head=head.sha256, best=head.sha256 if starts else run.best), head
