"""A device that is sent nonsense says why, keeps its model and examples, and goes on when sense returns."""

import itertools
import json
import time

import numpy as np
import onnx
import pytest

from edgewit.device_app import Device, client
from edgewit.models.bundle import GRAPH
from edgewit.protocol.errors import EdgewitError
from edgewit.protocol.messages import MAX_HEAD_BYTES
from tests.faults.mock_coordinator import Coordinator
from tests.faults.mock_server import answering
from tests.rig import rated, until

TEXT = "Senate passes sandwich at last"


@pytest.fixture
def mock(rig):
    coordinator = Coordinator(rig.bundle)
    coordinator.url = rig.enter_context(answering(coordinator))
    coordinator.device = rig.enter_context(Device.join(coordinator.url, "ew_mock", home=rig.root / "home"))
    coordinator.device.add(rated(count=20))
    return coordinator


def assert_rides_out(rig, mock, reason):
    before = mock.device.predict(TEXT)
    agent = rig.agent(mock.device)
    until(lambda: (status := mock.device.status()).state == "retrying" and reason in status.reason)
    assert mock.device.status().reason.isprintable()
    with Device.open(rig.root / "home") as afresh:
        assert afresh.predict(TEXT) == before
        assert afresh.status().encoded_texts == afresh.status().examples == 20
    mock.trick, mock.reply = None, mock.honest | mock.with_head(round=1) | {"done": True}
    until(lambda: not agent.is_alive())
    assert mock.device.status().head_sha256 == mock.reply["head"]


def drip():
    while True:
        time.sleep(0.05)
        yield b" "


ANSWERS = {
    "oversize": (lambda r: r.answer(b" " * 20_000 + b"{}"), "over 16,384 bytes"),
    "endless": (lambda r: r.answer(itertools.repeat(b" " * 4096)), "over 16,384 bytes"),
    "endless-error": (lambda r: r.answer(itertools.repeat(b" " * 4096), 400), "status 400"),
    "trickling": (lambda r: r.answer(drip()), "too slowly"),
    "nested": (lambda r: r.answer(b'{"a":' + b"[" * 8000), "nested more than 8"),
    "redirect": (lambda r: r.answer(b"", 307, Location="/elsewhere"), "status 307"),
    "escape-codes": (lambda r: r.answer(b'{"error": "\\u001b[2J\\nboo"}', 500), "[2J boo"),
    "not-http": (lambda r: r.wfile.write(b"\x1b[2J\x00\r\n"), "Cannot reach"),
}


@pytest.mark.parametrize("case", ANSWERS)
def test_an_answer_outside_the_protocol(rig, mock, monkeypatch, case):
    monkeypatch.setattr(client, "BODY_GRACE_S", 0.5)
    mock.trick, reason = ANSWERS[case]
    assert_rides_out(rig, mock, reason)
    assert "/elsewhere" not in mock.paths


def external_graph(mock, location):
    """A graph that would take a weight from a file of the device's."""
    model = onnx.load_from_string(mock.files[GRAPH])
    tensor = next(t for t in model.graph.initializer if t.raw_data and t.data_type == onnx.TensorProto.INT8)
    onnx.external_data_helper.set_external_data(tensor, location, 0, len(tensor.raw_data))
    tensor.ClearField("raw_data")
    return model.SerializeToString()


def tensors(width=32, value=0.0):
    return {"weight": np.full((width, 2), value, np.float32), "bias": np.zeros(2, np.float32)}


def sized(mock, size):
    files = mock.manifest["files"]
    return {
        "bundle": mock.blob(
            json.dumps(mock.manifest | {"files": files | {GRAPH: files[GRAPH] | {"bytes": size}}}).encode()
        )
    }


ORDERS = {
    "nan-head": (lambda m: m.with_head(tensors=tensors(value=np.nan)), "NaN"),
    "wrong-width": (lambda m: m.with_head(tensors=tensors(width=31)), "does not fit its bundle"),
    "too-many-labels": (lambda m: m.with_head(labels=("a", "b", "c")), "do not fit its labels"),
    "head-without-its-list": (lambda m: m.with_head(labels=("funny", "not_funny")), "differ in their labels"),
    "list-without-its-head": (lambda m: m.with_labels(("funny", "not_funny")), "does not fit its head"),
    "task-in-other-labels": (lambda m: m.with_task(**m.with_head(labels=("a", "b"))), "differ in their"),
    "huge-head": (lambda m: {"head": m.blob(bytes(MAX_HEAD_BYTES + 1))}, "more than the 12,582,912 bytes"),
    "path-for-a-hash": (lambda m: {"bundle": "../" * 21 + "x"}, "$.bundle"),
    "negative-wait": (lambda m: {"wait_s": -1}, "$.wait_s"),
    "endless-epochs": (lambda m: m.with_task(settings={"local_epochs": 10**9}), "local_epochs"),
    "empty-batches": (lambda m: m.with_task(settings={"batch_size": 0}), "batch_size"),
    "task-for-another-bundle": (lambda m: m.with_task(bundle="0" * 64), "another bundle"),
    "nan-in-a-task": (lambda m: m.with_task(**m.with_head(tensors=tensors(value=np.inf))), "infinity"),
    "file-outside": (lambda m: {"bundle": m.bundle({"../../device.sqlite3": b"x"})}, "must be exactly"),
    "huge-file": (lambda m: sized(m, 2**40), "over its limit"),
    "file-longer-than-said": (lambda m: sized(m, 100), "more than the 100 bytes"),
    "newer-format": (lambda m: {"bundle": m.bundle(format=4)}, "Upgrade Edgewit"),
    "external-data": (lambda m: m.with_graph(external_graph(m, "../../device.sqlite3")), "reads other files"),
    "graph-that-does-not-run": (lambda m: m.with_graph(b"no graph"), "the old one stays"),
}


@pytest.mark.parametrize("case", ORDERS)
def test_replies_that_cannot_be_followed(rig, mock, case):
    change, reason = ORDERS[case]
    mock.reply = mock.honest | change(mock)
    assert_rides_out(rig, mock, reason)


def test_joining_again_never_trades_a_working_bundle_for_one_that_does_not_run(rig, mock):
    before, mock.reply = mock.device.predict(TEXT), mock.honest | mock.with_graph(b"no graph")
    with pytest.raises(EdgewitError, match="cannot be run"):
        Device.join(mock.url, "ew_mock", home=rig.root / "home")
    with Device.open(rig.root / "home") as afresh:
        assert afresh.predict(TEXT) == before


@pytest.mark.parametrize("with_task", [False, True], ids=["no-wait", "one-task-for-ever"])
def test_an_answer_that_comes_at_once_and_never_changes_does_not_spin_the_agent(rig, mock, with_task):
    mock.reply = mock.honest | (mock.with_task() if with_task else {})
    mock.repeats_task = True
    mock.paths.clear()
    started = time.monotonic()
    rig.agent(mock.device)
    until(lambda: mock.paths.count("/v1/check-in") >= 4)
    assert time.monotonic() - started > 1.9
