"""The phase "survey": before training, devices send their label means, and the run sets itself from those."""

from dataclasses import replace as changed

import numpy as np
from msgspec.structs import replace

from ...models.survey import LabelMeans
from ...protocol.settings import Settings
from ..aggregation import aggregation_for
from ..ledger import Checkpoint, Ledger, Step, Tally
from ..run import ROUNDS_AFRESH, Phase, Run, with_tuning
from .choosing import is_automatic, wants_survey
from .pooling import merged, nearest_mean_head, pool, tempered
from .state import Findings, Tuning

GROWTH = 1.25
_MOST_DEVICES, _MOST_LABEL_MEANS = 1000, 50_000


def is_due(run: Run, ready: int) -> bool:
    """At the start, and again whenever the fleet has grown, since its first devices may be unlike it."""
    tuning = run.tuning
    return wants_survey(run.settings) and (not tuning or tuning.is_stale or ready >= GROWTH * tuning.devices)


def size(settings: Settings, labels: int) -> int:
    """How many devices to ask. More would tell little more, and their answers are all held at once."""
    return max(min(_MOST_DEVICES, _MOST_LABEL_MEANS // labels), settings.min_devices)


def close_survey(run: Run, phase: Phase, tally: Tally, ledger: Ledger, now: float) -> Step:
    answers = ledger.survey_answers(phase, ledger.head(run.head))
    # All devices get the pooled means, so like a head they never come from too few.
    is_enough = len(answers) >= aggregation_for(phase.settings).least_updates()
    return conclude(run, phase, pool(answers) if is_enough else None, ledger)


def conclude(run: Run, phase: Phase, found: tuple[LabelMeans, Findings] | None, ledger: Ledger) -> Step:
    """What a secure survey has `found` adds to the earlier ones. It cannot be asked again, so it is kept."""
    before, run, absent = ledger.checkpoint(phase), replace(run, phase=None), ledger.attendance().absent
    tuning = run.tuning or Tuning(labels=len(run.labels), devices=0)
    devices = max(ledger.count_ready() + absent, phase.invited, tuning.devices)
    tuning = replace(tuning, devices=devices, is_stale=False)
    if found is None:
        if phase.sum and _may_be_teaching(run, ledger):
            run, tuning = replace(run, spell=replace(run.spell, is_brief=False)), replace(tuning, slowdowns=0)
        return Step(with_tuning(run, tuning), phase)

    pooled, findings = found
    if tuning.findings:
        earlier = ledger.label_means(before.head)
        had, has = earlier.shares * tuning.findings.examples, pooled.shares * findings.examples
        if run.spell.is_brief and not (has > GROWTH * had + 0.5).any():
            if phase.sum:
                return Step(with_tuning(run, replace(tuning, findings=findings)), phase, label_means=pooled)
            return Step(with_tuning(run, tuning), phase)
        if (absent or (phase.buffer and phase.invited < devices)) and not phase.sum:
            pooled, findings = merged(earlier, tuning.findings, pooled, findings)
        new = {int(label): phase.round for label in np.flatnonzero(has > 2 * had + 0.5)}
        tuning = replace(tuning, new_since=tuning.new_since | new)
        if run.earlier_labels and max(new, default=0) >= len(run.earlier_labels[0]):  # the operator added it
            run = replace(run, afresh_until=run.round + ROUNDS_AFRESH)
    tuning = replace(tuning, findings=findings, excess_loss=0.0, stalls=0, trial_gain=None, slowdowns=0)
    run = replace(run, spell=replace(run.spell, is_brief=False))
    return _started(with_tuning(run, tuning), phase, before, pooled)


def _may_be_teaching(run: Run, ledger: Ledger) -> bool:
    """Whether the operator has added a label that no survey has seen. One device's examples make no sum."""
    if not (run.earlier_labels and run.label_means):
        return False
    return not ledger.label_means(ledger.head(run.head)).shares[len(run.earlier_labels[0]) :].all()


def _started(run: Run, phase: Phase, before: Checkpoint, pooled: LabelMeans) -> Step:
    """Give the head what follows from the label means."""
    assert run.tuning and run.tuning.findings
    head, settings, findings = before.head, run.settings, run.tuning.findings
    balanced = is_automatic(settings, "balancing") and settings.balancing == "weights"
    starts = not head.tensors["weight"].any() and (
        is_automatic(settings, "start") or settings.start == "label_means"
    )
    if starts:
        run = with_tuning(run, replace(run.tuning, started_from_means=True))
        head = nearest_mean_head(head, pooled, findings, balanced)
    if balanced:  # every agent weighs labels by the head's prior
        head = changed(head, prior=tuple(tempered(pooled.shares).round(9).tolist()))
    run = replace(run, head=head.sha256, best=head.sha256 if starts else run.best)
    checkpoint = Checkpoint(run.round, head, before.strategy_state)
    return Step(run, phase, checkpoint=checkpoint, label_means=pooled)
