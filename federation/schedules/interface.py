"""What a schedule is. Only it opens and closes phases, and it leaves their answers to the aggregation."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar

from ...protocol.settings import Settings
from ..ledger import Batch, Ledger, Step, Turn
from ..run import Phase, Run


@dataclass(frozen=True)
class Schedule(ABC):
    """Where a method has a body, that is what holds when a cohort is asked all at once."""

    settings: Settings

    needs_clock: ClassVar[bool] = False
    """Whether a simulation must play devices' speeds and hours for it to mean anything."""

    @abstractmethod
    def open_round(self, run: Run, ledger: Ledger, now: float) -> Step | None:
        """The step that is due between rounds, or None while the run has to wait."""

    @abstractmethod
    def advance(self, batch: Batch) -> Step | None:
        """The step that is due in an open phase, or None while it has to wait."""

    @abstractmethod
    def may_advance(self, phase: Phase, ledger: Ledger) -> bool:
        """A quick test to make after each answer, so that a round's cost stays linear in its cohort."""

    @abstractmethod
    def after_training(self, batch: Batch, step: Step, trained: Sequence[str]) -> Step:
        """The `step` that closes a round's training, with whatever is to follow it."""

    @abstractmethod
    def cohort_size(self, devices: int) -> int:
        """How many updates a round has, in a fleet of this size."""

    @abstractmethod
    def most_rounds(self, devices: int) -> int:
        """How many rounds a run that sets itself needs at most, in a fleet of this size."""

    @abstractmethod
    def least_ready(self) -> int:
        """The devices that must be ready at once for a round to start."""

    @abstractmethod
    def describe(self, batch: Batch, away: int) -> str:
        """How the open phase stands, for people. Of the devices that it waits for, so many are `away`."""

    @abstractmethod
    def why_waiting(self, run: Run, ledger: Ledger) -> str:
        """Why no phase is open, for people."""

    def may_start(self, ledger: Ledger) -> bool:
        """Whether there are enough devices for a resting run to wake."""
        return ledger.count_ready() >= self.least_ready()

    def patience_s(self) -> float:
        """How long a sum that is short of inputs waits, before a smaller one may take its place."""
        return 3 * self.span_s()

    def span_s(self) -> float:
        """How long a phase has until its deadline."""
        return self.settings.deadline_s

    def alarms(self, phase: Phase, in_hand: Sequence[Turn]) -> list[float]:
        """The times at which a step may become due although no device has done anything."""
        return [phase.deadline_at]

    def parts(self, run: Run, phase: Phase) -> Mapping[str, Phase]:
        """By their kind, the parts of the open phase that devices may have tasks in."""
        return {phase.kind: phase}

    def amended(self, phase: Phase, settings: Settings) -> Phase:
        """The open phase, once the operator has given the run these settings."""
        return phase

    def can_spare_the_gone(self, run: Run, phase: Phase, ledger: Ledger) -> bool:
        is_before_training = phase.kind == phase.purpose and phase.query.precedes_training
        if (
            is_before_training
            and phase.sum
            and run.period.start
            and ledger.tally(phase).accepted >= phase.sum.least
        ):
            return True
        is_unmasked_survey = phase.query.precedes_training and not phase.sum and run.label_means is not None
        return is_unmasked_survey or (phase.kind == phase.purpose and phase.query.is_dispensable(run))

    def fewest_for_another(self, phase: Phase) -> int:
        """How many ready devices could close the phase, if it were begun again with those alone."""
        return phase.aggregation.least_updates()

    def least_votes(self) -> int:
        """The fewest validations that decide anything. A device that is asked and is silent has voted."""
        return 0

    def count_left_out(self, ledger: Ledger) -> int:
        """How many devices that have trained before get no turn in the present rounds."""
        return ledger.attendance().absent

    def may_have_missed(self, phase: Phase, devices: int) -> bool:
        """Whether a survey of a fleet of this size may have closed without devices that were ready."""
        return False
