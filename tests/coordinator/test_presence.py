"""Telling a device that trains from one that has gone."""

import threading
import time
from contextlib import contextmanager

import pytest

from edgewit.device_app.agent import heartbeat
from edgewit.device_app.client import Refused
from edgewit.protocol.messages import Heartbeat, Receipt
from edgewit.protocol.tensors import pack
from tests.rig import rated, until


def shown(rig, later_s=0):
    return {d.name: (d.state, d.reason) for d in rig.store.devices.statuses(time.time() + later_s)}


@pytest.mark.by_hand
def test_a_device_is_training_until_its_heartbeats_stop(rig):
    beating, killed = rig.start(deadline_s=120).puppets("beats", "killed")
    task, _ = (puppet.task() for puppet in (beating, killed))
    assert {state for state, _ in shown(rig, 20).values()} == {"training"}

    rig.store.execute("UPDATE devices SET gone_at = gone_at - 95, training_until = training_until - 95")
    beating.client.post("heartbeat", Heartbeat(task.id), Receipt)
    assert shown(rig) == {"beats": ("training", ""), "killed": ("away", "")}
    with pytest.raises(Refused, match="no task with that id"):
        killed.client.post("heartbeat", Heartbeat(task.id), Receipt)

    beating.train(task=task)
    assert shown(rig)["beats"] == ("ready", "")


@pytest.mark.by_hand
def test_a_device_whose_slow_validation_ends_the_round_is_in_the_next(rig):
    quick, slow = rig.start(deadline_s=120).puppets("quick", "slow")
    for puppet, task in [(puppet, puppet.task()) for puppet in (quick, slow)]:
        puppet.train(task=task)
    task = slow.task()
    quick.evaluate()
    rig.store.execute("UPDATE devices SET gone_at = 1 WHERE name = 'slow'")
    slow.client.upload(task.id, None, pack({}))
    assert rig.run().phase and (rig.run().phase.round, rig.run().phase.invited) == (2, 2)


@pytest.mark.by_hand
def test_a_reason_for_sitting_out_goes_with_the_device(rig):
    rig.start().puppets("one")[0].check_in("sitting_out", reason="The battery is at 12%.")
    assert shown(rig) == {"one": ("sitting_out", "The battery is at 12%.")}
    assert shown(rig, 3600) == {"one": ("away", "")}


def test_the_agent_sends_heartbeats_while_it_trains(rig, monkeypatch):
    during, seen = heartbeat.Heartbeats.during, threading.Event()

    @contextmanager
    def training_until_seen(heartbeats, task):
        with during(heartbeats, task):
            yield
            if rig.store.rows("SELECT 1 FROM tasks WHERE kind = 'train'"):
                seen.wait(60)

    monkeypatch.setattr(heartbeat, "HEARTBEAT_S", 0.05)
    monkeypatch.setattr(heartbeat.Heartbeats, "during", training_until_seen)
    device = rig.start(rounds=1, min_devices=1).device(examples=rated())
    rig.agent(device)
    [task] = until(lambda: rig.store.rows("SELECT issued_at FROM tasks WHERE kind = 'train'"))
    until(
        lambda: (
            (d := rig.store.devices.status(1, time.time())).state == "training" and d.seen_at > task[0] + 0.2
        )
    )
    seen.set()
    until(lambda: rig.run().done)
