"""Bundles with no transformer layers."""

import json
import shutil
import string
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import example, given, settings
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file
from tokenizers import Tokenizer, normalizers, pre_tokenizers

from edgewit.cli.main import edgewit
from edgewit.export import export_bundle
from edgewit.export.recipes import RECIPES
from edgewit.export.standalone import write_classifier
from edgewit.models.arrays.fused import softmax
from edgewit.models.bundle import GRAPH, SCALING, TABLE, TOKENIZER, Bundle
from edgewit.models.encoder import Encoder, OnnxGraph, pool_windows
from edgewit.models.layerless.bag import BagReader
from edgewit.protocol.errors import EdgewitError
from edgewit.texts.reading.examples import Example
from tests.export.test_export import PUBLIC, export
from tests.export.test_sentence_config import BGE, PROMPTED, configured
from tests.export.test_standalone import LABELS, TEXTS, WITHOUT_EDGEWIT, random_head
from tests.tiny_model import FAMILIES, save_tiny_model

MAX_LENGTH = 24


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("layerless") / "model")


@pytest.fixture(scope="module")
def bundle(model):
    return export(model, model.parent / "bundle", layers=0, max_length=MAX_LENGTH).bundle


@pytest.fixture(scope="module")
def encoder(bundle):
    return Encoder(bundle)


def assert_same_as_onnxruntime(bundle, texts):
    encoder, graph, scaling = (
        Encoder(bundle),
        OnnxGraph(bundle.path / GRAPH),
        load_file(bundle.path / SCALING),
    )
    pooled = np.array([pool_windows(graph, encoder.reader.windows(text)) for text in texts])
    np.testing.assert_allclose(
        encoder.encode(texts), (pooled - scaling["mean"]) / scaling["deviation"], atol=1e-4
    )


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("pooling", "precision"), [("mean", "int8"), ("edit", "int8"), ("mean", "fp32")])
def test_numpy_gives_the_features_that_onnxruntime_does(tmp_path, family, pooling, precision):
    folder = save_tiny_model(tmp_path / "model", family)
    result = export(folder, tmp_path / "bundle", layers=0, pooling=pooling, precision=precision)
    assert result.worst_agreement > 0.999
    assert_same_as_onnxruntime(result.bundle, [*TEXTS, *PUBLIC])


def test_a_texts_features_are_the_mean_of_its_embeddings_each_times_its_length(model, bundle, encoder):
    embeddings = load_file(model / "model.safetensors")["embeddings.word_embeddings.weight"]
    tokenizer, scaling = Tokenizer.from_file(str(model / TOKENIZER)), load_file(bundle.path / SCALING)
    rows = embeddings[[tokenizer.token_to_id(piece) for piece in ("[CLS]", "the", "cat", "!", "[SEP]")]]
    expected = np.linalg.norm(rows, axis=1) @ rows / 5
    found = encoder.encode_one("The cat!") * scaling["deviation"] + scaling["mean"]
    np.testing.assert_allclose(found, expected, atol=0.02 * np.abs(expected).max())


WORDS = st.sampled_from(
    ["The", "cat", "[SEP]", "##s", "zq9", " ", "\t", "\x0b", "\x1c", "\0", "'", "x" * 101]
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.text(st.characters(max_codepoint=127), max_size=40) | st.lists(WORDS).map("".join))
@example("a " * (MAX_LENGTH - 2))
@example("a " * (MAX_LENGTH - 1))
@example(string.punctuation[:16])
@example(string.punctuation[16:])
def test_the_bag_has_the_tokenizers_tokens_unless_the_text_is_cut(encoder, text):
    ids = BagReader(encoder.reader).read(text)
    if encoder.reader.pieces(text)[1]:
        assert ids is None
    else:
        assert sorted(ids) == sorted(encoder.reader.read(text).inputs["input_ids"][0])


@pytest.mark.parametrize(
    "change",
    [
        lambda tokenizer: setattr(tokenizer, "normalizer", normalizers.BertNormalizer(lowercase=False)),
        lambda tokenizer: setattr(tokenizer, "normalizer", normalizers.BertNormalizer(clean_text=False)),
        lambda tokenizer: setattr(tokenizer, "normalizer", normalizers.Lowercase()),
        lambda tokenizer: setattr(tokenizer, "pre_tokenizer", pre_tokenizers.Whitespace()),
        lambda tokenizer: tokenizer.add_tokens(["the cat"]),
    ],
)
def test_only_uncased_berts_tokenizer_has_a_bag(bundle, change):
    reader = Encoder(bundle).reader
    assert BagReader.of(reader)
    change(reader.tokenizer)
    assert BagReader.of(reader) is None


def test_text_in_a_script_that_it_lacks_is_illegible(encoder):
    assert encoder.read("The cat sat")[1] and not encoder.read("बिल्ली बैठ गई")[1]


def test_it_runs_without_onnxruntime(bundle, encoder):
    script = f"""
import sys
sys.modules["onnxruntime"] = None
from edgewit.models.encoder import Bundle, Encoder
print(Encoder(Bundle.open({str(bundle.path)!r})).encode(["A cat", "A caf\\xe9"]).tolist())
"""
    printed = subprocess.check_output([sys.executable, "-P", "-c", script])
    np.testing.assert_allclose(json.loads(printed), encoder.encode(["A cat", "A café"]), atol=1e-6)


def test_its_standalone_classifier_gives_the_shared_heads_scores(bundle, encoder, tmp_path):
    head = random_head(bundle)
    write_classifier(bundle, head, tmp_path)
    printed = subprocess.check_output(
        [sys.executable, "-c", WITHOUT_EDGEWIT], input=json.dumps(TEXTS), text=True, cwd=tmp_path
    )
    scores = [[row[label] for label in LABELS] for row in json.loads(printed)]
    np.testing.assert_allclose(scores, softmax(head.logits(encoder.encode(TEXTS))), atol=1e-5)


def test_the_recipe_trims_and_the_command_tells_its_true_depth(model, tmp_path, monkeypatch):
    monkeypatch.setitem(RECIPES, "text-tiny", replace(RECIPES["text-tiny"], model=str(model), spare_pieces=9))
    (tmp_path / "public.txt").write_text("\n".join(PUBLIC), encoding="utf-8")
    command = ["export", "text-tiny", "--out", f"{tmp_path}/out", "--public", f"{tmp_path}/public.txt"]
    assert "0-layer int8" in CliRunner().invoke(edgewit, command).stdout
    assert json.loads(CliRunner().invoke(edgewit, [*command, "--json"]).stdout)["layers"] == 0
    made = Bundle.open(tmp_path / "out")
    assert (made.depth, made.manifest.layers, made.manifest.format) == (0, 0, 3)
    assert made.table.pieces < Tokenizer.from_file(str(model / TOKENIZER)).get_vocab_size() / 2
    assert_same_as_onnxruntime(made, TEXTS)


def test_a_stored_bundle_that_says_one_layer_for_none_gives_the_same_features(bundle, tmp_path):
    folder = shutil.copytree(bundle.path, tmp_path / "stored")
    written = json.loads((folder / "manifest.json").read_bytes()) | {"layers": 1}
    (folder / "manifest.json").write_text(json.dumps(written))
    stored = Bundle.open(folder)
    assert (stored.depth, stored.manifest.layers, stored.manifest.feature_id) == (
        0,
        1,
        bundle.manifest.feature_id,
    )
    np.testing.assert_array_equal(Encoder(stored).encode(TEXTS), Encoder(bundle).encode(TEXTS))


def test_a_models_own_cls_pooling_and_prompt_are_passed_over(model, tmp_path):
    folder = configured(shutil.copytree(model, tmp_path / "model"), BGE, PROMPTED)
    manifest = export(folder, tmp_path / "bundle", layers=0).bundle.manifest
    assert manifest.pooling == "mean" and not manifest.prompt


@pytest.mark.parametrize(
    ("recipe", "options", "cause"),
    [
        ("text-tiny", {"pooling": "cls"}, "cls pooling"),
        ("text-tiny", {"prompt": "query: "}, "--prompt"),
        ("text-tiny", {"warm_start": [Example("A text", "yes")]}, "warm start"),
        ("humor-best", {"layers": 0}, "warm start"),
    ],
)
def test_what_needs_layers_is_refused(tmp_path, recipe, options, cause):
    with pytest.raises(EdgewitError, match=cause):
        export_bundle(recipe, tmp_path / "bundle", **options)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"pieces": 2**60}, "outside its graph"),
        ({"scales_at": 2**40}, "outside its graph"),
        ({"rows_at": -1}, "not valid"),
        ({"pieces": 10}, "fewer rows"),
        ({"columns": 3}, "do not both have"),
    ],
)
def test_a_table_that_cannot_work_is_refused(bundle, tmp_path, change, cause):
    copy = shutil.copytree(bundle.path, tmp_path / "copy")
    layout = {name: getattr(bundle.table, name) for name in bundle.table.__struct_fields__} | change
    save_file(load_file(bundle.path / SCALING), copy / SCALING, {TABLE: json.dumps(layout)})
    with pytest.raises(EdgewitError, match=cause):
        Encoder(Bundle(copy, bundle.manifest))
