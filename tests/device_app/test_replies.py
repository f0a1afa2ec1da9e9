"""The device's side of a run that rests, and of labels that change."""

import time

import numpy as np
import psutil
import pytest

from edgewit.device_app import Device
from edgewit.device_app.agent.worker_process import WorkerProcess
from edgewit.models.head import Head
from tests.faults.mock_coordinator import Coordinator
from tests.faults.mock_server import answering
from tests.rig import rated, until

RESTS = "The run rests until a device has new examples."


@pytest.fixture
def mock(rig):
    coordinator = Coordinator(rig.bundle)
    coordinator.url = rig.enter_context(answering(coordinator))
    coordinator.device = rig.enter_context(Device.join(coordinator.url, "ew_mock", home=rig.root / "home"))
    coordinator.device.add(rated(count=40))
    return coordinator


def train_once(rig, mock, **task):
    """One run of the agent, which gets a task and then hears that the run rests."""
    mock.reply = mock.reply | mock.with_task(kind="train", **task) | {"resting": RESTS}
    agent = rig.agent(mock.device)
    until(lambda: not agent.is_alive(), 120)


def test_news_lasts_from_a_change_until_the_device_has_trained_on_it(rig, mock):
    device = mock.device
    changes = (
        lambda: device.add([("Another", "funny")]),
        lambda: device.feedback("Another", "not_funny"),
        lambda: device.remove("Another"),
        lambda: Device.join(mock.url, "ew_mock", home=rig.root / "home").close(),
    )
    for change in changes:
        change()
        mock.check_ins.clear()
        train_once(rig, mock)
        assert mock.check_ins[0]["news"] and "news" not in mock.check_ins[-1]
        device.fade(30), device.add(rated(count=40))
        assert not device.status().news
    device.forget()
    assert device.status().news


def test_a_change_during_training_stays_news(rig, mock, monkeypatch):
    train = WorkerProcess.train

    def interrupted(*arguments):
        mock.device.feedback("Just in", "funny")
        return train(*arguments)

    monkeypatch.setattr(WorkerProcess, "train", interrupted)
    mock.reply = mock.honest | mock.with_task(kind="train") | {"resting": RESTS}
    agent = rig.agent(mock.device)
    until(lambda: mock.uploads, 120)
    mock.check_ins.clear()
    until(lambda: len(mock.check_ins) > 1)
    assert mock.check_ins[-1]["news"] and agent.is_alive()


def test_a_resting_device_has_no_worker_and_tells_of_news_at_once(rig, mock, processes):
    mock.reply = mock.honest | mock.with_task(kind="train")
    agent = psutil.Process(processes.agent(rig.root / "home").pid)
    until(lambda: mock.uploads, 120)
    assert agent.children()
    mock.reply = mock.honest | {"resting": RESTS, "wait_s": 3600}
    until(lambda: mock.device.status().state == "resting")
    assert mock.device.status().reason == RESTS and not agent.children()
    mock.check_ins.clear()
    time.sleep(1.5)
    assert not mock.check_ins
    mock.reply = mock.honest
    mock.device.feedback("Something new", "funny")
    until(lambda: len(mock.check_ins) > 1, 10)
    assert mock.check_ins[0]["news"] and mock.check_ins[0]["resting"] and "resting" not in mock.check_ins[1]
    assert mock.device.status().state == "ready"


def test_until_done_does_not_wait_on_a_resting_run_with_nothing_to_teach_it(rig, mock):
    mock.device.forget()
    mock.reply = mock.honest | {"resting": RESTS}
    agent = rig.agent(mock.device)
    until(lambda: not agent.is_alive())


def serve(mock, *labels):
    head = Head.blank(labels, mock.head.feature_id, mock.head.width)
    mock.reply = mock.honest = mock.honest | {"head": mock.blob(head.data)} | mock.with_labels(labels)
    return head


@pytest.mark.parametrize("labels", [("dull", "witty"), ("funny", "not_funny")], ids=["renamed", "swapped"])
def test_labels_are_renamed_with_the_pins_and_the_personal_part(rig, mock, labels):
    device, names = mock.device, dict(zip(("not_funny", "funny"), labels, strict=True))
    device.feedback("Pinned", "funny")
    device.add([("Both", "funny"), ("Both", "not_funny")])
    train_once(rig, mock)
    examples, before = device.examples(), device.predict("A new text")
    serve(mock, *labels)
    mock.reply = mock.reply | {"resting": RESTS}
    device.run(until_done=True)
    assert device.labels == labels and not device.status().news
    assert [(e.text, e.label) for e in device.examples()] == [(e.text, names[e.label]) for e in examples]
    assert device.predict("Pinned").label == labels[1]
    assert device.predict("A new text").scores == {names[label]: p for label, p in before.scores.items()}


def test_a_rename_does_not_change_what_the_device_sends(rig, mock, monkeypatch):
    monkeypatch.setattr("edgewit.device_app.agent.answers.normal", np.zeros)
    unclipped = {"allowance": {"share": 0.1, "gain": 0.3}, "settings": {"adaptation": "none"}}
    train_once(rig, mock, **unclipped)
    mock.device._store.examples.revise()
    serve(mock, "funny", "not_funny")
    train_once(rig, mock, **unclipped)
    assert mock.uploads == [mock.uploads[0]] * 2 and mock.device.labels == ("funny", "not_funny")


def test_examples_are_news_when_their_label_leaves_the_run_and_when_it_returns(rig, mock):
    device, two = mock.device, mock.honest
    serve(mock, "not_funny", "funny", "odd")
    train_once(rig, mock)
    device.feedback("Strange", "odd")
    train_once(rig, mock)
    for reply, unused in ((two, 1), (mock.honest, 0)):
        assert not device.status().news
        mock.reply = reply | {"done": True}
        device.run(until_done=True)
        status = device.status()
        assert (status.news, status.examples, status.other_labels) == (True, 41, unused)
        mock.honest = mock.reply = reply
        train_once(rig, mock)
    assert device.predict("Strange").label == "odd"


def test_examples_of_an_earlier_run_join_a_label_that_takes_their_name(mock):
    device, store = mock.device, mock.device._store
    device.forget()
    device.feedback("Rated", "not_funny")
    store.examples.add([("Stray", "Dull"), ("Apart", "spam"), ("Twice", "dull"), ("Twice", "not_funny")])
    store.examples.add([("Rated", "dull"), ("Rated", "witty")])
    serve(mock, "dull", "witty")
    mock.reply = mock.reply | {"done": True}
    device.run(until_done=True)
    assert sorted((e.text, e.label, e.by_feedback) for e in device.examples()) == [
        ("Apart", "spam", False),
        ("Rated", "dull", True),
        ("Stray", "dull", False),
        ("Twice", "dull", False),
    ]


def test_a_label_that_is_swapped_while_an_example_is_on_its_way_keeps_its_meaning(mock):
    device = mock.device

    def swapping_midway():
        yield "On its way", "funny"
        serve(mock, "funny", "not_funny")
        mock.reply = mock.reply | {"done": True}
        device.run(until_done=True)

    device.add(swapping_midway())
    assert device.examples("On its way")[0].label == "not_funny"
