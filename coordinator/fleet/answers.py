"""Taking what devices send in answer to their tasks: uploads, and the reports that come with check-ins."""

from msgspec.structs import replace

from ...federation.answers import Answer
from ...federation.queries.validation import shown_metrics
from ...federation.run import Run
from ...models.head import Head
from ...protocol.errors import EdgewitError
from ...protocol.messages import MAX_ANSWER_BYTES, CheckIn, Receipt, as_line, is_owed
from ...protocol.tensors import is_cut_short, unpack
from ..errors import CutShort, NotFound
from ..store import Store
from ..store.devices import Presence
from .requests import Upload

GRACE_S = 10.0
"""How long after it is due a device still counts as there."""


def take_upload(store: Store, run: Run, head: Head, upload: Upload, now: float) -> Receipt:
    """Check an answer and store it. Only a task's first upload counts. `head` is the run's latest.

    It shares its transaction with other devices' requests, so it raises only before it has written anything.
    """
    task = store.tasks.state(upload.task, upload.device)
    if task is None:
        raise NotFound("This device has no task with that id. Check in for new work.")
    if task.status in ("accepted", "refused"):
        return Receipt(task.status, task.reason)
    if task.status != "pending":
        store.tasks.note_late_answer(upload.task, now)
        return Receipt("late", f"Round {task.round} went on without it. Check in for new work.")
    assert run.phase
    phase, receipt, examples = replace(run.phase, kind=task.kind), Receipt("accepted"), None
    try:
        answer = phase.aggregation.accept(Answer("", unpack(upload.body), upload.examples), run, phase, head)
    except EdgewitError as error:
        if is_cut_short(upload.body, MAX_ANSWER_BYTES):
            raise CutShort("The answer did not arrive whole. Send it again.") from None
        receipt = Receipt("refused", as_line(f"The answer cannot be used: {error}."))
    else:
        examples = answer.examples
        if task.kind == "evaluate" and phase.aggregation.reveals_answers:  # for the operator's views
            metrics = shown_metrics(answer, task.round)
            store.tasks.save_metrics(upload.task, metrics)
            store.devices.save_report(upload.device, "metrics", metrics)
    store.tasks.save_upload(upload.task, receipt, examples, upload.body, now)
    store.devices.note_presence(upload.device, Presence(now, now, now + GRACE_S))
    if task.kind == "train":
        store.devices.note_update(upload.device, receipt, examples)
    return receipt


def take_check_in(store: Store, run: Run, device: int, message: CheckIn, unable: str, now: float) -> bool:
    """Keep its report, and decline the tasks that it cannot do. Returns whether it declined any."""
    report, declined = message.report, False
    if report and report.cost and store.tasks.save_cost(report.task, device, report.cost):
        store.devices.save_report(device, "cost", report.cost)
    if run.phase is None:
        return False
    if report and report.declined:
        declined = store.tasks.decline(device, run.round, report.declined, now, report.task)
    if (unable or message.state in ("no_examples", "sitting_out")) and not is_owed(run.phase.kind):
        declined |= store.tasks.decline(device, run.round, unable or message.reason, now)
    # An agent sends any delta before it checks in, so it has none for a task that was carried over.
    store.tasks.renew(device, run.round + 1, now)
    return declined
