"""Checking what devices send in answer to their tasks: uploads, and the reports that come with check-ins."""

import msgspec
from msgspec.structs import replace

from ...federation.aggregation.plain import credited_examples
from ...federation.capabilities import can_do
from ...federation.labels import decode_update
from ...federation.run import Phase, Run
from ...federation.secure.inputs import form_for
from ...federation.secure.masks import SumError
from ...federation.secure.transcript import check_keys
from ...models.head import Head
from ...models.survey import LabelMeans, layout_for
from ...protocol.errors import EdgewitError
from ...protocol.messages import CheckIn, Receipt, Report, TaskKind, as_line
from ...protocol.tensors import is_cut_short
from ..errors import CutShort, NotFound
from ..store import Store
from ..store.devices import Presence

GRACE_S = 10.0
"""How long after it is due a device still counts as there."""


def take_upload(
    store: Store,
    run: Run,
    head: Head,
    device: int,
    task_id: str,
    examples: int | None,
    body: bytes,
    now: float,
) -> Receipt:
    """Check an update and store it. Only a task's first upload counts. `head` is the run's latest.

    A masked one comes with no count of `examples`. It shares its transaction with other devices' requests,
    so it raises only before it has written anything.
    """
    task, masked = store.tasks.state(task_id, device), examples is None
    kinds = ("survey", "train", "evaluate") if masked else ("survey", "train")
    if task is None or task.kind not in kinds or masked != run.settings.secure_aggregation:
        raise NotFound("This device has no training task with that id. Check in for new work.")
    if task.status in ("accepted", "refused"):
        return Receipt(task.status, task.reason)
    if task.status != "pending":
        store.tasks.note_late_answer(task_id, now)
        return Receipt("late", f"Round {task.round} went on without it. Check in for new work.")
    assert run.phase
    receipt, credited = judge_upload(run, replace(run.phase, kind=task.kind), head, examples, body)
    store.tasks.save_upload(task_id, receipt, credited, body, now)
    if task.kind == "train":
        store.devices.note_upload(device, receipt, credited, Presence(now, now, now + GRACE_S))
    return receipt


def take_check_in(store: Store, run: Run, device: int, message: CheckIn, unable: str, now: float) -> bool:
    """Keep its report, and decline a task that it cannot do. Returns whether it answered an open task."""
    answered = message.report is not None and record_report(store, run, device, message.report, now)
    is_out = unable or message.state in ("no_examples", "sitting_out")
    if run.phase and is_out and run.phase.kind != "unmask":
        answered |= store.tasks.decline(device, run.round, unable or message.reason, now)
    elif run.phase and message.state == "ready" and not can_do(run.phase.kind, message.capabilities):
        reason = f"Its agent has no {run.phase.kind} task."
        answered |= store.tasks.decline(device, run.round, reason, now, run.phase.kind)
    if run.phase and run.phase.buffer:  # an agent sends any delta before it checks in, so it has none
        store.tasks.renew(device, run.round + 1, now)
    return answered


def judge_upload(
    run: Run, phase: Phase, head: Head, examples: int | None, body: bytes
) -> tuple[Receipt, int | None]:
    """An upload's receipt, and the examples that it is credited with."""
    if examples is None:
        return _judge_masked(phase, head, body), None
    if examples < 1:
        return Receipt("refused", "It claims fewer than one example."), None
    surveyed = phase.kind == "survey"
    codec = "float32" if surveyed else phase.settings.codec
    layout, what = (layout_for(head), "survey") if surveyed else (head.tensors, "delta")
    try:
        if surveyed:
            LabelMeans.parse(body, head)
        else:
            decode_update(body, codec, head, run)
    except EdgewitError as error:
        if is_cut_short(body, codec, layout):
            raise CutShort(f"The {what} did not arrive whole. Send it again.") from None
        return Receipt("refused", as_line(f"The {what} cannot be used: {error}.")), None
    return Receipt("accepted"), credited_examples(examples, phase.settings)


def _judge_masked(phase: Phase, head: Head, body: bytes) -> Receipt:
    """Only its size can be checked."""
    assert phase.sum
    form = form_for(phase.sum, phase.settings, head)
    try:
        form.unpack(body)
    except EdgewitError as error:
        if form.is_cut_short(body):
            raise CutShort("The masked input did not arrive whole. Send it again.") from None
        return Receipt("refused", as_line(f"The masked input cannot be used: {error}."))
    return Receipt("accepted")


def record_report(store: Store, run: Run, device: int, report: Report, now: float) -> bool:
    """Keep a report. Returns whether it answered an open task."""
    if report.cost and store.tasks.save_cost(report.task, device, report.cost):
        store.devices.save_report(device, "cost", report.cost)
    task = store.tasks.state(report.task, device)
    if task is None or task.status != "pending":
        return False
    if run.settings.secure_aggregation:
        return _record_for_a_sum(store, task.kind, report, now)
    if task.kind != "evaluate":
        return False
    store.tasks.save_validation(report.task, report.metrics, now)
    store.devices.save_report(device, "metrics", report.metrics)
    return True


def _record_for_a_sum(store: Store, kind: TaskKind, report: Report, now: float) -> bool:
    if report.declined:
        store.tasks.decline_task(report.task, report.declined, now)
        return True
    body, receipt = {"shares": report.sealed, "unmask": report.shares}.get(kind), Receipt("accepted")
    if kind == "keys" and report.keys:
        body = msgspec.json.encode(report.keys)
        try:
            check_keys(report.keys)
        except SumError as error:
            receipt = Receipt("refused", f"Its keys cannot be used: {error}.")
    if body is not None:
        store.tasks.save_upload(report.task, receipt, None, body, now)
    return body is not None
