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
