import json
import os
import re
from pathlib import Path

import msgspec
import pytest
from pytest import approx

from edgewit.device_app.bench.figures import MedianAndRange, Percentiles, Results, number
from edgewit.device_app.bench.report import render_report
from edgewit.device_app.bench.tables import lengths
from edgewit.device_app.bench.verdict import verdict
from edgewit.device_app.limits import Limits
from tests.browser import PHONE, browsing, overflows
from tests.rig import edgewit, edgewit_json, rated

QUICKLY = ("device", "bench", "--seconds", 0.1)


def test_summaries_match_hand_calculations():
    assert Percentiles.of(range(101)) == Percentiles(50, 95, 99, 101)
    assert MedianAndRange.of([9, 1, 2]) == MedianAndRange(2, 1, 9, 3)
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
    assert found["predict_ms"]["calls"] >= 100 and " MB to train" in found["verdict"]
    assert (found["library"], found["note"]) == ("torch", "")
    assert {cell["words"] for cell in found["by_length"]} == {8, 32, 96}
    assert json.loads((tmp_path / "out/bench.json").read_text()) == found
    assert "Energy a round, mJ (estimated)" in (tmp_path / "out/bench.html").read_text()
    sent = json.loads(rig.store.value("SELECT bench FROM devices"))
    assert sent["predict_p50_ms"] == found["predict_ms"]["p50"] and sent["round_energy"]["estimated"]
    assert (device.status().examples, device.predict("Unchanged")) == (20, prediction)


def test_bundles_are_compared_with_no_join_a_broken_torch_and_no_sensor(bundle, tmp_path):
    (tmp_path / "torch.py").write_text("raise ImportError('No module named torch')")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.getenv("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": path, "EDGEWIT_EMULATED": "<script>pi"}
    done = edgewit(*QUICKLY, *("--bundle", bundle.path) * 2, "--out", tmp_path, env=environment)
    assert done.stdout.startswith("EMULATED") and "It trained on NumPy" in done.stdout, done.stderr
    assert re.search(r"Encoding, texts/s +higher .* 4 repeats", done.stdout) and "calls)" in done.stdout
    assert done.stdout.endswith("This does not measure accuracy.\n")
    found, page = json.loads((tmp_path / "bench.json").read_text()), (tmp_path / "bench.html").read_text()
    assert (found["energy"]["source"], found["energy"]["predict_j"], found["library"]) == (
        None,
        None,
        "numpy",
    )
    assert found["train_s"]["median"] > 0 and "No module named torch" in found["note"]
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


def results(*bundles, calls=3):
    """Each bundle is a name and its milliseconds, which vary by a tenth between repeats."""

    def figures(name, ms):
        spread = {"median": ms, "least": 0.9 * ms, "most": 1.1 * ms, "repeats": 2}
        times = {"p50": ms, "p95": 2 * ms, "p99": 3 * ms, "calls": calls}
        repeated = ("cold_start_s", "predict_p50_ms", "predict_cpu_s", "encode_texts_per_s", "train_s")
        return dict.fromkeys((*repeated, "round_cpu_s"), spread) | {
            "bundle": name,
            "threads": 1,
            "examples": 256,
            "predict_ms": times,
            "feedback_ms": times,
            "by_length": [{"words": 8, "threads": 1, "predict_ms": times}],
            "first_round_s": 2,
            "predict_rss_mb": 100,
            "peak_rss_mb": 300,
            "bytes": {"bundle": 10**7, "head": 9000, "delta": 9000},
            "energy": dict.fromkeys(("source", "scope", "idle_w", "predict_j", "round_j"))
            | {"estimated": False},
            "note": "",
        }

    hardware = {"system": "Linux", "machine": "aarch64", "processor": "A72", "cores": 4, "memory_mb": 4000}
    return msgspec.convert({"hardware": hardware, "bundles": [figures(*each) for each in bundles]}, Results)


@pytest.mark.parametrize(
    ("calls", "shown"),
    [
        (19, "p50 4 (19 calls)"),
        (20, "p50 4, p95 8 (20 calls)"),
        (99, "p50 4, p95 8 (99 calls)"),
        (100, "p50 4, p95 8, p99 12 (100 calls)"),
    ],
)
def test_a_percentile_is_shown_only_with_enough_calls(calls, shown):
    assert [row.cells for row in lengths(results(("small", 4), calls=calls))] == [[shown]]


@pytest.mark.parametrize(
    ("bundles", "words"),
    [
        (
            [("small", 4)],
            "small predicts in 4 ms, which feels instant, and needs 300 of this machine's 4,000 MB",
        ),
        ([("large", 400)], "which is a brief wait"),
        (
            [("large", 40), ("middle", 8), ("small", 4)],
            "small predicts quickest, in 4 ms against 8 for middle",
        ),
        ([("one", 4.2), ("other", 4)], "neither is clearly quicker"),
    ],
)
def test_the_verdict_claims_no_more_than_the_repeats_show(bundles, words):
    assert words in verdict(results(*bundles))


@pytest.mark.parametrize("viewport", [PHONE, {"width": 700, "height": 900}])
def test_the_report_fits_and_says_what_each_figure_means(viewport):
    names = ["<script>alert(1)</script>", 'a "quoted" name', "text-multilingual", "w" * 64]
    with browsing(viewport=viewport) as page:
        page.set_content(render_report(results(*zip(names, (4, 8, 16, 1234.5), strict=True))))
        assert page.locator(".verdict").inner_text().startswith(f"{names[0]} predicts quickest")
        cut = (
            "(all) => all.filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.innerText)"
        )
        assert not overflows(page) and page.locator("section, tbody th, td").evaluate_all(cut) == []
        for title in page.locator("tbody th, section:not(.wide) h2").all_inner_texts():
            assert title.endswith("higher is better" if "texts/s" in title else "lower is better")
        assert "p99" not in page.locator("main").inner_text()
