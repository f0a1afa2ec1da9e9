"""A release's agents and today's, training in one fleet under either's coordinator."""

from contextlib import ExitStack, contextmanager

import pytest

from benchmarks.releases import wait_for
from tests.releases.gateway import Gateway
from tests.rig import rated


@contextmanager
def mixed_fleet(release, today, coordinator, url, folder):
    """Yield each device's side and home, and the agents. No round opens before all three are ready."""
    sides = {"old-1": release, "old-2": release, "new": today}
    coordinator.post("pause")
    devices = [
        (code, code.join(folder / name, url, coordinator.run.token, rated(start=120 * place)))
        for place, (name, code) in enumerate(sides.items())
    ]
    with ExitStack() as stack:
        agents = [stack.enter_context(code.agent(home)) for code, home in devices]
        wait_for(lambda: coordinator.get("status")["device_counts"].get("ready") == 3, *agents)
        coordinator.post("resume")
        yield devices, agents


def outcome(coordinator, devices, agents):
    """Where things stand once the run is done and every agent has heard so."""

    def states():
        return {home.name: code.json("device", "status", "--home", home) for code, home in devices}

    wait_for(lambda: coordinator.get("status")["done"], coordinator.process, *agents)
    status = coordinator.get("status")
    ending = ("done", status["round"])
    wait_for(lambda: all((each["state"], each["round"]) == ending for each in states().values()), *agents)
    return {
        "status": status,
        "rounds": coordinator.get("rounds"),
        "records": {record["name"]: record for record in coordinator.get("devices")["items"]},
        "heads": {name: state["head_sha256"] for name, state in states().items()},
    }


def assert_all_trained(ended, least):
    assert ended["records"].keys() == ended["heads"].keys() == {"old-1", "old-2", "new"}
    for name, record in ended["records"].items():
        assert record["accepted"] >= least, name
        assert record["refused"] == 0, name
        assert record["cost"] and record["metrics"], name
        assert ended["heads"][name] == ended["status"]["served_sha256"], name
    assert ended["status"]["served_sha256"] in [closed["head"] for closed in ended["rounds"]]


@pytest.fixture
def upgraded_run(release, today, once, old_bundle):
    """Two rounds under the release's coordinator and two more under today's, with no agent restarted."""

    def train(folder):
        run = release.init(folder / "run", old_bundle, rounds=2, min_devices=3, deadline_s=600)
        with Gateway() as gateway, ExitStack() as stack:
            with gateway.serve(release, run) as coordinator:
                fleet = stack.enter_context(mixed_fleet(release, today, coordinator, gateway.url, folder))
                before = outcome(coordinator, *fleet)
            with gateway.serve(today, run) as coordinator:
                coordinator.post("add-rounds", count=2)
                return {"before": before, "after": outcome(coordinator, *fleet)}

    return once("upgraded-run", train)


def test_todays_agent_trains_under_its_coordinator(upgraded_run):
    assert_all_trained(upgraded_run["before"], least=2)


def test_its_agents_train_beside_todays_in_a_run_that_it_began(upgraded_run):
    assert_all_trained(upgraded_run["after"], least=4)


def test_its_agents_train_beside_todays_in_a_new_run_with_default_settings(release, today, bundle, tmp_path):
    with (
        today.serve(today.init(tmp_path / "run", bundle.path)) as coordinator,
        mixed_fleet(release, today, coordinator, coordinator.url, tmp_path) as fleet,
    ):
        assert_all_trained(outcome(coordinator, *fleet), least=1)


def test_todays_device_leaves_its_coordinator_and_says_what_the_operator_must_do(
    release, today, old_bundle, tmp_path
):
    with release.serve(release.init(tmp_path / "run", old_bundle)) as coordinator:
        home = today.join(tmp_path / "new", coordinator.url, coordinator.run.token, rated(count=5))
        left = today.json("device", "leave", "--home", home)
    assert not left["told"] and "too old" in left["note"] and "revokes" in left["note"]
    assert today.json("device", "status", "--home", home)["state"] == "left"


def test_its_agents_alone_train_a_default_run_and_go_on_when_the_labels_change(
    release, today, bundle, tmp_path
):
    run = today.init(tmp_path / "run", bundle.path, rounds=0)
    with today.serve(run) as coordinator, ExitStack() as stack:
        homes = [
            release.join(tmp_path / f"old-{place}", coordinator.url, run.token, rated(start=120 * place))
            for place in range(2)
        ]
        agents = [stack.enter_context(release.agent(home)) for home in homes]

        def rested_after(round):
            wait_for(
                lambda: (now := coordinator.get("status"))["phase"] == "resting" and now["round"] > round,
                *agents,
            )
            return coordinator.get("status")["round"]

        first = rested_after(0)
        today.json("coordinator", "labels", "add", run.folder, "pun")
        today.json("coordinator", "labels", "rename", run.folder, "funny", "witty")
        last = rested_after(first)
        for record in coordinator.get("devices")["items"]:
            assert record["accepted"] >= last - 1 and not record["refused"]
        assert release.json("device", "predict", "--home", homes[0], "A joke")[0]["scores"].keys() == {
            "funny",
            "not_funny",
        }
