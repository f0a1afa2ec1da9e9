"""With one seed and the same settings, today's code trains the release's heads, bit for bit.

Today's side is given each of the release's settings by name, so that a new default changes nothing.
"""

from contextlib import ExitStack
from itertools import product

import pytest

from benchmarks.harness.releases import given_in_full, wait_for
from tests.releases.gateway import Gateway
from tests.releases.history import latest_only, since
from tests.releases.inside.simulations import simulate_table
from tests.releases.runs import cut_to, edit_config, heads_by_round, stored_rounds
from tests.rig import rated

STRATEGIES = ("fedavg", "fedprox", "fedavgm", "fedadam", "nesterov")
AGGREGATORS = ("mean", "median", "trimmed_mean")
SCHEDULES = ("synchronous", "buffered")
CASES = {
    "b4e72dd": list(product(STRATEGIES[:-1], AGGREGATORS)),
    "4d24800": list(product(STRATEGIES, AGGREGATORS, SCHEDULES)),
}
OTHER_SETTINGS = {
    "defaults": {},
    "fixed": {"automatic": "none"},
    "fixed-buffered": {"automatic": "none", "schedule": "buffered", "online": 0.4},
    "buffered": {"schedule": "buffered", "online": 0.4},
    "timed": {"online": 0.7, "deadline_s": 15, "cohort_size": 3, "over_selection": 0.5},
    "int8-by-examples": {"codec": "int8", "weighting": "examples", "rounds": 5},
    "taste": {"taste_rank": 2, "rounds": 5},
    "secure": {"secure_aggregation": True, "rounds": 5},
}

LEGS = ("fedavg-mean", "fedavgm-median", "fedprox-trimmed_mean", "fedadam-mean")
"""One live run passes through these, so that each agent imports torch once. None inherits a momentum."""

LEG_ROUNDS = 3


def settings_of(names):
    return dict(zip(("strategy", "aggregator", "schedule"), names.split("-"), strict=False))


def train_simulated(code, out, table, bundle, settings, online):
    """Each round's head, and the result without what the personal part shapes or each time changes."""
    result = code.call(simulate_table, table, bundle, settings, out, online)
    for key in ("training_s", "folder", "operator_token", "test", "warnings"):
        result.pop(key, None)
    return {"heads": [closed["head"] for closed in stored_rounds(code, out)], "result": result}


@pytest.fixture
def assert_same_simulation(release, today, old_bundle, ratings, tmp_path):
    def compare(online=None, **settings):
        old = train_simulated(release, tmp_path / "old", ratings, old_bundle, {"seed": 7, **settings}, online)
        in_full = given_in_full(old["result"]["settings"])
        new = train_simulated(today, tmp_path / "new", ratings, old_bundle, in_full, online)
        assert len(set(old["heads"])) >= 5
        assert settings.items() - {("automatic", "none")} <= old["result"]["settings"].items()
        assert new["heads"] == old["heads"]
        assert cut_to(new["result"], old["result"]) == old["result"]

    return compare


@pytest.mark.parametrize(
    ("release", "names"),
    [(release, "-".join(names)) for release in CASES for names in CASES[release]],
    indirect=["release"],
)
def test_a_simulation_gives_its_heads_and_its_scores(assert_same_simulation, release, names):
    assert_same_simulation(rounds=5, min_devices=3, cohort_size=5, **settings_of(names))


@since("4d24800")
@pytest.mark.parametrize("name", OTHER_SETTINGS)
def test_a_simulation_gives_them_with_other_settings_too(assert_same_simulation, release, name):
    assert_same_simulation(**OTHER_SETTINGS[name])


def train_live(code, folder, bundle, settings, **more):
    """Each leg's heads, and the one that is served after it."""
    run, legs, agents = code.init(folder / "run", bundle, **settings | more), {}, []
    with Gateway() as gateway, ExitStack() as stack:
        with gateway.serve(code, run):
            homes = [
                code.join(
                    folder / f"device-{n}", gateway.url, run.token, rated(0.3 + n / 2, 99 * n, 90 + 30 * n)
                )
                for n in range(3)
            ]
        for number, leg in enumerate(LEGS, 1):
            edit_config(run, rounds=number * LEG_ROUNDS, **settings_of(leg))
            with gateway.serve(code, run) as coordinator:
                agents = agents or [stack.enter_context(code.agent(home)) for home in homes]
                wait_for(lambda: coordinator.get("status")["done"], coordinator.process, *agents)
                status = coordinator.get("status")
                assert settings_of(leg).items() <= status["settings"].items()
                assert [closed["accepted"] for closed in coordinator.get("rounds")] == [
                    3
                ] * number * LEG_ROUNDS
                legs[leg] = heads_by_round(coordinator)[-LEG_ROUNDS:], status["served_sha256"]
    return legs


@pytest.fixture
def live(release, today, once, old_bundle):
    def train_both(folder):
        # A trim of 0.4 drops a delta from each end of three, where the default would leave the plain mean.
        run = release.init(folder / "settings", old_bundle, seed=7, min_devices=3, deadline_s=600, trim=0.4)
        settings = release.json("coordinator", "status", run.folder)["settings"]
        old = train_live(release, folder / "old", old_bundle, settings)
        return old, train_live(today, folder / "new", old_bundle, settings, text_privacy="off")

    return once("live-heads", train_both)


@latest_only
@pytest.mark.parametrize("leg", LEGS)
def test_real_agents_train_its_heads(live, leg):
    old, new = live
    assert len(set(old[leg][0])) == LEG_ROUNDS
    assert new[leg] == old[leg]
