"""Real agents that train on NumPy, because torch is absent or their owner rules it out."""

import os
import shutil
from contextlib import closing

import numpy as np
import psutil
import pytest

from edgewit.coordinator.reports.status import all_devices
from edgewit.device_app.agent.dispatch import JobRunner
from edgewit.device_app.agent.worker_process import CannotTrain, Encode, Job, without_details
from edgewit.device_app.limits import Limits
from edgewit.export import export_bundle
from edgewit.models.bundle import GRAPH, Bundle
from edgewit.protocol.messages import Allowance, Task
from edgewit.protocol.settings import Settings
from tests.plugins import path_with
from tests.rig import edgewit, edgewit_json, rated
from tests.secure.test_live import simulated, team
from tests.tiny_model import save_tiny_model


@pytest.fixture
def no_torch(tmp_path):
    """The environment of a Python that can neither find torch nor import it."""
    (folder := tmp_path / "no-torch").mkdir()
    (folder / "sitecustomize.py").write_text("import sys; sys.modules['torch'] = None")
    return path_with(folder)


@pytest.mark.by_hand
@pytest.mark.parametrize(
    "settings",
    [{"strategy": "fedprox", "taste_rank": 2}, {"secure_aggregation": True, "automatic": None}],
    ids=["plain", "secure"],
)
def test_agents_with_no_torch_end_with_the_head_that_torch_simulates(rig, processes, no_torch, settings):
    rig.start(rounds=3, min_devices=3, **settings)
    chosen, first, devices = rig.run().settings, rig.head(), team(rig)
    agents = [
        processes.agent(d.status().home, "--until-done", "--json", environment=no_torch) for d in devices
    ]
    for agent in agents:
        assert agent.wait(60) == 0 and '"library":"numpy","library_note":""' in agent.output()
    assert [closed.accepted for closed in rig.store.rounds()] == [3] * 3
    for name, expected in simulated(rig, devices, chosen, first)[-1].state.head.tensors.items():
        moved = np.abs(expected - first.tensors[name]).max()
        assert moved > 0 and np.abs(rig.head().tensors[name] - expected).max() < moved / 100


def test_an_installed_strategy_trains_with_no_torch(rig, plugins, processes, no_torch):
    rig.start(rounds=2, min_devices=1, strategy="feddyn").device(examples=rated())
    path = os.pathsep.join([str(plugins), no_torch["PYTHONPATH"]])
    assert (
        processes.agent(rig.root / "device", "--until-done", environment={"PYTHONPATH": path}).wait(60) == 0
    )
    assert all_devices(rig.store)[0].accepted == 2


def test_an_owner_can_leave_an_installed_torch_unused(rig, tmp_path):
    device = rig.start(rounds=1, min_devices=1).device(examples=rated())
    home = "--home", device.status().home
    assert (device.status().library, device.status().library_note) == ("torch", "")
    assert edgewit_json("device", "limits", "--no-torch", *home)["limits"]["torch"] is False
    (tmp_path / "torch.py").write_text("open(__file__ + '.imported', 'w')")
    assert edgewit_json("device", "run", "--until-done", *home, env=os.environ | path_with(tmp_path))[
        "uploads"
    ]
    assert not (tmp_path / "torch.py.imported").exists()
    assert "numpy. Its limits rule out torch." in edgewit("device", "status", *home).stdout


@pytest.fixture(scope="module")
def layerless(tmp_path_factory):
    root = tmp_path_factory.mktemp("layerless")
    export_bundle(str(save_tiny_model(root / "model")), root / "bundle", layers=0, cuda=False)
    return Bundle.open(root / "bundle")


@pytest.fixture
def store(rig, layerless):
    rig.bundle = layerless
    store = rig.start().device(examples=rated(count=300))._store
    store.save(Limits(torch=False))
    return store


def job_of(rig, **settings):
    return Job(
        Task(
            "0" * 32,
            "train",
            "0" * 32,
            1,
            "0" * 64,
            "0" * 64,
            Settings(**{"adaptation": "none", **settings}),
            allowance=Allowance(share=0.1),
        ),
        rig.head().data,
        1,
    )


def test_only_light_work_goes_without_a_worker(rig, store, bundle, plugins, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", path_with(plugins)["PYTHONPATH"])
    before = set(psutil.Process().children())

    def done(job, whole_process=True):
        with closing(JobRunner(store, whole_process)) as dispatcher:
            answer = dispatcher.train(job) if isinstance(job, Job) else dispatcher.encode(job)
            assert answer.examples or job.trial
            return answer.body, len(set(psutil.Process().children()) - before)

    assert done(Encode(8, 1)) == done(Encode(0, 1, store.bundle())) == (b"", 0)
    shutil.copytree(bundle.path, store.bundle_path("layered"))
    assert done(Encode(0, 1, "layered")) == (b"", 1)
    monkeypatch.setattr("edgewit.device_app.agent.dispatch.LIGHT_BUNDLE_BYTES", rig.bundle.bytes - 1)
    assert done(Encode(8, 1)) == (b"", 1)
    delta, workers = done(job_of(rig))
    assert workers == 0 and done(job_of(rig), whole_process=False) == (delta, 1)
    assert done(job_of(rig, local_epochs=34, batch_size=1))[1] == 1
    assert done(job_of(rig, strategy="feddyn"))[1] == 1


def test_a_failure_in_the_agents_own_process_keeps_its_details_on_the_device(store):
    graph = store.bundle_path(store.bundle()) / GRAPH
    graph.write_bytes(bytes(graph.stat().st_size))
    with pytest.raises(CannotTrain, match="is damaged") as failure:
        JobRunner(store, whole_process=True).encode(Encode(8, 1))
    assert "damaged" not in without_details(str(failure.value))
    graph.unlink()
    with pytest.raises(CannotTrain, match="is missing"):
        JobRunner(store, whole_process=True).encode(Encode(8, 1))
