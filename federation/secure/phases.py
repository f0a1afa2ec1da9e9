"""A sum as four phases of a round: "keys", "shares", the masked inputs, and "unmask".

The third has the kind of the sum's query. Each closes by opening the next, or by dropping the sum.
"""

from collections.abc import Mapping, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from ...protocol.errors import EdgewitError
from ...protocol.messages import Neighbours, Task
from ..answers import Sums
from ..ledger import Batch, Ending, Invitation, Step
from ..queries.interface import Cohort
from ..run import Phase, with_aggregation_state
from .forms import Form, form_for, least_of
from .retries import dropped, named, patient
from .stages import Keys, by_device
from .transcript import Transcript, seatable

_ENOUGH_TO_TRY = 2 / 3
"""Once this share has answered "unmask", a sum that can be opened does not wait for the rest."""


def close(batch: Batch) -> Step:
    closers = {"keys": _close_keys, "shares": _close_shares, "unmask": _close_unmasking}
    return closers.get(batch.phase.kind, _close_inputs)(batch)


def open_early(batch: Batch) -> Step | None:
    may_try = batch.phase.kind == "unmask" and batch.tally.accepted >= _ENOUGH_TO_TRY * batch.phase.invited
    return _opened(batch) if may_try else None


def without_cryptography(batch: Batch, cohort: Cohort, task: Task) -> Step:
    """Close a simulated phase with the same sum, added up unmasked, and all its noise drawn at once."""
    phase, query = batch.phase, batch.phase.query
    if phase.kind == "keys":
        names = tuple(query.willing(cohort))
        if step := _for_want_of_devices(batch, len(names)):
            return step
        following = replace(_with_cohort(phase, len(names), 0), kind=query.kind)
        step = Step(replace(batch.run, phase=following), Ending(phase), [Invitation(following, names)])
        return _charged(step, names, batch)
    form = _form(batch)
    total = np.zeros(form.size, form.word)
    for _, figures in query.figures(cohort, task):
        total += form.encode(figures)
    return _conclude(batch, phase.invited, cohort.names, form.noised(total, len(cohort.names)))


def _close_keys(batch: Batch) -> Step:
    offers = seatable({name: Keys.parse(data) for name, data in _bytes_of(batch).items()})
    if step := _for_want_of_devices(batch, len(offers)):
        return step
    transcript = Transcript.of(offers, batch.phase.invited)
    seated = _with_cohort(batch.phase, len(offers), transcript.floor)
    return _then(batch, replace(seated, kind="shares"), transcript, transcript.neighbours_for_sharing())


def _for_want_of_devices(batch: Batch, offered: int) -> Step | None:
    phase = batch.phase
    assert phase.sum
    if offered >= phase.sum.least:
        return None
    if phase.query.is_dispensable(batch.run):  # too few have new examples, which is no fault
        run = with_aggregation_state(batch.run, retry=None)
        return phase.query.conclude_sums(replace(batch, run=run), Sums())
    return dropped(batch, f"it needs {phase.sum.least} devices, and fewer could take part")


def _with_cohort(phase: Phase, cohort: int, floor: int) -> Phase:
    assert phase.sum
    least = least_of(cohort, max(phase.aggregation.least_updates(), floor), phase.settings)
    return replace(phase, sum=replace(phase.sum, cohort=cohort, least=least))


def _close_shares(batch: Batch) -> Step:
    phase, sealed = batch.phase, _bytes_of(batch)
    assert phase.sum
    transcript = _transcript(batch).with_shares(sealed)
    if not transcript.could_open(transcript.shared, phase.sum.least):
        return _too_few(batch, len(transcript.shared), "shares")
    settings = patient(phase.settings, batch.run.aggregation_state.retry)
    following = replace(phase, kind=phase.purpose, settings=settings)
    step = _then(batch, following, transcript, transcript.neighbours_for_masking(sealed))
    return _charged(step, transcript.shared, batch)


def _charged(step: Step, devices: Sequence[str], batch: Batch) -> Step:
    """A noisy sum counts from when its inputs are asked for, since each device counts it on sending one."""
    if not step.run.settings.dp_noise:
        return step
    charges, state = batch.ledger.noisy_sums(), step.run.aggregation_state
    most = max(state.most, *(charges.get(name, 0) + 1 for name in devices))
    return replace(
        step, run=with_aggregation_state(step.run, noisy=state.noisy + 1, most=most), charged=devices
    )


def _close_inputs(batch: Batch) -> Step:
    phase, transcript, form = batch.phase, _transcript(batch), _form(batch)
    assert phase.sum
    inputs = {answer.device: answer.tensors for answer in batch.ledger.answers(phase)}
    present = tuple(name for name in transcript.shared if name in inputs)
    if not transcript.could_open(present, phase.sum.least):
        return _too_few(batch, len(present), "inputs")
    total = np.zeros(form.size, form.word)
    for name in present:
        total += form.words_of(inputs[name])
    transcript = replace(transcript, present=present, total=total.tobytes())
    return _then(batch, replace(phase, kind="unmask"), transcript, transcript.neighbours_for_unmasking())


def _close_unmasking(batch: Batch) -> Step:
    return _opened(batch) or _too_few(batch, batch.tally.accepted, "last shares")


def _opened(batch: Batch) -> Step | None:
    transcript, revealed = _transcript(batch), _bytes_of(batch)
    if not transcript.can_open(revealed):
        return None
    return _conclude(
        batch, transcript.asked, transcript.present, transcript.opened(revealed, _form(batch).word)
    )


def _conclude(batch: Batch, asked: int, present: Sequence[str], total: np.ndarray) -> Step:
    """A sum that is opened and cannot be used is not tried again, since a second would be much like it."""
    form, phase, note = _form(batch), replace(batch.phase, invited=asked), ""
    try:
        sums = Sums(present, form.decode(total, len(present)), form.spreads(len(present)))
    except EdgewitError as error:
        sums, note = Sums(present), f"{named(phase)} was not used, because {error}."
    batch = replace(batch, run=with_aggregation_state(batch.run, retry=None), phase=phase)
    step = phase.query.conclude_sums(batch, sums)
    return replace(step, note=note or step.note)


def _then(batch: Batch, phase: Phase, transcript: Transcript, neighbours: Mapping[str, Neighbours]) -> Step:
    count = len(neighbours)
    phase = replace(phase, invited=count, wanted=count, deadline_at=batch.now + phase.settings.deadline_s)
    ending = Ending(batch.phase, transcript=msgspec.msgpack.encode(transcript))
    return Step(
        replace(batch.run, phase=phase),
        ending,
        [Invitation(phase, list(neighbours), neighbours, afresh=True)],
    )


def _too_few(batch: Batch, answered: int, what: str) -> Step:
    assert batch.phase.sum
    return dropped(batch, f"only {answered} of its {batch.phase.sum.cohort} devices sent their {what}")


def _bytes_of(batch: Batch) -> dict[str, bytes]:
    return by_device(batch.phase.kind, batch.ledger.answers(batch.phase))


def _transcript(batch: Batch) -> Transcript:
    return msgspec.msgpack.decode(batch.ledger.transcript(), type=Transcript)


def _form(batch: Batch) -> Form:
    assert batch.phase.sum
    return form_for(batch.phase.sum, batch.phase.settings, batch.ledger.head(batch.run.head))
