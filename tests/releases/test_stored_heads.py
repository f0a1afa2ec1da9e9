"""The heads that a release kept, with and without a taste basis."""

import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from benchmarks.harness.releases import TIMEOUT_S, Run
from tests.releases.fleets import Agents, join_devices
from tests.releases.puppets import play, three_puppets
from tests.releases.runs import copy_run, edit_config, heads_by_round, shared_scores
from tests.rig import rated

TEXTS = [text for text, _ in rated(start=400, count=5)]


@pytest.fixture(params=[0, 2], ids=["plain", "taste"])
def kept(request, release, once, old_bundle, tmp_path):
    """A finished run of three rounds, with a copy of its folder for each side."""
    rank = request.param

    def finish(folder):
        run = release.init(folder / "run", old_bundle, rounds=3, min_devices=3, taste_rank=rank)
        with release.serve(run) as coordinator:
            play(coordinator, three_puppets(coordinator))
            return run, heads_by_round(coordinator)

    (folder, *tokens), heads = once(f"heads-{rank}", finish)
    assert len(set(heads)) == 3
    old, new = (copy_run(Run(Path(folder), *tokens), tmp_path / name) for name in ("old", "new"))
    return SimpleNamespace(old=old, new=new, heads=heads, rank=rank)


def test_its_heads_are_served_and_a_device_predicts_the_same_with_them(release, today, kept, tmp_path):
    predictions = {release: [], today: []}
    for code, run in ((release, kept.old), (today, kept.new)):
        with code.serve(run) as coordinator:
            assert set(kept.heads) <= {head["sha256"] for head in coordinator.get("heads")["items"]}
            for head in reversed(kept.heads):
                home = code.join(tmp_path / f"{code.name}-{head[:8]}", coordinator.url, run.token, [])
                status = code.json("device", "status", "--home", home)
                assert (status["head_sha256"], len(status["taste"])) == (head, kept.rank)
                predictions[code] += shared_scores(code, home, TEXTS)
                coordinator.post("rollback", head=kept.heads[kept.heads.index(head) - 1])
    assert len(set(predictions[release])) == len(kept.heads) * len(TEXTS)
    assert predictions[today] == pytest.approx(predictions[release], abs=1e-6)


@pytest.mark.parametrize("kept", [2], ids=["taste"], indirect=True)
def test_a_run_rolls_back_to_its_head_and_trains_on_from_there(release, today, kept, tmp_path):
    heads = {}
    for code, run in ((release, kept.old), (today, kept.new)):
        for name, head in ((kept.heads[1][:12], kept.heads[1]), (1, kept.heads[0])):
            status = code.json("coordinator", "rollback", run.folder, name)
            assert status["head_sha256"] == status["served_sha256"] == head
        for name in ("ann", "bo", "cy"):  # or the next round could invite those who have only just left
            code.json("coordinator", "revoke", run.folder, name)
        edit_config(run, rounds=4, min_devices=1, **{"text_privacy": "off"} if code is today else {})
        with code.serve(run) as coordinator:
            (folder := tmp_path / f"devices-{code.name}").mkdir()
            homes = join_devices(code, folder, coordinator.url, run.token, ["di"], like=release)
            with Agents(code, homes) as agents:
                agents.finish(coordinator)
            heads[code] = heads_by_round(coordinator)
    assert len(set(heads[release])) == 4
    assert heads[today] == heads[release]


def test_a_new_run_starts_from_its_head(release, today, kept, old_bundle, tmp_path):
    def first_head(code, name, *options):
        run = code.init(tmp_path / name, old_bundle, *options, taste_rank=kept.rank)
        return code.json("coordinator", "status", run.folder)["head_sha256"]

    inherited = first_head(release, "old-heir", "--start-from", kept.old.folder)
    assert inherited != first_head(release, "blank")
    assert first_head(today, "new-heir", "--start-from", kept.new.folder) == inherited


def test_its_head_becomes_a_classifier_that_scores_the_same(release, today, kept, tmp_path):
    scores = {}
    for code, run in ((release, kept.old), (today, kept.new)):
        out = tmp_path / f"classifier-{code.name}"
        written = code.json("coordinator", "classifier", run.folder, "--head", 2, "--out", out)
        assert written["head_sha256"] == kept.heads[1]
        lines = subprocess.check_output([sys.executable, out / "example.py", *TEXTS], timeout=TIMEOUT_S)
        scores[code] = [json.loads(line)["scores"]["funny"] for line in lines.splitlines()]
    assert len(set(scores[release])) == len(TEXTS)
    assert scores[today] == pytest.approx(scores[release], abs=1e-6)
