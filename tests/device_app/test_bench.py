import json
import os
import re
from pathlib import Path

from pytest import approx

from edgewit.device_app.bench.figures import Percentiles, Spread, number
from edgewit.device_app.limits import Limits
from tests.rig import edgewit, edgewit_json, rated

QUICKLY = ("device", "bench", "--seconds", 0.1)


def test_summaries_match_hand_calculations():
    assert Percentiles.of(range(101)) == Percentiles(50, 95, 99, 101)
    assert Spread.of([9, 1, 2]) == Spread(2, 1, 9, 3)
    assert [number(value) for value in (0.00001234, 2.5, 99.96, 12345.6)] == [
        "0.0000123",
        "2.5",
        "100",
        "12,346",
    ]


def test_a_joined_device_measures_its_bundle_and_sends_a_marked_estimate(rig, tmp_path):
    device = rig.start().device(examples=rated(count=20))
    device._store.save(Limits(watts=4))
    before, prediction = device.status(), device.predict("Unchanged")
    found = edgewit_json(*QUICKLY, "--home", before.home, "--send", "--out", tmp_path / "out")
    assert 0 < found["predict_ms"]["p50"] <= found["predict_ms"]["p99"]
    assert found["peak_rss_mb"] > found["predict_rss_mb"] > 0 and found["train_s"]["median"] > 0
    assert found["energy"]["predict_j"]["median"] == approx(4 * found["predict_cpu_s"]["median"], rel=0.01)
    assert {cell["words"] for cell in found["by_length"]} == {8, 32, 96}
    assert json.loads((tmp_path / "out/bench.json").read_text()) == found
    assert "Energy a round, mJ (estimated)" in (tmp_path / "out/bench.html").read_text()
    sent = json.loads(rig.store.value("SELECT bench FROM devices"))
    assert sent["predict_p50_ms"] == found["predict_ms"]["p50"] and sent["round_energy"]["estimated"]
    assert (device.status().examples, device.predict("Unchanged")) == (20, prediction)


def test_bundles_are_compared_with_no_join_no_torch_and_no_sensor(bundle, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('No module named torch')")
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "EDGEWIT_EMULATED": "<script>pi"}
    done = edgewit(*QUICKLY, *("--bundle", bundle.path) * 2, "--out", tmp_path, env=environment)
    assert done.stdout.startswith("EMULATED") and "It cannot train" in done.stdout, done.stderr
    found, page = json.loads((tmp_path / "bench.json").read_text()), (tmp_path / "bench.html").read_text()
    assert (found["energy"]["source"], found["energy"]["predict_j"], found["train_s"]) == (None, None, None)
    assert len({figures["bundle"] for figures in found["bundles"]}) == 2 and found["emulated"] == "<script>pi"
    assert "EMULATED" in page and "<svg" in page and not re.search("<script|src=|href=|http", page)
    assert not Path(os.environ["EDGEWIT_HOME"]).exists()


def test_what_is_missing_is_named_before_anything_is_measured(bundle, tmp_path):
    for arguments, words in (
        ((), "Name one with --bundle"),
        (("--bundle", bundle.path, "--bundle", tmp_path), "is not a bundle"),
        (("--bundle", bundle.path, "--send"), "has not joined"),
    ):
        done = edgewit(*QUICKLY, *arguments)
        assert done.returncode == 1 and words in done.stderr and "Measuring" not in done.stderr
