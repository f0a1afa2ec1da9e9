"""A sweep's folder, finished or interrupted, under the command that a release wrote it with."""

import shutil

import pytest

from tests.releases.inside.simulations import interrupt_sweep
from tests.releases.runs import cut_to


@pytest.mark.parametrize("done", [4, 2], ids=["finished", "interrupted"])
def test_the_same_command_opens_it_and_does_only_what_is_left(
    release, today, old_bundle, ratings, tmp_path, done
):
    """The private runs come first. Their noise is new each time, so doing one again would change its head."""
    out, vary = tmp_path / "out", {"dp_noise": [3, 0], "taste_rank": [0, 2]}
    grid = ("--vary", "dp_noise=3,0", "--vary", "taste_rank=0,2", "--seeds", 1, "--set", "rounds=6")
    command = ("sweep", ratings, "--bundle", old_bundle, *grid, "--workers", 1, "--out")
    if done == 4:
        release.json(*command, out)
    else:
        release.call(interrupt_sweep, ratings, old_bundle, vary, {"rounds": 6}, out, done)
    assert (out / "sweep.json").exists() == (done == 4)
    old = release.json(*command, shutil.copytree(out, tmp_path / "copy"))
    assert len({cell["runs"][0]["head_sha256"] for cell in old["cells"]}) == 4

    new = today.json(*command, out)
    for cell in old["cells"][done:]:
        for key in ("training_s", "test", "warnings"):  # today's personal part scores these
            cell["runs"][0].pop(key, None)
        cell["scores"] = {name: each for name, each in cell["scores"].items() if "personal" not in name}
    assert cut_to(new, old) == old
