import json
import shutil
from dataclasses import replace

import pytest
from click.testing import CliRunner
from matplotlib.image import imread

from edgewit.cli.main import edgewit
from edgewit.export import verify
from edgewit.export.recipes import RECIPES
from edgewit.models.bundle import GRAPH, Bundle
from edgewit.protocol.errors import EdgewitError
from edgewit.simulation import from_examples, read_examples, simulate
from edgewit.texts.datasets.sample import load_sample
from tests.tiny_model import save_tiny_model


def run(folder, *options):
    fixed = [folder / "data.csv", "--model", folder / "model", "--out", folder / "out", "--set", "rounds=2"]
    return CliRunner().invoke(edgewit, ["choose", *map(str, fixed), *options], catch_exceptions=False)


def steps(done, word):
    return [line.partition(":")[0] for line in done.stderr.splitlines() if f": {word}" in line]


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    root = tmp_path_factory.mktemp("choosing")
    save_tiny_model(root / "model")
    texts = [sample.text.replace('"', "") for sample in load_sample()[:300]]
    rows = (f'"{text}",{"long" if len(text) > 60 else "short"}\n' for text in texts)
    (root / "data.csv").write_text("text,label\n" + "".join(rows), encoding="utf-8")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EDGEWIT_CACHE", str(root / "cache"))
        return root, json.loads(run(root, "--layers", "1,2", "--json").stdout)


@pytest.fixture
def folder(compared, tmp_path):
    """The comparison's folder, which is put back as it was."""
    root, _ = compared
    shutil.copytree(root, tmp_path / "kept")
    yield root
    shutil.copytree(tmp_path / "kept", root, dirs_exist_ok=True)


def test_each_candidate_is_a_bundle_scored_on_validation_and_the_best_is_named(compared):
    root, choice = compared
    data = from_examples(read_examples(root / "data.csv"), split="validation")
    found = choice["candidates"]
    assert [(c["layers"], c["precision"]) for c in found] == [
        (n, p) for n in (1, 2) for p in ("int8", "fp32")
    ]
    for candidate in found:
        bundle = Bundle.open(candidate["bundle"])
        assert candidate["megabytes"] == bundle.bytes / 1e6 and candidate["median_ms"] > 0
        assert candidate["macro_f1"] == simulate(data, bundle, {"rounds": 2}).pooled.macro_f1
    assert choice["best"]["macro_f1"] == max(c["macro_f1"] for c in found)
    assert imread(root / "out" / "choice.png").std() > 0.05


def test_another_budget_changes_the_choice_and_repeats_no_work(compared, folder):
    smallest = min(compared[1]["candidates"], key=lambda candidate: candidate["megabytes"])
    done = run(folder, "--layers", "1,2", "--max-mb", str(smallest["megabytes"]))
    assert f"Best: {smallest['bundle']}" in done.stdout and done.stdout.count(" over") == 3
    assert not steps(done, "Loading") and not steps(done, "Simulating")
    assert "None fits" in run(folder, "--layers", "1", "--max-ms", "0.0001").stdout


def test_only_what_is_damaged_or_changed_is_done_again(folder):
    (folder / "out" / "1-layer-fp32" / GRAPH).write_bytes(b"cut")
    done = run(folder, "--layers", "1", "--set", "seed=1")
    assert steps(done, "Loading") == ["1-layer-fp32"]
    assert steps(done, "Simulating") == ["1-layer-int8", "1-layer-fp32"]


def test_a_model_saved_again_is_exported_again_and_one_that_drifts_is_left_out(folder, monkeypatch):
    (folder / "model" / "config.json").touch()
    monkeypatch.setitem(verify._LIMITS, "int8", (1, 1))
    choice = json.loads(run(folder, "--layers", "1", "--json").stdout)
    assert choice["drifted"] == ["1-layer-int8"] and choice["best"]["precision"] == "fp32"


@pytest.mark.parametrize(
    "options", [("--layers", "two"), ("--layers", ""), ("--precisions", "int4"), ("--max-ms", "nan")]
)
def test_a_bad_option_is_named(folder, options):
    done = run(folder, *options)
    assert done.exit_code == 2 and options[0] in done.stderr


def test_text_tiny_is_tried_by_default_unless_the_pooling_needs_layers(folder, tmp_path, monkeypatch):
    for name in ("text-small", "text-tiny"):
        monkeypatch.setitem(RECIPES, name, replace(RECIPES[name], model=str(folder / "model")))

    def rows(*options):
        done = run(
            folder, "--model", "text-small", "--precisions", "int8", "--out", str(tmp_path / "out"), *options
        )
        return [line.split()[:2] for line in done.stdout.splitlines() if line.startswith("text-")]

    assert rows() == [["text-tiny", "0"], ["text-small", "2"]]
    assert rows("--pooling", "cls") == [["text-small", "2"]]


def test_too_many_layers_are_refused(folder):
    with pytest.raises(EdgewitError, match="from 0 to 2, not 3"):
        run(folder, "--layers", "1,3")


def test_the_reading_options_reach_the_public_file(tmp_path, monkeypatch):
    def stop(*args, public, **options):
        raise EdgewitError(f"Given {public}")

    monkeypatch.setattr("edgewit.simulation.choosing.choose", stop)
    rows = "".join(f"Věta {number},{number % 2}\n" for number in range(40))
    (tmp_path / "data.csv").write_text(f"review,label\n{rows}", "cp1250")
    (tmp_path / "public.csv").write_text("id,review\n1,Děkuji\n", "cp1250")
    options = ["--public", str(tmp_path / "public.csv"), "--text-column", "review", "--encoding", "cp1250"]
    with pytest.raises(EdgewitError, match=r"Given \['Děkuji'\]"):
        run(tmp_path, *options)
