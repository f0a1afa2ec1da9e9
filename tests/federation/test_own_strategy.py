"""A researcher's strategy, found by its entry point: simulated, swept and live."""

import inspect
import os
from pathlib import Path

import numpy as np
import pytest

from edgewit.coordinator import actions
from edgewit.coordinator.config import write_config
from edgewit.coordinator.reports.status import all_devices, run_status
from edgewit.device_app.store import Store as DeviceStore
from edgewit.device_app.store.facts import StrategyMemory
from edgewit.federation.strategies import strategy_for
from edgewit.protocol.errors import EdgewitError
from edgewit.protocol.settings import make_settings
from edgewit.simulation import from_examples, simulate, sweep
from tests.federation.test_tuning import made_up
from tests.plugins import EXAMPLE, path_with
from tests.rig import Puppet, edgewit_json, until
from tests.simulation.test_simulate import DATA, PEOPLE, SAID, Interrupted, assert_close, sheet, steps_of

FEDDYN = {"strategy": "feddyn", "strategy_options": "alpha=2.", "automatic": "none"}


@pytest.fixture(scope="module")
def bundle(one_block):
    return one_block


def test_the_docs_feddyn_reaches_the_optimum_of_everyones_loss_where_fedavg_drifts(plugins, bundle):
    def last_head(**settings):
        plain = {"batch_size": 1000, "adaptation": "none", "clip_norm": 0, "evaluate_every": 0}
        _, steps = steps_of(DATA, bundle, {**plain, "text_privacy": "off", "learning_rate": 0.1, **settings})
        return steps[-1].state.head.tensors["weight"]

    optimum = last_head(rounds=1500)  # one step a round is gradient descent on the mean of the losses
    fedavg, feddyn = (
        np.linalg.norm(last_head(rounds=60, local_epochs=50, **chosen) - optimum) / np.linalg.norm(optimum)
        for chosen in ({}, {"strategy": "feddyn", "strategy_options": "alpha=0.3"})
    )
    assert feddyn < 0.01 and fedavg > 0.1
    assert len(EXAMPLE.splitlines()) < 40


def test_a_simulation_resumes_with_the_state_of_both_halves(plugins, bundle, tmp_path):
    settings = {**FEDDYN, "rounds": 6, "cohort_size": 2}

    def interrupt(result):
        if result.state.round == 3:
            raise Interrupted

    with pytest.raises(Interrupted):
        simulate(DATA, bundle, settings, out=tmp_path / "run", on_round=interrupt)
    _, resumed = steps_of(DATA, bundle, settings, out=tmp_path / "run")
    _, whole = steps_of(DATA, bundle, settings)
    assert [each.state.head.sha256 for each in resumed] == [each.state.head.sha256 for each in whole[3:]]


def test_a_sweep_varies_its_options(plugins, bundle, tmp_path):
    options = [
        "--set",
        "strategy=feddyn",
        "--set",
        "automatic=none",
        "--set",
        "rounds=2",
        "--vary",
        "strategy_options=alpha=2,alpha=9",
    ]
    command = "sweep", sheet(tmp_path, SAID), "--bundle", bundle.path, "--seeds", 1, "--out", tmp_path / "out"
    swept = edgewit_json(*command, *options, "--split", "test", env=os.environ | path_with(plugins))
    first, second = (cell["runs"][0]["head_sha256"] for cell in swept["cells"])
    assert first == simulate(DATA, bundle, {**FEDDYN, "rounds": 2}).head_sha256 != second


@pytest.mark.by_hand
def test_a_live_fleet_gives_the_simulations_head_through_a_restart_of_everyone(plugins, rig, processes):
    _, steps = steps_of(from_examples(SAID, test_share=0), rig.bundle, {**FEDDYN, "rounds": 4})
    rig.start(**FEDDYN, rounds=2, min_devices=3)
    devices = [rig.device(name, pairs) for name, pairs in PEOPLE.items()]
    for _ in range(2):
        agents = [
            processes.agent(rig.root / name, "--until-done", environment=path_with(plugins))
            for name in PEOPLE
        ]
        assert [agent.wait(240) for agent in agents] == [0, 0, 0]
        head = rig.head()
        rig.halt()
        actions.add_rounds(rig.store, 2)
        rig.serve()
    assert_close(head, steps[-1].state.head)

    with DeviceStore(rig.root / "easy") as store:
        assert store.fact(StrategyMemory).tensors
        devices[0].forget()
        assert not store.fact(StrategyMemory).tensors


@pytest.mark.by_hand
def test_a_device_without_the_strategy_is_told_why_and_so_is_the_operator(plugins, rig, processes):
    rig.start(**FEDDYN, rounds=1, min_devices=1, evaluate_every=0)
    device = rig.device("plain", PEOPLE["easy"])
    agent = processes.agent(rig.root / "plain", "--until-done")
    until(lambda: device.status().state == "unable")
    reason = device.status().reason
    assert "without the strategy feddyn" in reason and "install" in reason and "upgrade" not in reason
    assert [(each.state, each.reason) for each in all_devices(rig.store)] == [("unable", reason)]
    assert run_status(rig.store).why.endswith(f"The device plain is left out. {reason}")

    able = Puppet(rig, "able", strategies=("feddyn",))
    assert able.task().settings.strategy == "feddyn"
    able.train()
    assert agent.wait(60) == 0 and device.status().head_sha256 == rig.run().head
    assert rig.store.rounds()[0].invited == 1


@pytest.mark.by_hand
def test_a_device_that_was_drawn_before_it_said_what_it_lacks_does_not_hold_the_round_up(plugins, rig):
    rig.start(**FEDDYN, min_devices=3, min_updates=2, evaluate_every=0)
    puppets = [Puppet(rig, name, strategies=("feddyn",)) for name in "abc"]
    for puppet in puppets:
        puppet.check_in()
    puppets[2].task()
    puppets[2].strategies = ()
    reply = puppets[2].check_in()
    assert reply.task is None and "without the strategy feddyn" in reply.unable
    assert rig.store.tasks.tally(rig.run().phase).declined == 1


@pytest.mark.by_hand
def test_a_failing_step_pauses_the_run_and_loses_no_upload(plugins, rig, monkeypatch):
    first, second = rig.start(strategy="halving", evaluate_every=0, rounds=1).puppets("first", "second")
    monkeypatch.setenv("BREAK_HALVING", "1")
    assert [first.train(0.01).status, second.train(0.03).status] == ["accepted"] * 2
    status = run_status(rig.store)
    assert (
        status.phase == "paused" and "halving failed in step (odd_strategies.py, line 10): Zero" in status.why
    )
    monkeypatch.delenv("BREAK_HALVING")
    actions.resume(rig.store)
    until(lambda: rig.run().done)
    np.testing.assert_allclose(rig.head().tensors["bias"], 0.01)


@pytest.mark.by_hand
def test_a_rollback_and_another_strategy_each_start_afresh(plugins, rig):
    [puppet] = rig.start(strategy="halving", evaluate_every=0, min_devices=1).puppets("only")
    puppet.train(), puppet.train()
    assert rig.store.checkpoint(rig.run(), "halving").strategy_state["rounds"] == [2]
    assert not rig.store.checkpoint(rig.run(), "fedadam").strategy_state
    actions.roll_back(rig.store, "1")
    assert not rig.store.checkpoint(rig.run(), "halving").strategy_state and puppet.task().resets == 1


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"strategy": "sgd"}, "'sgd' is not installed.*fedavgm, feddyn, fedprox"),
        ({"strategy": "absent"}, "cannot be loaded.*nowhere"),
        ({"strategy": "stranger"}, "must subclass"),
        ({"strategy": "feddyn", "strategy_options": "alfa=1"}, "`alfa`.*options are: alpha=... fleet="),
        ({"strategy": "feddyn", "strategy_options": "alpha=high"}, "Expected `float`"),
        ({"strategy_options": "alpha=1"}, "options are: none"),
        ({"strategy": "short"}, r"failed in step: it returned an array of shape \(1,\)"),
        ({"strategy": "infinite"}, "NaN or infinity"),
        ({"strategy": "silent"}, r"must return \(upload, memory\)"),
        ({"strategy": "misspelt"}, "overrides none of step"),
    ],
)
def test_a_strategy_that_cannot_work_is_named_with_the_cause(plugins, bundle, settings, cause):
    with pytest.raises(EdgewitError, match=cause):
        simulate(DATA, bundle, settings)


def test_init_and_serve_refuse_a_strategy_that_is_not_installed(rig):
    with pytest.raises(EdgewitError, match="not installed"):
        rig.create(strategy="feddyn")
    assert not rig.folder.exists()
    write_config(rig.create().folder, make_settings({"strategy": "feddyn"}))
    with pytest.raises(EdgewitError, match="not installed"):
        rig.serve()


@pytest.mark.by_hand
def test_a_run_that_its_strategy_stopped_goes_on_with_the_config_that_mends_it(plugins, rig):
    [puppet] = rig.start(strategy="short", rounds=1, min_devices=1, evaluate_every=0).puppets("only")
    puppet.train(0.01)
    rig.halt()
    config = rig.folder / "config.toml"
    config.write_text(config.read_text().replace('"short"', '"fedavg"'))
    actions.resume(rig.serve().store)
    until(lambda: rig.run().done)
    np.testing.assert_allclose(rig.head().tensors["bias"], 0.01)


def test_a_sweep_compares_it_with_a_baseline_and_runs_it_again_once_it_is_edited(plugins, bundle, tmp_path):
    def runs_left():
        left, fixed = [], {"rounds": 1, "strategy_options": "alpha=1"}
        options = {"seeds": 1, "workers": 1, "out": tmp_path / "out"}
        sweep(
            DATA,
            bundle,
            {"strategy": ["fedavg", "feddyn"]},
            fixed,
            **options,
            progress=lambda *told: left.append(told),
        )
        return max((total - done for stage, done, total in left if stage == "Runs"), default=0)

    assert [runs_left(), runs_left()] == [2, 0]
    with Path(inspect.getfile(type(strategy_for(make_settings(FEDDYN))))).open("a") as source:
        source.write("# edited")
    assert runs_left() == 1


def test_a_device_half_works_under_text_privacy(plugins, bundle):
    """FedDyn adds up all of its steps, and so all of their noise. With little of that it matches FedAvg."""
    data, features = made_up([1] * 6, 0.5, 1500)
    feddyn = {"strategy": "feddyn", "strategy_options": "alpha=0.03"}
    fedavg, quiet, default, stronger = (
        simulate(data, bundle, given, features=features)
        for given in ({}, feddyn | {"text_privacy": 1000}, feddyn, feddyn | {"strategy_options": "alpha=1"})
    )
    assert quiet.pooled.macro_f1 > fedavg.pooled.macro_f1 - 2
    assert default.pooled.macro_f1 > 60 and default.text_privacy < 6
    assert default.head_sha256 != stronger.head_sha256
