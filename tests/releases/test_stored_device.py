"""A device's home, as a release's agent left it when it was killed with an upload still to send.

Before both sides are upgraded, each meets the other's old program, as happens when they go one at a time.
"""

import pytest

from benchmarks.harness.releases import wait_for
from tests.releases.fleets import allow_any_budget
from tests.releases.gateway import Gateway
from tests.releases.runs import copy_run, cut_to, edit_config, heads_by_round
from tests.rig import rated

CORRECTED = next(text for text, label in rated() if label == "not_funny")
TEXTS = [CORRECTED, *(text for text, _ in rated(start=400, count=5))]


def look_at(code, home):
    return {
        "status": code.json("device", "status", "--home", home),
        "limits": code.json("device", "limits", "--home", home)["limits"],
        "predictions": code.json("device", "predict", *TEXTS, "--home", home),
    }


def leave_with_a_pending_upload(release, gateway, run, home):
    """Returns a copy of the run that still waits for the upload, and the head that the upload gives."""
    with gateway.serve(release, run) as coordinator:
        release.join(home, gateway.url, run.token, rated(count=100))
        release.json("device", "feedback", CORRECTED, "funny", "--home", home)
        release.json("device", "fade", 90, "--home", home)
        limits = ("--mains-only", "--daily-cpu-s", 5000, "--max-temperature-c", "none", "--watts", 3)
        release.json("device", "limits", *limits, "--home", home)
        gateway.hold(lambda task: task["kind"] == "train")
        with release.agent(home) as agent:
            wait_for(lambda: gateway.held, agent)
        waiting = run._replace(folder=run.folder.with_name("waiting"))
        release.json("coordinator", "backup", run.folder, waiting.folder)
        gateway.hold(None)
        [head] = wait_for(lambda: heads_by_round(coordinator), coordinator.process)
    release.add(home, rated())  # so that training again would not give the same upload
    return waiting, head


def meet_a_newer_coordinator(release, today, gateway, run, home):
    with gateway.serve(today, run) as coordinator, release.agent(home) as agent:
        wait_for(lambda: agent.poll() is not None, coordinator.process)
        rounds = coordinator.get("rounds")
    return {"exit_code": agent.returncode, "log": agent.log(), "rounds": rounds, **look_at(release, home)}


def meet_an_older_coordinator(release, today, gateway, run, home):
    with gateway.serve(release, run) as coordinator, today.agent(home) as agent:
        wait_for(lambda: "upgrade" in today.json("device", "status", "--home", home)["reason"], agent)
        seen = {"rounds": coordinator.get("rounds"), **look_at(today, home)}
    return {**seen, "log": agent.log()}


@pytest.fixture
def upgrade(release, today, once, old_bundle, ratings):
    """What each side saw of the device, and what became of the upload under today's agent."""

    def take_over(folder):
        settings = {"rounds": 1, "min_devices": 1, "deadline_s": 600, "taste_rank": 2}
        run = release.init(folder / "run", old_bundle, "--warm-start", ratings, **settings)
        home = folder / "device"
        with Gateway() as gateway:
            run, head = leave_with_a_pending_upload(release, gateway, run, home)
            not_upgraded = copy_run(run, folder / "not-upgraded")
            edit_config(run, text_privacy="off")
            allow_any_budget(home)
            seen = {"head": head, "left": look_at(release, home)}
            seen["old_agent"] = meet_a_newer_coordinator(release, today, gateway, run, home)
            seen["found"] = look_at(today, home)
            seen["new_agent"] = meet_an_older_coordinator(release, today, gateway, not_upgraded, home)
            with gateway.serve(today, run) as coordinator:
                with today.agent(home, "--until-done") as agent:
                    agent.finish()
                [seen["record"]] = coordinator.get("devices")["items"]
                seen["heads"] = heads_by_round(coordinator)
        return {
            **seen,
            "ended": today.json("device", "status", "--home", home),
            "added_again": today.add(home, rated()),
        }

    return once("device", take_over)


def test_its_examples_limits_and_predictions_are_intact(upgrade):
    left = upgrade["old_agent"]
    left = {key: left[key] for key in ("status", "limits", "predictions")}
    assert (left["status"]["examples"], left["status"]["half_life_days"]) == (120, 90)
    assert left["status"]["taste"]
    assert left["limits"]["daily_cpu_s"] == 5000
    assert len({each["scores"]["funny"] for each in left["predictions"]}) == len(TEXTS)
    found = cut_to(upgrade["found"], left)
    refitted = {
        key: pytest.approx(left["status"][key], abs=gap) for key, gap in (("offsets", 0.2), ("taste", 1e-6))
    }
    assert (found["status"], found["limits"]) == (left["status"] | refitted, left["limits"])
    # The personal part is fitted again, by today's method, from the examples and features that were stored.
    now, before = ([each["scores"]["funny"] for each in side["predictions"]] for side in (found, left))
    assert len(set(now)) == len(TEXTS) and now[1:] == pytest.approx(before[1:], abs=0.2)


def test_the_text_that_it_corrected_gets_that_label(upgrade):
    corrected = upgrade["found"]["predictions"][0]
    assert (corrected["text"], corrected["label"], corrected["unsure"]) == (CORRECTED, "funny", False)


def test_its_feedback_still_overrules_a_file(upgrade):
    funny = sum(label == "funny" for _, label in rated())
    assert upgrade["ended"]["examples_by_label"] == {"funny": funny + 1, "not_funny": 119 - funny}
    assert upgrade["added_again"]["added"] == 0


def test_its_pending_upload_is_delivered_once(upgrade):
    left, ended = upgrade["left"]["status"], upgrade["ended"]
    assert (left["pending_uploads"], left["uploads"]) == (1, 0)
    assert upgrade["heads"] == [upgrade["head"]]
    assert upgrade["record"]["accepted"] == 1
    assert (ended["pending_uploads"], ended["head_sha256"]) == (0, upgrade["head"])
    assert ended["uploads"] == 2  # the delta, and the validation of the head that it made


def test_its_agent_is_refused_once_by_todays_coordinator_and_goes_on_predicting(upgrade):
    refused = upgrade["old_agent"]
    assert refused["exit_code"] == 1 and "Traceback" not in refused["log"]
    assert "Upgrade Edgewit on the device" in refused["log"].splitlines()[-1]
    assert "Trying again" not in refused["log"]
    assert (refused["rounds"], refused["status"]["pending_uploads"]) == ([], 1)
    assert refused["predictions"] == upgrade["left"]["predictions"]


def test_todays_agent_says_once_to_upgrade_its_coordinator_and_goes_on_predicting(upgrade):
    waiting = upgrade["new_agent"]
    assert waiting["log"].count("upgrade the coordinator") == 1 and "Traceback" not in waiting["log"]
    assert (waiting["rounds"], waiting["status"]["pending_uploads"]) == ([], 1)
    assert [each["text"] for each in waiting["predictions"]] == TEXTS
    assert waiting["predictions"][0]["label"] == "funny"
