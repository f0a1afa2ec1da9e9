"""What an agent keeps, and puts off, while rounds follow each other quickly."""

import threading
import time
from contextlib import closing
from types import SimpleNamespace

import pytest

from edgewit.device_app.agent import heads, heartbeat
from edgewit.device_app.agent.waiting import Interrupted, Waiter
from edgewit.device_app.client import Refused
from edgewit.device_app.limits import Limits
from tests.rig import rated, until


@pytest.mark.by_hand
def test_a_head_that_is_put_off_costs_no_check_in_and_is_installed_while_idle(rig, monkeypatch):
    def requests():
        return [sent.request[:4] for sent in device._store.sent.latest() for _ in range(sent.times)]

    def await_upload(count):
        until(lambda: device.status().uploads == count and requests()[0] == "POST")

    monkeypatch.setattr(heads, "_INSTALL_EVERY_S", 3600)
    device = rig.start(rounds=10, min_devices=2, evaluate_every=0).device(examples=rated(count=20))
    device._store.save(Limits(torch=False))
    [slow] = rig.puppets("slow")
    rig.agent(device)
    for round in range(1, 5):
        task = slow.task()
        await_upload(round)
        slow.train(task=task)
    await_upload(5)
    assert requests()[:7] == ["POST", "PUT ", "POST", "PUT ", "POST", "PUT ", "POST"]
    assert device.status().head_round < 4
    monkeypatch.setattr(heads, "_INSTALL_EVERY_S", 0)
    until(lambda: device.status().head_sha256 == rig.run().served, 10)
    assert device.status().head_round == 4


def test_a_waiter_keeps_its_thread_until_work_is_called_off():
    def interrupt():
        raise Interrupted

    release = threading.Event()
    with closing(Waiter()) as waiter:
        first = waiter.wait_for(threading.current_thread, lambda: None)
        with pytest.raises(ZeroDivisionError):
            waiter.wait_for(lambda: 1 / 0, lambda: None)
        assert waiter.wait_for(threading.current_thread, lambda: None) is first
        with pytest.raises(Interrupted):
            waiter.wait_for(release.wait, interrupt, 0.01)
        second = waiter.wait_for(threading.current_thread, lambda: None)
        release.set()
        until(lambda: not first.is_alive())
        assert waiter.wait_for(threading.current_thread, lambda: None) is second  # and not the late answer
    until(lambda: not second.is_alive())


@pytest.fixture
def beats(monkeypatch):
    def post(_route, message, _answer):
        heard.append((message.task, time.monotonic(), threading.current_thread()))
        if message.task == "refused":
            raise Refused(404, "This device has no task with that id.")

    heard = []
    monkeypatch.setattr(heartbeat, "HEARTBEAT_S", 0.1)
    with closing(heartbeat.Heartbeats(SimpleNamespace(post=post))) as heartbeats:
        yield heartbeats.during, heard


def test_each_task_waits_its_own_time_for_a_heartbeat_and_an_idle_thread_ends(beats):
    during, heard = beats
    for task in ("first", "after a rest"):
        with during("short"):
            time.sleep(0.05)
        started = time.monotonic()
        with during(task):
            until(lambda task=task: [each[0] for each in heard].count(task) >= 2)
        assert min(at for name, at, _ in heard if name == task) >= started + 0.1
        until(lambda: not heard[-1][2].is_alive())


def test_heartbeats_go_on_after_one_has_failed(beats):
    during, heard = beats
    with during("refused"):
        until(lambda: len(heard) >= 2)
