"""A coordinator that was killed in mid-round. The release goes on from a copy, to show how it must end."""

import pytest

from tests.releases.puppets import Puppet, play, three_puppets
from tests.releases.runs import copy_run, cut_to, heads_by_round


def finish(code, run, puppets):
    with code.serve(run) as coordinator:
        found = coordinator.get("status")
        tasks = [puppet.task(coordinator) for puppet in puppets]
        answered = play(coordinator, puppets)
        ended, rounds = coordinator.get("status"), coordinator.get("rounds")
        return {
            "found": {key: found[key] for key in ("phase", "round", "head_sha256", "served_sha256")},
            "tasks": tasks,
            "answered": sorted(answered),
            "heads": heads_by_round(coordinator),
            "counts": [(closed["invited"], closed["accepted"], closed["examples"]) for closed in rounds],
            "validations": [closed["validation"] for closed in rounds],
            "served": ended["served_sha256"],
        }


@pytest.mark.parametrize("strategy", ["fedavgm", "fedadam"])
def test_an_open_round_keeps_its_upload_and_its_momentum(release, today, old_bundle, tmp_path, strategy):
    settings = {"strategy": strategy, "weighting": "examples", "server_schedule": "linear"}
    run = release.init(tmp_path / "run", old_bundle, rounds=4, min_devices=3, deadline_s=600, **settings)
    with release.serve(run) as coordinator:
        puppets = three_puppets(coordinator)
        play(coordinator, puppets, stop_at=lambda task: task["round"] == 3)
        assert puppets[0].upload(coordinator, puppets[0].task(coordinator))["status"] == "accepted"

    old = finish(release, copy_run(run, tmp_path / "copy"), puppets)
    assert (old["found"]["phase"], old["found"]["round"]) == ("training", 2)
    assert ("ann", "train", 3) not in old["answered"]
    assert len(set(old["heads"])) == 4
    assert cut_to(finish(today, run, puppets), old) == old


def test_an_open_validation_keeps_its_report_and_its_rival(release, today, old_bundle, tmp_path):
    run = release.init(tmp_path / "run", old_bundle, rounds=3, min_devices=3, deadline_s=600)
    with release.serve(run) as coordinator:
        # Two of the three prefer the first head. Without ann's stored report, the second would win a tie.
        puppets = [Puppet(coordinator, *each) for each in (("ann", 0.1), ("bo", 0.1), ("cy", -0.1))]
        play(coordinator, puppets, stop_at=lambda task: (task["kind"], task["round"]) == ("evaluate", 2))
        puppets[0].answer(coordinator, puppets[0].task(coordinator))

    old = finish(release, copy_run(run, tmp_path / "copy"), puppets)
    assert old["found"]["phase"] == "evaluating"
    assert ("ann", "evaluate", 2) not in old["answered"]
    assert old["served"] == old["heads"][0]
    assert cut_to(finish(today, run, puppets), old) == old


def test_its_tokens_still_work_and_those_that_it_revoked_still_do_not(release, today, old_bundle, tmp_path):
    run = release.init(tmp_path / "run", old_bundle)
    with release.serve(run) as coordinator:
        kept, revoked = Puppet(coordinator, "kept"), Puppet(coordinator, "revoked")
        withdrawn = coordinator.post("tokens", role="operator")["token"]
        coordinator.post("revoke", device="revoked")
        coordinator.post("revoke", token=withdrawn)
        listed = coordinator.get("tokens")

    with today.serve(run) as coordinator:
        assert cut_to(coordinator.get("tokens"), listed) == listed
        assert kept.check_in(coordinator)["bundle"] == Puppet(coordinator, "newcomer").bundle
        assert coordinator.request("POST", "/v1/check-in", revoked.token, json={}).status == 401
        assert coordinator.request("GET", "/v1/operator/status", withdrawn).status == 401
        assert coordinator.request("GET", "/v1/operator/status", kept.token).status == 403
