"""The heads that a release kept, with and without a taste basis."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from safetensors.numpy import load

from benchmarks.harness.releases import TIMEOUT_S, Run
from tests.releases.puppets import Puppet, play, three_puppets
from tests.releases.runs import copy_run, heads_by_round, shared_scores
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
    with today.serve(kept.new) as coordinator:
        assert set(kept.heads) <= {head["sha256"] for head in coordinator.get("heads")["items"]}
        reader = Puppet(coordinator, "reader")
        blobs = [reader.blob(coordinator, head) for head in kept.heads]
    predictions = {}
    for code, run in ((release, kept.old), (today, kept.new)):
        with code.serve(run) as coordinator:
            home = code.join(tmp_path / f"device-{code.name}", coordinator.url, run.token, [])
        assert code.json("device", "status", "--home", home)["head_sha256"] == kept.heads[-1]
        predictions[code] = shared_scores(code, home, TEXTS)
    assert [hashlib.sha256(blob).hexdigest() for blob in blobs] == kept.heads
    assert ("basis" in load(blobs[-1])) == bool(kept.rank)
    assert (
        predictions[today] == pytest.approx(predictions[release], abs=1e-6)
        and len(set(predictions[today])) > 1
    )


def test_a_run_rolls_back_to_its_head_and_trains_on_from_there(release, today, kept):
    heads = {}
    for code, run in ((release, kept.old), (today, kept.new)):
        for name, head in ((kept.heads[1][:12], kept.heads[1]), (1, kept.heads[0])):
            status = code.json("coordinator", "rollback", run.folder, name)
            assert status["head_sha256"] == status["served_sha256"] == head
        for name in ("ann", "bo", "cy"):  # or the next round could invite those who have only just left
            code.json("coordinator", "revoke", run.folder, name)
        code.json("coordinator", "add-rounds", run.folder, 1)
        with code.serve(run) as coordinator:
            play(coordinator, [Puppet(coordinator, name) for name in ("di", "ed", "flo")])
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
