"""A release's fleet, cut off at many moments, and taken to its end by today's coordinator and agents."""

import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from benchmarks.harness.releases import Run
from edgewit.coordinator.store import Store
from edgewit.protocol.tensors import unpack
from tests.releases.fleets import NAMES, Agents, allow_any_budget, copy_home, join_devices
from tests.releases.history import latest_only
from tests.releases.runs import copy_run, cut_to, edit_config
from tests.releases.stories import Moment, Story, look_at, only, record, wake_if_resting


def change_labels(code, folder):
    code.json("coordinator", "labels", "add", folder, "pun")
    code.json("coordinator", "labels", "rename", folder, "funny", "amusing")


# The first release's devices train with torch, which is slow to start. In a last round none trains again.
LAST_ROUND = (Moment("training", "train", 3), Moment("validation", "evaluate", 3))
MOMENTUM = {"rounds": 3, "strategy": "fedadam", "weighting": "examples", "server_schedule": "linear"}
PRIVATE = {"rounds": 100, "dp_noise": 2, "dp_epsilon": 6}

STORIES = {
    "b4e72dd": (
        Story("fedadam", MOMENTUM, LAST_ROUND),
        Story("private", {**PRIVATE, "dp_population": 2}, LAST_ROUND[:1], devices=2),
    ),
    "4d24800": (
        Story(
            "plain",
            {"rounds": 5},
            (
                Moment("survey", "survey", 1),
                Moment("training", "train", 3),
                Moment("validation", "evaluate", 3),
            ),
        ),
        Story("resting", {"rounds": 0}, (Moment("at-rest"),)),
        Story(
            "labels",
            {"rounds": 4, "strategy": "fedadam", "codec": "int8"},
            (Moment("just-changed", "train", 2, change_labels), Moment("changed-before", "train", 3)),
        ),
        Story(
            "buffered",
            {"rounds": 4, "schedule": "buffered", "cohort_size": 3},
            (Moment("survey", "survey", 1), Moment("part-filled", "train", 3)),
        ),
        Story("private", {**PRIVATE, "dp_population": 3}, (Moment("training", "train", 3),)),
        Story(
            "secure",
            {"rounds": 3, "secure_aggregation": "true"},
            (
                Moment("survey", "survey", 1),
                *(Moment(kind, kind, 2) for kind in ("keys", "shares", "train", "unmask", "evaluate")),
            ),
        ),
        Story(
            "secure-private",
            {**PRIVATE, "rounds": 3, "dp_epsilon": 30, "dp_population": 3, "secure_aggregation": "true"},
            (Moment("training", "train", 3),),
        ),
    ),
}
CASES = [
    pytest.param(release, story, moment, database, id=f"{release}-{story.name}-{moment.name}-{database}")
    for release, stories in STORIES.items()
    for story in stories
    for moment in story.moments
    for database in (["sqlite"] if release == "b4e72dd" else ["sqlite", "postgres"])
]

OF_A_DEVICE = ("name", "head_sha256", "examples_by_label", "uploads", "pending_uploads", "secure")


def assert_same_spend(new, old):
    assert cut_to(new, old) == (old and pytest.approx(old, rel=1e-9))


def assert_opened_whole(found, left, is_secure):
    assert left["answers"]
    versions = {head["sha256"]: head for head in left["heads"]}  # a release listed each version of a head
    assert {head["round"] for head in found["heads"]} == {head["round"] for head in left["heads"]}
    left = left | {"heads": [versions[head["sha256"]] for head in found["heads"]]}
    if is_secure:  # a sum that was open had the release's masks, and is called off
        assert found["answers"].items() <= left["answers"].items()
        left = left | {
            "answers": found["answers"],
            "status": left["status"] | {"phase": found["status"]["phase"]},
        }
    assert cut_to({**found, "privacy": None}, left) == {**left, "privacy": None}
    assert_same_spend(found["privacy"], left["privacy"])


def shared_results(rounds):
    """Those that the personal part has no share in, since that may improve from one release to the next."""
    return [
        only(("head", "invited", "accepted", "examples"), closed)
        | only(("devices", "loss", "f1"), closed["validation"] or {})
        for closed in rounds
    ]


@pytest.mark.parametrize(("release", "story", "moment", "database"), CASES, indirect=["release", "database"])
def test_it_opens_whole_and_ends_as_it_would_have(
    release, today, once, old_bundle, story, moment, database, tmp_path
):
    is_secure, is_private = "secure_aggregation" in story.settings, "dp_noise" in story.settings
    recorded = once(f"story-{story.name}", lambda folder: record(release, story, old_bundle, folder))
    stored, left = Path(recorded["folder"], moment.name), recorded["seen"][moment.name]
    run = copy_run(Run(stored / "run", *recorded["run"][1:]), tmp_path / "run")
    if database:
        release.json("coordinator", "move", run.folder, "--database", database)
    edit_config(run, text_privacy="off")

    with today.serve(run) as coordinator:
        assert_opened_whole(look_at(coordinator), left, is_secure)
        homes = [
            copy_home(stored / name, tmp_path / name, recorded["url"], coordinator.url)
            for name in NAMES[: story.devices]
        ]
        for home in homes:
            allow_any_budget(home)
            before = only(OF_A_DEVICE, release.json("device", "status", "--home", home))
            assert cut_to(today.json("device", "status", "--home", home), before) == before
            if is_private:  # its heads cannot be compared, so the quicker library will do
                today.json("device", "limits", "--no-torch", "--home", home)
        with Agents(today, homes) as agents:
            wake_if_resting(today, coordinator)
            agents.finish(coordinator)
        new, old = look_at(coordinator), recorded["ended"]
        refusal = coordinator.request("POST", "/v1/operator/add-rounds", json={"count": 1}).status

    assert new["status"]["round"] == old["status"]["round"]
    assert [closed["accepted"] for closed in new["rounds"]] == [story.devices] * old["status"]["round"]
    assert new["status"]["labels"] == old["status"]["labels"]
    if is_private:
        assert 0 < left["privacy"]["epsilon"] < new["privacy"]["epsilon"]
    if not is_secure:  # a sum's secrets end with its agents, so it is tried again
        assert left["answers"].keys() <= new["answers"].keys()
        assert len(new["answers"]) == len(old["answers"])
        assert_same_spend(new["privacy"], old["privacy"])
        assert refusal == (409 if is_private else 200)
    # Noise is new each time, and so is the bootstrap that a device draws for a secure survey's second try.
    if not is_private and not (is_secure and moment.kind == "survey"):
        assert shared_results(new["rounds"]) == shared_results(old["rounds"])
        assert new["status"]["served_sha256"] == old["status"]["served_sha256"]


@latest_only
def test_the_deltas_that_it_kept_for_absent_devices_leave_the_disk(release, once, old_bundle, tmp_path):
    [story] = [story for story in STORIES["4d24800"] if story.name == "resting"]
    recorded = once("story-resting", lambda folder: record(release, story, old_bundle, folder))
    stored = Run(Path(recorded["folder"], "at-rest/run"), *recorded["run"][1:])
    folder = copy_run(stored, tmp_path / "run").folder
    with closing(sqlite3.connect(folder / "coordinator.sqlite3")) as old:
        deltas = [tensors[-64:] for (tensors,) in old.execute("SELECT tensors FROM stand_ins")]

    def on_disk():
        stored = b"".join(path.read_bytes() for path in folder.glob("coordinator.sqlite3*"))
        return [delta for delta in deltas if delta in stored]

    assert on_disk()
    with Store(folder):
        assert not on_disk()


def test_a_stored_run_gets_text_privacy_keeps_its_head_and_trains_on_with_masks(
    release, today, old_bundle, tmp_path
):
    run = release.init(tmp_path / "run", old_bundle, rounds=2, min_devices=3)
    with release.serve(run) as coordinator:
        homes = join_devices(release, tmp_path, coordinator.url, run.token, NAMES[:3], like=release)
        with Agents(release, homes) as agents:
            agents.finish(coordinator)
        before, url = coordinator.get("status"), coordinator.url

    with today.serve(run) as coordinator:
        after = coordinator.get("status")
        assert (after["served_sha256"], after["settings"]["text_privacy"]) == (before["served_sha256"], 6)
        with closing(sqlite3.connect(run.folder / "coordinator.sqlite3")) as store:
            assert not store.execute("SELECT * FROM label_means").fetchall()
            assert not store.execute("SELECT * FROM sqlite_master WHERE name = 'stand_ins'").fetchall()
        homes = [copy_home(home, home.with_suffix(".new"), url, coordinator.url) for home in homes]
        today.json("coordinator", "add-rounds", run.folder, 2)
        with Agents(today, homes) as agents:
            agents.finish(coordinator)
        assert [closed["accepted"] for closed in coordinator.get("rounds")] == [3] * 4
    assert 0 < today.json("device", "status", "--home", homes[0])["text_privacy"]["spent"] < 6
    with closing(sqlite3.connect(homes[0] / "device.sqlite3")) as store:
        [(last,)] = store.execute("SELECT body FROM sent WHERE request LIKE 'PUT%' ORDER BY id DESC LIMIT 1")
    assert unpack(last).keys() <= {"masked", "seal", "sign", "unmask"}
