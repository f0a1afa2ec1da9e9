import json
import os
import sys
import threading
import time

import psutil
import pytest
from pytest import approx

from edgewit.device_app.agent import worker_process
from edgewit.device_app.agent.cpu_clock import CpuClock
from edgewit.device_app.limits import Limits, spent_today
from tests.hardware import plant
from tests.rig import rated, until


@pytest.fixture
def warm_workers():
    """A worker's start is among the costs, so here it starts as it always does."""


def costs_of(rig, limits, examples=120):
    device = rig.start(rounds=2, min_devices=1).device(examples=rated(count=examples))
    device._store.save(limits)
    rig.train(device)
    rows = rig.store.rows("SELECT cost FROM tasks WHERE kind = 'train' ORDER BY round")
    return [json.loads(row[0]) for row in rows], spent_today(device._store)


def test_without_a_sensor_a_round_reports_everything_but_energy(rig):
    (first, second), today = costs_of(rig, Limits(), examples=300)
    assert "energy" not in first and today.energy_j is None
    assert first.pop("peak_rss_mb") is None  # it would tell the number of examples
    assert all(value > 0 for value in first.values()) and len(first) == 6
    assert second["encode_s"] == 0 and second["bytes_up"] > len(rig.head().data) / 2
    assert 0 < second["cpu_s"] < first["cpu_s"] / 2  # the worker's start is counted, and only once


def test_stated_watts_give_an_estimate_that_is_marked(rig):
    costs, today = costs_of(rig, Limits(watts=4))
    assert all(cost["energy"]["estimated"] and "4 W" in cost["energy"]["scope"] for cost in costs)
    assert today.estimated and today.energy_j == approx(4 * today.cpu_s)
    # The day also counts what the agent does between jobs.
    assert 0.7 * today.energy_j < sum(cost["energy"]["energy_j"] for cost in costs) < today.energy_j


def test_an_agent_that_ends_is_charged_for_however_little_it_did(rig, monkeypatch):
    """Work between jobs is written down in steps of 0.05 s, and this agent's clock stays below one step."""
    monkeypatch.setattr(CpuClock, "read_s", lambda _: 0.01)
    device = rig.start().device()
    device._store.save(Limits(watts=4))
    stop = threading.Event()
    stop.set()
    device.run(stop=stop)
    today = spent_today(device._store)
    assert (today.cpu_s, today.energy_j) == (0.01, 0.04)


def test_a_sensor_gives_each_rounds_energy_above_idle(rig, monkeypatch):
    def train(*arguments):
        plant("class/hwmon/hwmon0", power1_input=8_000_000)
        return real_train(*arguments)

    real_train = worker_process.WorkerProcess.train
    monkeypatch.setattr(worker_process.WorkerProcess, "train", train)
    plant("class/hwmon/hwmon0", name="ina219", power1_input=3_000_000)
    for cost in costs_of(rig, Limits())[0]:
        joules = approx(5 * cost["train_s"], rel=0.25)
        assert cost["energy"] == {"energy_j": joules, "source": "hwmon", "scope": "ina219 rail"}


def test_a_hung_worker_is_ended_and_the_device_says_so(rig, monkeypatch, tmp_path):
    device = rig.start(min_devices=1, deadline_s=1).device(examples=rated())
    (tmp_path / "sitecustomize.py").write_text("import time; time.sleep(600)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(worker_process, "HUNG_S", 1)
    rig.agent(device)
    until(lambda: "gave no answer in 1 s" in device.status().reason)
    assert device.predict("Still here").label in device.labels


def cpu_s_of(agent):
    process = psutil.Process(agent.pid)
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children()))


@pytest.mark.by_hand
def test_the_day_is_charged_with_all_that_the_agent_does_and_a_spent_budget_stays_spent(rig, processes):
    device = rig.start(rounds=10_000, min_devices=1).device(examples=rated(count=600))
    device._store.save(Limits(daily_cpu_s=5))
    agent = processes.agent(rig.root / "device")
    until(lambda: "5 s of CPU time" in device.status().reason, 180)
    used_s = cpu_s_of(agent)
    assert used_s == approx(spent_today(device._store).cpu_s, abs=0.3) and used_s < 6
    [other], last = rig.puppets("other"), rig.run().round + 40
    while rig.run().round < last:
        task = other.task()
        other.train(task=task) if task.kind == "train" else other.evaluate()
    assert cpu_s_of(agent) - used_s < 0.4


def test_an_apps_own_work_is_not_charged_to_the_agent_in_it(rig):
    device = rig.start().device(examples=rated(count=5))
    rig.agent(device)
    until(lambda: device.status().state == "ready")
    busy_until = time.thread_time() + 1
    while time.thread_time() < busy_until:
        pass
    device.forget()
    until(lambda: device.status().state == "no_examples")
    assert spent_today(device._store).cpu_s < 0.5


SLOW_TORCH = """
import importlib, pathlib, sys, time
pathlib.Path(__file__).with_name("busy").touch()
for _ in range(10):
    time.sleep(0.1)
sys.path.remove(str(pathlib.Path(__file__).parent))
del sys.modules["torch"]
sys.modules["torch"] = importlib.import_module("torch")
"""
IMPATIENT_AGENT = """
import sys
import threading
from edgewit.device_app import Device
from edgewit.device_app.agent import worker_process

worker_process.HUNG_S = 10
Device.open(sys.argv[1]).run(until_done=True)
"""


def test_an_agent_and_worker_that_were_frozen_in_a_job_carry_on(rig, tmp_path):
    device = rig.start(min_devices=1, rounds=1, deadline_s=10).device(examples=rated())
    (slow := tmp_path / "slow").mkdir()
    (slow / "torch.py").write_text(SLOW_TORCH)
    path = os.pathsep.join([str(slow), *filter(None, [os.environ.get("PYTHONPATH")])])
    command = [sys.executable, "-P", "-c", IMPATIENT_AGENT, rig.root / "device"]
    agent = psutil.Popen(command, env=os.environ | {"PYTHONPATH": path})
    rig.callback(lambda: agent.is_running() and agent.kill())
    until((slow / "busy").exists)
    both = [agent, *agent.children()]
    for process in both:
        process.suspend()
    time.sleep(11)
    for process in both:
        process.resume()
    assert agent.wait(60) == 0 and device.status().uploads >= 1
