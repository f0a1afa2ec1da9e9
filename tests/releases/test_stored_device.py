"""A device's home, as a release's agent left it when it was killed with an upload still to send."""

import pytest

from benchmarks.harness.releases import wait_for
from tests.releases.gateway import Gateway
from tests.releases.puppets import Puppet, play
from tests.releases.runs import cut_to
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
    """Returns the two other devices, which have yet to answer in the open round."""
    with gateway.serve(release, run) as coordinator:
        release.join(home, gateway.url, run.token, rated(count=100))
        release.json("device", "feedback", CORRECTED, "funny", "--home", home)
        release.json("device", "fade", 90, "--home", home)
        limits = ("--mains-only", "--daily-cpu-s", 5000, "--max-temperature-c", "none", "--watts", 3)
        release.json("device", "limits", *limits, "--home", home)
        puppets = [Puppet(coordinator, "ann"), Puppet(coordinator, "bo")]
        gateway.blocks_uploads = True

        def has_tried_to_upload():
            for puppet in puppets:  # the round opens only while they are ready too
                puppet.check_in(coordinator)
            return gateway.uploads

        with release.agent(home) as agent:
            wait_for(has_tried_to_upload, agent)
    release.add(home, rated())  # so that training again would not give the same upload
    return puppets


@pytest.fixture
def upgrade(release, today, once, old_bundle, ratings):
    """What each side saw of the device, and what became of the upload under today's agent."""

    def take_over(folder):
        settings = {"rounds": 1, "min_devices": 3, "deadline_s": 600, "taste_rank": 2}
        run = release.init(folder / "run", old_bundle, "--warm-start", ratings, **settings)
        home = folder / "device"
        with Gateway() as gateway:
            puppets = leave_with_a_pending_upload(release, gateway, run, home)
            seen = {"left": look_at(release, home), "found": look_at(today, home)}
            with gateway.serve(today, run) as coordinator:
                blocked, gateway.uploads, gateway.blocks_uploads = gateway.uploads, [], False
                with today.agent(home, "--until-done") as agent:
                    play(coordinator, puppets, agent)
                    agent.finish()
                [seen["record"]] = coordinator.get("devices?search=device")["items"]
                seen["served"] = coordinator.get("status")["served_sha256"]
        return {
            **seen,
            "blocked": blocked[0],
            "sent": gateway.uploads,
            "ended": today.json("device", "status", "--home", home),
            "added_again": today.add(home, rated()),
        }

    return once("device", take_over)


def test_its_examples_limits_and_predictions_are_intact(upgrade):
    left = upgrade["left"]
    assert (left["status"]["examples"], left["status"]["half_life_days"]) == (120, 90)
    assert left["status"]["taste"]
    assert left["limits"]["daily_cpu_s"] == 5000
    assert len({each["scores"]["funny"] for each in left["predictions"]}) == len(TEXTS)
    found = cut_to(upgrade["found"], left)
    assert (found["status"], found["limits"]) == (left["status"], left["limits"])
    for now, before in zip(found["predictions"][1:], left["predictions"][1:], strict=True):
        assert now == {**before, "scores": pytest.approx(before["scores"], abs=1e-12)}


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
    assert upgrade["sent"] == [upgrade["blocked"]]
    assert upgrade["record"]["accepted"] == 1
    assert (ended["pending_uploads"], ended["uploads"], ended["head_sha256"]) == (0, 1, upgrade["served"])
