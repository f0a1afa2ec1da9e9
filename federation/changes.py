"""What follows when the operator gives a run another head. Nothing may be under way."""

from msgspec.structs import replace

from ..models.head import Head
from ..models.survey import LabelMeans
from .resting import woken
from .run import Run
from .schedules.state import ScheduleState
from .tuning.state import Census, TuningState


def rolled_back(run: Run, head: Head, bundle: str) -> Run:
    """The texts of the periods that ended after that head are to be learned again."""
    if bundle != run.bundle:
        run = _on_bundle(run, head, bundle, None)
    return woken(replace(run, head=head.sha256, best=head.sha256, memory=run.memory.back_to(head.round)))


def rolled_out(run: Run, head: Head, bundle: str, means: LabelMeans | None) -> Run:
    """With a head and any means that were carried over. A run with a last round has all its rounds again."""
    run = replace(
        _on_bundle(run, head, bundle, means), head=head.sha256, best=None, schedule_state=ScheduleState()
    )
    if run.settings.text_mu and not head.is_untrained:  # what it has paid for is not risked on a first step
        run = replace(run, best=head.sha256)
    return woken(replace(run, first_round=run.round, extra_rounds=run.round))


def _on_bundle(run: Run, head: Head, bundle: str, means: LabelMeans | None) -> Run:
    """All that was found was of the old features, but for how many texts each label has."""
    census, tuning = run.tuning and run.tuning.census, None
    if census:
        census = Census.carried(census.counts, head.width, census.devices)
        census = replace(census, label_means=means and means.sha256)
        tuning = TuningState(labels=len(run.labels), devices=census.devices, census=census)
    return replace(run, bundle=bundle, tuning=tuning, memory=replace(run.memory.back_to(0), surveyed=()))
