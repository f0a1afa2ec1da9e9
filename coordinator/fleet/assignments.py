"""Which devices have a task waiting, and that task as a device is given it."""

from collections.abc import Callable

from ...federation.capabilities import settings_for_device
from ...federation.run import Run
from ...protocol.messages import CheckIn, Task
from ..store import Store


def awaited(store: Store, run: Run) -> frozenset[int]:
    """Devices with a pending task. Tasks are issued only as the run's record changes, so it can be kept."""
    return frozenset(store.tasks.pending_devices(run.phase) if run.phase else ())


def task_for(
    store: Store, run: Run, device: int, message: CheckIn, unable: str, named: Callable[[str], str]
) -> Task | None:
    """`named` gives a head's hash in the labels that the device knows."""
    phase = run.phase
    ready = message.state == "ready" and message.bundle == run.bundle and not unable
    ready |= phase is not None and phase.kind == "unmask"  # its input is in, whatever its state is now
    task_id = phase and ready and not run.paused and store.tasks.pending_for(device, phase.round)
    if not phase or not task_id:
        return None
    return Task(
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
