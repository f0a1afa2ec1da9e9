"""A stored run's settings. Its config.toml has the release's defaults commented out, and those may change."""

import pytest

from tests.releases.puppets import play, three_puppets
from tests.releases.runs import copy_run, cut_to, edit_config


def served_settings(code, run):
    with code.serve(run) as coordinator:
        return coordinator.get("status")["settings"]


@pytest.mark.parametrize(
    "chosen",
    [{}, {"taste_rank": 2}, {"dp_noise": 1.5, "dp_population": 50}],
    ids=["defaults", "taste", "private"],
)
def test_a_run_keeps_every_setting_that_it_was_made_with(release, today, old_bundle, tmp_path, chosen):
    run = release.init(tmp_path / "run", old_bundle, **chosen)
    made_with = release.json("coordinator", "status", run.folder)["settings"]
    edit_config(run, text_privacy="off")
    for _ in range(2):  # the first serve may rewrite the folder
        assert cut_to(served_settings(today, run), made_with) == made_with


def test_an_edit_to_config_counts_before_and_after_the_upgrade_as_it_would_have(
    release, today, old_bundle, tmp_path
):
    run = release.init(tmp_path / "run", old_bundle, rounds=1, min_devices=3)
    with release.serve(run) as coordinator:
        play(coordinator, three_puppets(coordinator))
    not_upgraded = copy_run(run, tmp_path / "copy")
    edit_config(run, text_privacy="off")
    for edits in ({"rounds": 7, "weight_decay": 0.05}, {"rounds": 9, "strategy": "fedavgm"}):
        edit_config(run, **edits)
        edit_config(not_upgraded, **edits)
        expected = served_settings(release, not_upgraded)
        assert edits.items() <= expected.items()
        assert cut_to(served_settings(today, run), expected) == expected


def test_starting_a_run_from_a_releases_folder_leaves_that_one_to_the_release(
    release, today, old_bundle, tmp_path
):
    old = release.init(tmp_path / "old", old_bundle, seed=4).folder
    today.init(tmp_path / "new", old_bundle, "--config", old / "config.toml", "--start-from", old)
    began = release.json("coordinator", "status", old)["settings"]
    assert began.items() <= today.json("coordinator", "status", tmp_path / "new")["settings"].items()
