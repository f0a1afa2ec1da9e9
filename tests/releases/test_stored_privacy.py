"""What a private run had spent under a release."""

import pytest

from tests.releases.puppets import Puppet, play
from tests.releases.runs import copy_run


def test_a_private_run_goes_on_from_its_spend_and_stops_at_the_same_round(
    release, today, old_bundle, tmp_path
):
    privacy = {"dp_noise": 2, "dp_epsilon": 6, "dp_population": 5, "cohort_size": 4, "dp_ready_share": 1}
    run = release.init(tmp_path / "run", old_bundle, rounds=100, deadline_s=600, **privacy)
    with release.serve(run) as coordinator:
        puppets = [Puppet(coordinator, f"puppet-{number}") for number in range(5)]
        play(coordinator, puppets, stop_at=lambda task: task["round"] > 2)

    found, ended = {}, {}
    for code, its_run in ((release, copy_run(run, tmp_path / "copy")), (today, run)):
        found[code] = code.json("coordinator", "status", its_run.folder)
        with code.serve(its_run) as coordinator:
            play(coordinator, puppets)
            ended[code] = coordinator.get("status")
            assert coordinator.request("POST", "/v1/operator/add-rounds", json={"count": 1}).status == 409

    assert 2 <= found[release]["round"] < ended[release]["round"] < 100
    assert 0 < found[release]["privacy"]["epsilon"] < ended[release]["privacy"]["epsilon"] <= 6
    for status in (found, ended):
        assert status[today]["round"] == status[release]["round"]
        for figure, value in status[release]["privacy"].items():
            assert status[today]["privacy"][figure] == pytest.approx(value, rel=1e-9)
