"""What a device is told when it checks in: the head to predict with, a task, and when to come back."""

from ...federation.capabilities import follows_labels, settings_for_device, why_unable
from ...federation.resting import what_wakes
from ...federation.run import Run
from ...protocol.messages import MAX_WAIT_S, CheckIn, Orders, Task, Terms, as_line
from ..store import Store
from .views import HeadViews

_COHORT_CHECK_INS_PER_S = 200
_FLEET_CHECK_INS_PER_S = 160
"""A large fleet is spread out to this, if the deadline allows. Most check-ins also lead to a download."""

_LONGEST_PAUSE_S, _PAUSE_A_REST = 60.0, 0.1


def orders_for(store: Store, views: HeadViews, device: int, message: CheckIn, wait_s: float) -> Orders:
    def named(head: str) -> str:
        return head if follows_labels(message.capabilities) else views.digest_for(device, run, head)

    with store.snapshot():
        run, task = store.run(), None
        phase, unable = run.phase, why_left_out(run, message)
        ready = message.state == "ready" and message.bundle == run.bundle and not unable
        ready |= phase is not None and phase.kind == "unmask"  # its input is in, whatever its state is now
        if phase and ready and not run.paused and (task_id := store.tasks.pending_for(device, phase.round)):
            task = Task(
                id=task_id,
                kind=phase.kind,
                run=run.id,
                round=phase.round,
                bundle=run.bundle,
                head=named(run.head),
                settings=settings_for_device(phase.settings, message.capabilities),
                rival=named(run.rival) if run.rival and phase.purpose == "evaluate" else None,
                resets=run.resets,
                sum=phase.sum,
                brief=store.tasks.brief(task_id) if phase.sum else None,
            )
        return Orders(
            bundle=run.bundle,
            head=named(run.served),
            round=run.round,
            done=run.done,
            task=task,
            wait_s=0.0 if task else wait_s,
            unable=unable,
            label_means=run.label_means,
            resting=as_line(f"The run is resting. {what_wakes(run)}") if run.resting else "",
            secure=_terms_of(run),
        )


def _terms_of(run: Run) -> Terms | None:
    settings = run.settings
    if not settings.secure_aggregation:
        return None
    return Terms(run.id, settings.dp_epsilon, settings.dp_delta) if settings.dp_noise else Terms(run.id)


def is_news(orders: Orders, message: CheckIn) -> bool:
    if message.capabilities is not None and bool(orders.resting) != message.resting:
        return True
    return (orders.bundle, orders.head, orders.done) != (message.bundle, message.head, message.done)


def why_left_out(run: Run, message: CheckIn) -> str:
    """Why a device that offers to work cannot, or nothing."""
    if message.state != "ready":
        return ""
    return why_unable(run.phase.settings if run.phase else run.settings, message.capabilities)


def pace_s(store: Store, run: Run, device: int) -> float:
    """When a device that is not held should come back: always in time for any task."""
    spread_s = store.devices.count() / _FLEET_CHECK_INS_PER_S
    wait_s = min(max(MAX_WAIT_S, spread_s), run.settings.deadline_s / 2)
    if run.done or run.paused:
        return max(MAX_WAIT_S, wait_s)
    if run.phase and store.tasks.is_invited(device, run.phase.round):  # it will soon have another task
        return min(wait_s, max(1.0, run.phase.invited / _COHORT_CHECK_INS_PER_S))
    return wait_s


def pause_s(run: Run, message: CheckIn, now: float) -> float:
    """A further wait between check-ins, which grows as the run rests, and so saves most of their traffic."""
    if not run.resting or message.news:
        return 0.0
    rested_s = max(now - (run.spell.rested_at or now), 0)
    return min(_PAUSE_A_REST * rested_s, _LONGEST_PAUSE_S, run.settings.deadline_s / 2)
