"""Which devices have a task waiting, and that task as a device is given it."""

from collections.abc import Callable

from ...federation.capabilities import can_do, settings_for_device
from ...federation.run import Run
from ...federation.schedules.buffered import part_of
from ...protocol.messages import CheckIn, Task, TaskKind
from ..store import Store


def awaited(store: Store, run: Run) -> frozenset[int]:
    """Devices with a pending task. Tasks are issued only as the run's record changes, so it can be kept."""
    return frozenset(store.tasks.pending_devices(run.round) if run.phase else ())


def task_for(
    store: Store, run: Run, device: int, message: CheckIn, unable: str, named: Callable[[str], str]
) -> Task | None:
    """`named` gives a head's hash in the labels that the device knows."""
    phase = run.phase
    ready = message.state == "ready" and message.bundle == run.bundle and not unable
    ready |= phase is not None and phase.kind == "unmask"  # its input is in, whatever its state is now
    pending = store.tasks.pending_for(device, run.round) if phase and ready and not run.paused else {}
    kinds: list[TaskKind] = [kind for kind in _order(run, message) if kind in pending]
    if not phase or not kinds:
        return None
    kind = kinds[0]
    task_id = pending[kind]
    phase = part_of(run, phase, kind) if phase.buffer else phase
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


def _order(run: Run, message: CheckIn) -> list[TaskKind]:
    """A device may have several tasks in a buffered round. Its update goes last, since that may close it.

    But one that has just validated trains next, or a slow one could find a new head to validate each time.
    """
    if not (run.phase and run.phase.buffer):
        return [run.phase.kind] if run.phase else []
    has_validated = message.report is not None and message.report.cost is None
    kinds: list[TaskKind] = (
        ["survey", "train", "evaluate"] if has_validated else ["survey", "evaluate", "train"]
    )
    return [kind for kind in kinds if can_do(kind, message.capabilities)]
