"""Checking what devices send in answer to their tasks: uploads, and the reports that come with check-ins."""

import msgspec

from ...federation.aggregation.plain import credited_examples
from ...federation.labels import decode_update
from ...federation.run import Phase, Run
from ...federation.secure.inputs import form_for
from ...federation.secure.masks import SumError
from ...federation.secure.transcript import check_keys
from ...models.head import Head
from ...models.survey import LabelMeans, layout_for
from ...protocol.errors import EdgewitError
from ...protocol.messages import Receipt, Report, TaskKind, as_line
from ...protocol.tensors import is_cut_short
from ..errors import CutShort
from ..store import Store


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
