"""A simulated fleet's side of a secure run's sums, with the real cryptography or without."""

from collections.abc import Callable, Mapping, Sequence

import msgspec
import numpy as np

from ..federation.ledger import Step
from ..federation.memory_ledger import MemoryLedger
from ..federation.secure.closing import conclude
from ..federation.secure.forms import Figures
from ..federation.secure.inputs import form_for
from ..federation.secure.participant import Participant
from ..federation.secure.phases import skip_to_inputs
from ..protocol.messages import LEAST_FLOOR

Inputs = Callable[[Sequence[str]], Mapping[str, Figures]]


class SimulatedSums:
    """Both ways give the same sum. Without `cryptography`, all devices' noise is drawn at once."""

    def __init__(self, cryptography: bool) -> None:
        self._cryptography = cryptography
        self._participants: dict[str, Participant] = {}

    def answer(
        self, ledger: MemoryLedger, step: Step, willing: Sequence[str], inputs: Inputs, now: float
    ) -> Step | None:
        """Answer the tasks of `step`, in which the `willing` take part, or else return the next step."""
        if not self._cryptography:
            return _skip(ledger, willing, inputs, now)
        bodies = self._bodies(ledger, step, willing, inputs)
        for name in step.invited:
            ledger.answer_sum(name, bodies.get(name))
        return None

    def _bodies(
        self, ledger: MemoryLedger, step: Step, willing: Sequence[str], inputs: Inputs
    ) -> dict[str, bytes]:
        phase, devices, briefs = ledger.run.phase, self._participants, step.briefs
        assert phase and phase.sum
        if phase.kind == "keys":
            self._participants = {name: Participant(LEAST_FLOOR) for name in willing}
            return {name: msgspec.json.encode(each.keys) for name, each in self._participants.items()}
        if phase.kind == "shares":
            return {name: devices[name].share(phase.sum, b"", briefs[name]) for name in briefs}
        if phase.kind == "unmask":
            return {name: devices[name].unmask(b"", briefs[name]) for name in briefs}
        form = form_for(phase.sum, phase.settings, ledger.latest.head)
        return {
            name: form.pack(devices[name].mask(b"", briefs[name], form.noised(form.encode(figures))))
            for name, figures in inputs([name for name in devices if name in briefs]).items()
        }


def _skip(ledger: MemoryLedger, willing: Sequence[str], inputs: Inputs, now: float) -> Step:
    run, phase = ledger.run, ledger.run.phase
    assert phase and phase.sum
    if phase.kind == "keys":
        return skip_to_inputs(run, phase, tuple(willing), ledger, now)
    form = form_for(phase.sum, phase.settings, ledger.latest.head)
    total = np.zeros(form.size, form.word)
    for figures in inputs(willing).values():
        total += form.encode(figures)
    return conclude(run, phase, phase.invited, willing, form.noised(total, len(willing)), ledger, now)
