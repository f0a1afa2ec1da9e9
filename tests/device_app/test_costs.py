import json

from pytest import approx

from edgewit.device_app.agent import worker_process
from edgewit.device_app.limits import Limits, spent_today
from tests.hardware import plant
from tests.rig import rated, until


def costs_of(rig, limits, examples=120):
    device = rig.start(rounds=2, min_devices=1).device(examples=rated(count=examples))
    device._store.save(limits)
    rig.train(device)
    rows = rig.store.rows("SELECT cost FROM tasks WHERE kind = 'train' ORDER BY round")
    return [json.loads(row[0]) for row in rows], spent_today(device._store)


def test_without_a_sensor_a_round_reports_everything_but_energy(rig):
    (first, second), today = costs_of(rig, Limits(), examples=300)
    assert "energy" not in first and today.energy_j is None
    assert all(value > 0 for value in first.values()) and len(first) == 7
    assert second["encode_s"] == 0 and second["bytes_up"] > len(rig.head().data) / 2
    assert 0 < second["cpu_s"] < first["cpu_s"] / 2  # the worker's start is counted, and only once


def test_stated_watts_give_an_estimate_that_is_marked(rig):
    costs, today = costs_of(rig, Limits(watts=4))
    assert all(cost["energy"]["estimated"] and "4 W" in cost["energy"]["scope"] for cost in costs)
    assert today.estimated and today.energy_j == approx(4 * today.cpu_s)
    assert sum(cost["energy"]["energy_j"] for cost in costs) == approx(today.energy_j, rel=0.01)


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
    (tmp_path / "torch.py").write_text("import time; time.sleep(600)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr(worker_process, "HUNG_S", 1)
    rig.agent(device)
    until(lambda: "gave no answer in 1 s" in device.status().reason)
    assert device.predict("Still here").label in device.labels
