"""A sum as four phases of a round: "keys", "shares", the masked inputs, and "unmask".

The third has the kind of the sum's purpose. Each closes by opening the next, or by dropping the sum.
"""

from collections.abc import Mapping
from dataclasses import replace as changed

import msgspec
import numpy as np
from msgspec.structs import replace

from ...protocol.messages import Brief, Keys, TaskKind
from ..aggregation.secure import SecureAggregation
from ..ledger import Ledger, Step, Tally
from ..run import Phase, Run, with_sums
from ..schedules.synchronous import is_over
from ..tuning import survey
from .closing import conclude
from .inputs import form_for
from .retries import dropped, patient
from .transcript import Transcript, seatable

_ENOUGH_TO_TRY = 2 / 3
"""Once this share has answered "unmask", a sum that can be opened does not wait for the rest."""


def close_if_due(run: Run, phase: Phase, tally: Tally, ledger: Ledger, now: float) -> Step | None:
    is_due = is_over(phase, tally, now)
    if phase.kind == "unmask":
        may_try = is_due or tally.accepted >= _ENOUGH_TO_TRY * phase.invited
        return _close_unmasking(run, phase, is_due, ledger, now) if may_try else None
    close = {"keys": _close_keys, "shares": _close_shares}.get(phase.kind, _close_inputs)
    return close(run, phase, ledger, now) if is_due else None


def _close_keys(run: Run, phase: Phase, ledger: Ledger, now: float) -> Step:
    offers = {name: msgspec.json.decode(body, type=Keys) for name, body in ledger.answers(phase).items()}
    offers = seatable(offers)
    if step := _for_want_of_devices(run, phase, len(offers), ledger, now):
        return step
    transcript = Transcript.of(offers, phase.invited)
    seated = _with_cohort(phase, len(offers), transcript.floor)
    return _then(run, seated, "shares", transcript, transcript.briefs_for_sharing(), now)


def _for_want_of_devices(run: Run, phase: Phase, offered: int, ledger: Ledger, now: float) -> Step | None:
    assert phase.sum
    if offered >= phase.sum.least:
        return None
    if phase.sum.purpose == "survey" and run.label_means:  # too few have new examples, which is no fault
        return survey.conclude(with_sums(run, retry=None), phase, None, ledger)
    return dropped(run, phase, f"it needs {phase.sum.least} devices, and fewer could take part", ledger, now)


def _with_cohort(phase: Phase, cohort: int, floor: int) -> Phase:
    assert phase.sum
    least = max(SecureAggregation(phase.settings).least_of(cohort), floor)
    return replace(phase, sum=replace(phase.sum, cohort=cohort, least=least))


def _close_shares(run: Run, phase: Phase, ledger: Ledger, now: float) -> Step:
    assert phase.sum
    sealed = ledger.answers(phase)
    transcript = ledger.transcript().with_shares(sealed)
    if not transcript.could_open(transcript.shared, phase.sum.least):
        return dropped(run, phase, _too_few(phase, transcript.shared, "shares"), ledger, now)
    run, charged = _charged(run, transcript.shared, ledger)
    slower = replace(phase, settings=patient(phase.settings, run))
    step = _then(run, slower, phase.sum.purpose, transcript, transcript.briefs_for_masking(sealed), now)
    return changed(step, charged=charged)


def _charged(run: Run, devices: tuple[str, ...], ledger: Ledger) -> tuple[Run, tuple[str, ...]]:
    """A noisy sum counts from when its inputs are asked for, since each device counts it on sending one."""
    if not run.settings.dp_noise:
        return run, ()
    charges = ledger.noisy_sums()
    most = max(run.sums.most, *(charges.get(name, 0) + 1 for name in devices))
    return with_sums(run, noisy=run.sums.noisy + 1, most=most), devices


def _close_inputs(run: Run, phase: Phase, ledger: Ledger, now: float) -> Step:
    assert phase.sum
    transcript, bodies = ledger.transcript(), ledger.answers(phase)
    present = tuple(name for name in transcript.shared if name in bodies)
    if not transcript.could_open(present, phase.sum.least):
        return dropped(run, phase, _too_few(phase, present, "inputs"), ledger, now)
    form = form_for(phase.sum, phase.settings, ledger.head(run.head))
    total = np.zeros(form.size, form.word)
    for name in present:
        total += form.unpack(bodies[name])
    transcript = replace(transcript, present=present, total=total.tobytes())
    return _then(run, phase, "unmask", transcript, transcript.briefs_for_unmasking(), now)


def _close_unmasking(run: Run, phase: Phase, is_due: bool, ledger: Ledger, now: float) -> Step | None:
    assert phase.sum
    transcript, revealed = ledger.transcript(), ledger.answers(phase)
    if transcript.can_open(revealed):
        total = transcript.opened(revealed, form_for(phase.sum, phase.settings, ledger.head(run.head)).word)
        return conclude(run, phase, transcript.asked, transcript.present, total, ledger, now)
    return (
        dropped(run, phase, _too_few(phase, tuple(revealed), "last shares"), ledger, now) if is_due else None
    )


def _too_few(phase: Phase, answered: tuple[str, ...], what: str) -> str:
    assert phase.sum
    return f"only {len(answered)} of its {phase.sum.cohort} devices sent their {what}"


def _then(
    run: Run, phase: Phase, kind: TaskKind, transcript: Transcript, briefs: Mapping[str, Brief], now: float
) -> Step:
    count, deadline_at = len(briefs), now + phase.settings.deadline_s
    following = replace(phase, kind=kind, invited=count, wanted=count, deadline_at=deadline_at)
    return Step(replace(run, phase=following), phase, list(briefs), briefs=briefs, transcript=transcript)


def skip_to_inputs(run: Run, phase: Phase, names: tuple[str, ...], ledger: Ledger, now: float) -> Step:
    """For a simulation without cryptography, which then adds the inputs up itself and calls `conclude`."""
    if step := _for_want_of_devices(run, phase, len(names), ledger, now):
        return step
    run, charged = _charged(run, names, ledger)
    following = replace(_with_cohort(phase, len(names), 0), kind=phase.purpose)
    return Step(replace(run, phase=following), phase, names, charged=charged)
