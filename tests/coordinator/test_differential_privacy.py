import time

import numpy as np
import pytest
from scipy import stats

from edgewit.coordinator import actions
from edgewit.coordinator.config import write_config
from edgewit.coordinator.reports.status import run_status
from edgewit.federation.answers import Update
from edgewit.federation.kinds import aggregation_for
from edgewit.federation.ledger import Checkpoint
from edgewit.federation.memory_ledger import MemoryLedger
from edgewit.federation.queries.training import apply_updates
from edgewit.models.head import Head
from edgewit.protocol.errors import EdgewitError
from edgewit.protocol.settings import make_settings
from tests.rig import edgewit, until

PRIVATE = {"dp_noise": 2.0, "evaluate_every": 0, "min_devices": 2, "dp_population": 2}


def test_the_accountant_gives_the_published_epsilon():
    settings = make_settings({"dp_noise": 1.5, "cohort_size": 40, "dp_population": 1000, "dp_epsilon": 7.4})
    assert aggregation_for(settings).accountant.epsilon(2250) == pytest.approx(7.33, abs=0.03)
    last = aggregation_for(settings).affordable_rounds(None)
    assert (
        aggregation_for(settings).accountant.epsilon(last)
        <= 7.4
        < aggregation_for(settings).accountant.epsilon(last + 1)
    )


@pytest.mark.parametrize(
    "voiding",
    [
        {"quorum": 0.5},
        {"over_selection": 0.3, "cohort_size": 5},
        {"aggregator": "median"},
        {"aggregator": "trimmed_mean"},
        {"keep_best": True},
        {"weighting": "examples"},
        {"clip_norm": 0},
    ],
)
def test_what_would_void_the_guarantee_is_refused(voiding):
    with pytest.raises(EdgewitError, match=f"{next(iter(voiding))}.*privacy|privacy.*{next(iter(voiding))}"):
        make_settings({**PRIVATE, **voiding})


def test_deltas_are_clipped_weighed_equally_and_divided_by_the_expected_cohort():
    head = Head.blank(["a", "b"], "f", 1)
    settings = make_settings({"dp_noise": 1e-9, "clip_norm": 5, "cohort_size": 10, "dp_population": 100})
    updates = [
        Update(name, count, {"weight": np.zeros((1, 2)), "bias": np.array(bias)})
        for name, count, bias in (("a", 1000, [30.0, 40.0]), ("b", 1, [1.0, 0.0]))
    ]
    assert apply_updates(Checkpoint(0, head), updates, settings).head.tensors["bias"] == pytest.approx(
        [0.4, 0.4]
    )


def test_even_an_empty_round_gets_gaussian_noise_that_the_seed_does_not_fix():
    start = Checkpoint(0, Head.blank(["a", "b"], "f", 20_000))
    settings = make_settings({"dp_noise": 3, "clip_norm": 2, "cohort_size": 4, "dp_population": 100})
    first, second = (apply_updates(start, [], settings).head.tensors["weight"].ravel() for _ in range(2))
    assert stats.kstest(first, stats.norm(0, 3 * 2 / 4).cdf).pvalue > 1e-9
    assert abs(np.corrcoef(first, second)[0, 1]) < 0.05


def test_each_device_is_sampled_by_its_own_coin():
    settings = make_settings({"dp_noise": 1, "cohort_size": 50, "dp_population": 1000})
    fleet = MemoryLedger(None, None, [f"device {number}" for number in range(1000)])
    sizes = [len(aggregation_for(settings).own_cohort(None, fleet, 1)) for _ in range(3000)]
    assert np.mean(sizes) == pytest.approx(50, abs=1) and np.var(sizes) == pytest.approx(47.5, rel=0.2)


@pytest.mark.by_hand
def test_the_spend_survives_restarts_and_roll_backs_and_stops_the_run(rig):
    puppets = rig.start(**PRIVATE, dp_epsilon=4.5).puppets("a", "b")
    for puppet in puppets * 2:
        puppet.train()
    spent = run_status(rig.store).privacy
    assert rig.run().round == 2 and 0 < spent.epsilon < spent.budget == 4.5
    rig.halt()
    actions.roll_back(rig.store, "0")
    assert run_status(rig.serve().store).privacy == spent
    for puppet in puppets:
        puppet.train()
    status = run_status(rig.store)
    assert status.done and status.round == 3 and "privacy budget" in status.why
    assert spent.epsilon < status.privacy.epsilon <= 4.5
    with pytest.raises(EdgewitError, match="budget is spent"):
        actions.add_rounds(rig.store, 5)


@pytest.mark.by_hand
def test_no_budget_is_spent_while_most_of_the_fleet_is_away(rig):
    with pytest.raises(EdgewitError, match="dp_population"):
        rig.create(dp_noise=1)
    [first, _] = rig.start(**{**PRIVATE, "dp_population": 1000}, cohort_size=10).puppets("a", "b")
    time.sleep(0.4)
    assert first.check_in().round == 0 and "500 ready devices (dp_ready_share)" in run_status(rig.store).why


@pytest.mark.by_hand
def test_a_restart_keeps_the_drawn_cohort_and_a_deadline_needs_no_quorum(rig):
    rig.start(**{**PRIVATE, "dp_population": 40}, dp_ready_share=0.75, cohort_size=30, deadline_s=3, rounds=1)
    rig.puppets(*map(str, range(30)))
    until(lambda: rig.run().phase)
    rig.halt()
    drawn = rig.store.rows("SELECT id, device FROM tasks")
    rig.serve()
    until(lambda: rig.run().done)
    assert rig.store.rows("SELECT id, device FROM tasks") == drawn and drawn
    assert rig.head().tensors["weight"].any()


@pytest.mark.by_hand
@pytest.mark.parametrize(
    "change", [{"dp_noise": 0}, {"dp_noise": 9}, {"dp_population": 10**6}, {"cohort_size": 2}]
)
def test_a_begun_run_refuses_a_config_that_would_rewrite_its_spend(rig, change):
    for puppet in rig.start(**PRIVATE).puppets("a", "b"):
        puppet.train()
    rig.halt()
    write_config(rig.folder, make_settings({**PRIVATE, **change}))
    with pytest.raises(EdgewitError, match="cannot change"):
        rig.serve()


@pytest.mark.by_hand
def test_the_commands_tell_of_the_budget_and_the_log_tells_of_each_round_once(rig, processes, tmp_path):
    options = [f"--set={name}={value}" for name, value in {**PRIVATE, "dp_epsilon": 3}.items()]
    init = "coordinator", "init", tmp_path / "other", "--bundle", rig.bundle.path, "--labels", "no,yes"
    assert "will end the run after round 1." in edgewit(*init, *options).stderr
    server, rig.url = processes.coordinator(rig.create(**PRIVATE, dp_epsilon=3).folder)
    for puppet in rig.puppets("first", "second"):
        puppet.train()
    until(lambda: "privacy budget" in server.output())
    assert server.output().count("Round 1 closed with 2 of 2 updates.") == 1
    assert "epsilon 2.17 of 3," in edgewit("coordinator", "status", rig.folder).stdout
