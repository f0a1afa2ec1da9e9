"""What a run does with an opened sum: the same as with single answers, as far as a sum can tell."""

import math
from collections.abc import Sequence
from dataclasses import replace as changed

import numpy as np
from msgspec.structs import replace

from ...models.head import Head
from ...protocol.errors import EdgewitError
from ...protocol.settings import Settings
from ...protocol.tensors import unflatten
from .. import evaluation, training
from ..absence import StandIn, content_with
from ..aggregation import aggregation_for
from ..aggregation.plain import Update
from ..history import Spread, Validation
from ..ledger import Checkpoint, Ledger, Step, Tally
from ..run import Phase, Run, with_sums, with_tuning
from ..tuning import choosing, survey
from ..tuning.pooling import pool_sums
from ..tuning.progress import Gain
from .forms import Form
from .inputs import LENGTHS, form_for
from .retries import named

Sums = dict[str, np.ndarray]

_CLEAR_OF_NOISE = 3
"""A count with noise on it is believed only by so many of the noise's spreads."""


def conclude(
    run: Run, phase: Phase, asked: int, present: Sequence[str], total: np.ndarray, ledger: Ledger, now: float
) -> Step:
    """A sum that is opened and cannot be used is not tried again, since a second would be much like it."""
    run, phase = with_sums(run, retry=None), replace(phase, invited=asked)
    assert phase.sum
    form, sums, note = form_for(phase.sum, phase.settings, ledger.head(run.head)), None, ""
    try:
        sums = form.decode(total, len(present))
    except EdgewitError as error:
        note = f"{named(phase)} was not used, because {error}."
    if phase.sum.purpose == "survey":
        step = _surveyed(run, phase, len(present), sums, ledger)
    elif phase.sum.purpose == "train":
        step = _trained(run, phase, present, sums, ledger, now)
    else:
        step = _validated(run, phase, form, len(present), sums, ledger)
    return changed(step, note=note or step.note)


def _surveyed(run: Run, phase: Phase, devices: int, sums: Sums | None, ledger: Ledger) -> Step:
    if sums is None or sums["examples"].sum() < devices - 0.5:
        return survey.conclude(run, phase, None, ledger)
    known = run.tuning and run.tuning.findings
    earlier = (ledger.label_means(ledger.head(run.head)), known) if known else None
    return survey.conclude(run, phase, pool_sums(sums, devices, earlier), ledger)


def _trained(
    run: Run, phase: Phase, present: Sequence[str], sums: Sums | None, ledger: Ledger, now: float
) -> Step:
    before, settings, note = ledger.checkpoint(phase), phase.settings, ""
    mean = mean_update(sums, len(present), settings, before.head) if sums else None
    usable = mean.devices if mean else 0
    updates, stand_ins = [mean] if mean else [], []
    if sums and usable < len(present):
        note = f"In round {phase.round}, {len(present) - usable} deltas blew up. Lower learning_rate."
    if sums and mean and usable >= aggregation_for(settings).least_updates():
        if run.tuning and run.tuning.findings and choosing.is_automatic(settings, "clip_norm"):
            run = with_tuning(
                run, choosing.with_room_for(run.tuning, float(LENGTHS[sums["lengths"] > 0.5].max(initial=0)))
            )
        if training.keeps_stand_ins(run):  # no one's own delta is known, so each is given the mean
            means = ledger.label_means(before.head) if run.label_means else None
            content = content_with(before.head, means, is_secure=True)
            usual = Update("", max(mean.examples // usable, 1), mean.delta)
            stand_in = StandIn.of(usual, aggregation_for(settings), content, phase.round)
            stand_ins = [changed(stand_in, device=name) for name in present]
    tally = Tally(refused=len(present) - usable, late=phase.invited - len(present))
    step = training.conclude(run, phase, tally, before, present, updates, stand_ins, ledger, now)
    return changed(step, note=note or step.note)


def mean_update(sums: Sums, present: int, settings: Settings, head: Head) -> Update | None:
    if settings.dp_noise:
        return Update("", 0, unflatten(sums["delta"] / present, head.tensors), present)
    devices = min(round(sums["lengths"].sum()), present)
    if devices < 1:
        return None
    examples = max(round(sums["examples"][0]), devices)
    weight = examples if settings.weighting == "examples" else devices
    return Update("", examples, unflatten(sums["delta"] / weight, head.tensors), devices)


def _validated(run: Run, phase: Phase, form: Form, present: int, sums: Sums | None, ledger: Ledger) -> Step:
    if sums is None:
        return Step(replace(evaluation.after_round(run, None), phase=None), phase)
    totals, doubt = (
        {name: float(value[0]) for name, value in sums.items()},
        _CLEAR_OF_NOISE * form.spread_of("judges", present),
    )
    judges = min(round(totals["judges"]), present) if totals["judges"] > doubt else 0
    record = replace(ledger.record(phase.round), validation=_validation(totals, judges) if judges else None)
    gain, wins_vote, best = None, True, run.best
    if judges and not form.noise:
        mean = totals["gain"] / judges
        gain = Gain(mean, mean, 1 / math.sqrt(max(totals["examples"], 1)))
        wins_vote = round(totals["worse"]) <= present // 2
    run = evaluation.judged(run, gain, wins_vote, present, ledger)
    if best and judges and round(totals["far_worse"] - doubt) > judges / 2:
        return changed(_gone_back(run, phase, ledger.head(best), ledger), record=record)
    return Step(run if run.settings.keep_best else replace(run, best=run.head), phase, record=record)


def _gone_back(run: Run, phase: Phase, served: Head, ledger: Ledger) -> Step:
    """The stand-ins go back too, since they hold the delta that did the harm."""
    means = ledger.label_means(served) if run.label_means else None
    return Step(
        replace(run, head=served.sha256, best=served.sha256, resets=run.resets + 1),
        phase,
        checkpoint=Checkpoint(run.round, served),
        all_content=content_with(served, means, is_secure=True),
        note=f"Round {phase.round}'s head validated far worse, so the run went back to the served one.",
    )


def _validation(totals: dict[str, float], judges: int) -> Validation:
    names = ("loss", "f1", "personal_loss", "personal_f1")
    means = {name: round(min(max(totals[name] / judges, 0), 100), 4) for name in names}
    return Validation(
        judges, **{name: Spread(mean, mean, mean) for name, mean in means.items()}, averaged=True
    )
