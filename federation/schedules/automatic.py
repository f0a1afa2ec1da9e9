"""The schedule of a run that was given none: synchronous when enough devices are there, and else buffered."""

from ..ledger import Ledger, Step
from ..run import Run
from .buffered import Buffered
from .synchronous import Synchronous


class Automatic(Synchronous):
    """It only opens rounds. Each phase is then its own schedule's."""

    def open_round(self, run: Run, ledger: Ledger, now: float) -> Step | None:
        ready, state = ledger.count_ready(), run.schedule_state
        if ready >= max(self.least_ready(), run.aggregation.least_together(run, ledger)):
            return super().open_round(run, ledger, now)
        if ready and (state.stalled or state.is_apart):
            return Buffered(self.settings).open_round(run, ledger, now)
        return None

    def may_start(self, ledger: Ledger) -> bool:
        return max(ledger.count_ready(), ledger.members().heard) >= self.least_ready()
