"""A simulation's folder, finished or interrupted, under the command that a release wrote it with."""

import shutil
from itertools import product

import pytest

from benchmarks.harness.releases import RELEASES, Run, assignments
from tests.releases.inside.simulations import interrupt_simulation
from tests.releases.runs import cut_to, stored_rounds

KINDS = {
    "plain": {},
    "fedavgm": {"strategy": "fedavgm"},
    "fedadam": {"strategy": "fedadam"},
    "taste": {"taste_rank": 2},
    "private": {"dp_noise": 3, "cohort_size": 4},
}
LATER_KINDS = {
    "secure": {"secure_aggregation": "true"},
    "timed": {"online": 0.7, "deadline_s": 15},
    "buffered": {"online": 0.4, "schedule": "buffered", "cohort_size": 2, "concurrency": 6},
}
"""The first release had none of these. `online` is an option of the command, and the rest are settings."""

ROUNDS = 6
CASES = [
    *product(RELEASES, KINDS, [3]),
    *product(RELEASES, ("plain", "taste", "private"), [ROUNDS]),
    *product(RELEASES[1:], LATER_KINDS, [3]),
    *product(RELEASES[1:], ["buffered"], [ROUNDS]),
]


@pytest.mark.parametrize(("release", "kind", "done"), CASES, indirect=["release"])
def test_the_same_command_opens_it_and_does_only_what_is_left(
    release, today, old_bundle, ratings, tmp_path, kind, done
):
    settings = {"rounds": ROUNDS, **(KINDS | LATER_KINDS)[kind]}
    online, out, copy = settings.pop("online", None), tmp_path / "out", tmp_path / "copy"
    options = (*assignments(settings), *(("--online", online) if online else ()))
    command = ("simulate", ratings, "--bundle", old_bundle, "--cpu", *options, "--out")
    if done == ROUNDS:
        release.json(*command, out)
    else:
        release.call(interrupt_simulation, ratings, old_bundle, settings, out, done, online)
    stored = [  # the served head moves on, and a validation that is still to come has empty cells
        {name: cell for name, cell in row.items() if cell and name != "served"}
        for row in stored_rounds(release, out)
    ]
    assert len(stored) == done
    old = release.json(*command, shutil.copytree(out, copy))

    new = today.json(*command, out)
    rounds = stored_rounds(today, out)
    assert len(rounds) == ROUNDS
    assert cut_to(rounds[:done], stored) == stored  # a round that was done again would have other times
    same = ["rounds", "round", "settings", "privacy", *(["simulated_s"] if online else [])]
    if kind != "private" or done == ROUNDS:  # a private round's noise is new each time
        same += ["head_sha256", "shared", "pooled"]
        assert [row["head"] for row in rounds] == [row["head"] for row in stored_rounds(release, copy)]
    expected = {key: old[key] for key in same}
    assert cut_to(new, expected) == expected


@pytest.mark.parametrize(("done", "phase"), [(ROUNDS, "done"), (3, "simulating")])
def test_the_dashboard_opens_it(release, today, old_bundle, ratings, tmp_path, done, phase):
    out = tmp_path / "out"
    release.call(interrupt_simulation, ratings, old_bundle, {"rounds": ROUNDS}, out, done)
    token = release.json("coordinator", "token", out, "--role", "operator")["token"]
    old = release.json("coordinator", "status", out)
    with today.serve(Run(out, "", token)) as coordinator:
        status, devices = coordinator.get("status"), coordinator.get("devices")["items"]
    assert (status["simulated"], status["phase"], status["round"]) == (True, phase, done)
    expected = {key: old[key] for key in ("head_sha256", "served_sha256", "settings", "device_counts")}
    assert cut_to(status, expected) == expected
    assert cut_to(devices, old["devices"]) == old["devices"]
