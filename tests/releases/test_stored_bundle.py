"""A bundle that a release exported."""

import pytest

from tests.releases.runs import shared_scores
from tests.rig import rated

TEXTS = [
    "Senate passes <budget/sandwich> at last",
    "Café ☕ opens",
    *(text for text, _ in rated(start=400, count=8)),
]


def test_its_bundle_opens_and_gives_the_same_predictions(release, today, old_bundle, ratings, tmp_path):
    first = release.init(tmp_path / "first", old_bundle, "--warm-start", ratings)
    predictions = {}
    for code in (release, today):
        run = code.init(tmp_path / f"run-{code.name}", old_bundle, "--start-from", first.folder)
        with code.serve(run) as coordinator:
            home = code.join(tmp_path / f"device-{code.name}", coordinator.url, run.token, [])
        predictions[code] = shared_scores(code, home, TEXTS)
    assert len(set(predictions[release])) == len(TEXTS)
    assert predictions[today] == pytest.approx(predictions[release], abs=1e-6)


def test_it_runs_todays_bundle_unless_that_has_a_prompt(release, today, tiny_model, tmp_path):
    plain, prompted = tmp_path / "plain", tmp_path / "prompted"
    today.json("export", tiny_model, "--out", plain, "--pooling", "cls", "--cpu")
    today.json("export", tiny_model, "--out", prompted, "--prompt", "query: ", "--cpu")
    run = today.init(tmp_path / "first", plain)
    with today.serve(run) as coordinator:
        release.join(tmp_path / "taken", coordinator.url, run.token, [])
    run = today.init(tmp_path / "second", prompted)
    with today.serve(run) as coordinator:
        today.join(tmp_path / "new", coordinator.url, run.token, [])
        with pytest.raises(Exception, match=r"format 2.*Upgrade Edgewit"):
            release.join(tmp_path / "refused", coordinator.url, run.token, [])
