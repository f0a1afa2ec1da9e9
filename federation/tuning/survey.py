"""The phase "survey": before training, devices send their label means, and the run sets itself from those."""

from dataclasses import replace as changed

from msgspec.structs import replace

from ...protocol.settings import Settings
from ..aggregation import aggregation_for
from ..ledger import Checkpoint, Ledger, Step, Tally
from ..run import Phase, Run, with_tuning
from .choosing import is_automatic, wants_survey
from .pooling import nearest_mean_head, pool, tempered
from .state import Tuning

_MOST_DEVICES, _MOST_LABEL_MEANS = 1000, 50_000


def is_due(run: Run, ready: int) -> bool:
    """At the start, and again whenever the fleet has doubled, since its first devices may be unlike it."""
    return wants_survey(run.settings) and (run.tuning is None or ready >= 2 * run.tuning.devices)


def size(settings: Settings, labels: int) -> int:
    """How many devices to ask. More would tell little more, and their answers are all held at once."""
    return max(min(_MOST_DEVICES, _MOST_LABEL_MEANS // labels), settings.min_devices)


def close_survey(run: Run, phase: Phase, tally: Tally, ledger: Ledger, now: float) -> Step:
    before, run = ledger.checkpoint(phase), replace(run, phase=None)
    answers, earlier = ledger.survey_answers(phase, before.head), run.tuning
    devices = max(ledger.count_ready(), phase.invited, 2 * earlier.devices if earlier else 0)
    tuning = replace(earlier, devices=devices) if earlier else Tuning(labels=len(run.labels), devices=devices)
    # All devices get the pooled means, so like a head they never come from too few.
    if len(answers) < aggregation_for(phase.settings).least_updates():
        return Step(with_tuning(run, tuning), phase)

    pooled, findings = pool(answers)
    head, settings = before.head, run.settings
    starts = not head.tensors["weight"].any() and (
        is_automatic(settings, "start") or settings.start == "label_means"
    )
    tuning = replace(
        tuning,
        findings=findings,
        started_from_means=starts or tuning.started_from_means,
        stalls=0,
        slowdowns=0,
    )
    run = with_tuning(run, tuning)
    balanced = is_automatic(settings, "balancing") and run.settings.balancing == "weights"
    if starts:
        head = nearest_mean_head(head, pooled, findings, balanced)
    if balanced:  # every agent weighs labels by the head's prior
        head = changed(head, prior=tuple(tempered(pooled.shares).round(9).tolist()))
    run = replace(run, head=head.sha256, best=head.sha256 if starts else run.best)
    checkpoint = Checkpoint(run.round, head, before.strategy_state)
    return Step(run, phase, checkpoint=checkpoint, label_means=pooled)
