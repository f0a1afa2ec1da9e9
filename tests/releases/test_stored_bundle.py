"""A bundle that a release exported."""

from tests.releases.runs import cut_to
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
            home = code.join(tmp_path / f"device-{code.name}", coordinator.url, run.token, rated())
        predictions[code] = code.json("device", "predict", *TEXTS, "--home", home)
    assert len({each["scores"]["funny"] for each in predictions[release]}) == len(TEXTS)
    assert cut_to(predictions[today], predictions[release]) == predictions[release]
