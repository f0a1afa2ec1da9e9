import json
import os
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from safetensors.torch import load_file, save_file
from tokenizers import Tokenizer
from transformers import AutoModel

from edgewit.export import export_bundle, graph
from edgewit.export.scaling import fit_scaling
from edgewit.models.bundle import GRAPH, MANIFEST, Bundle
from edgewit.models.encoder import Encoder
from edgewit.protocol.errors import EdgewitError
from edgewit.texts.datasets.sample import load_sample
from tests.tiny_model import FAMILIES, WIDTH, save_tiny_model

PUBLIC = [sample.text for sample in load_sample()[:40]]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_tiny_model(tmp_path_factory.mktemp("models") / "my model")


def export(model, out, **options):
    return export_bundle(str(model), out, **{"public": PUBLIC, **options})


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_exports_with_fused_int8_attention(tmp_path, family):
    result = export(save_tiny_model(tmp_path / "model", family), tmp_path / "bundle", pooling="edit")
    assert Bundle.open(tmp_path / "bundle") == result.bundle
    assert result.bundle.manifest.width == 3 * WIDTH
    assert 0.99 < result.worst_agreement <= result.agreement < 1
    operators = [node.op_type for node in onnx.load(tmp_path / "bundle" / GRAPH).graph.node]
    assert operators.count("QAttention") == (0 if family == "mpnet" else 2)  # its positions are relative


@pytest.mark.parametrize(
    ("family", "pooling"),
    [("bert", "cls"), ("distilbert", "mean"), ("roberta", "mean"), ("xlm-roberta", "cls")],
)
def test_features_are_the_first_layers_output_standardised(tmp_path, family, pooling):
    folder = save_tiny_model(tmp_path / "model", family)
    bundle = export(folder, tmp_path / "bundle", layers=1, pooling=pooling, precision="fp32").bundle
    whole, tokenizer = AutoModel.from_pretrained(folder), Tokenizer.from_file(str(folder / "tokenizer.json"))
    with torch.no_grad():
        states = [
            whole(torch.tensor([tokenizer.encode(text).ids]), output_hidden_states=True).hidden_states[:2]
            for text in PUBLIC
        ]
    pooled = np.array(
        [each[1][0, 0] if pooling == "cls" else torch.cat(each, dim=2)[0].mean(0) for each in states]
    )
    np.testing.assert_allclose(
        Encoder(bundle).encode(PUBLIC), (pooled - pooled.mean(0)) / pooled.std(0), atol=1e-3
    )


def test_a_constant_feature_gets_a_floored_deviation():
    scaling = fit_scaling(np.array([[0, 0, 5], [2, 4, 5]], dtype=np.float32))
    np.testing.assert_allclose(scaling["mean"], [1, 2, 5])
    np.testing.assert_allclose(scaling["deviation"], [1, 2, 0.1])


def test_exporting_again_replaces_the_bundle_with_the_same_features(model, tmp_path):
    first = export(model, tmp_path / "bundle").bundle.manifest
    assert export(model, tmp_path / "bundle", public=PUBLIC[::-1]).bundle.manifest == first
    assert [entry.name for entry in tmp_path.iterdir()] == ["bundle"]


def test_a_bundle_holds_no_local_path(model, tmp_path):
    bundle = export(model, tmp_path / "bundle").bundle
    assert bundle.manifest.name == "my-model"
    for file in bundle.path.iterdir():
        for path in (model.parent, tmp_path, sys.prefix):
            assert str(path).encode() not in file.read_bytes()


@pytest.mark.parametrize("precision", ["int8", "fp32"])
def test_a_damaged_graph_is_refused_and_the_old_bundle_stays(model, tmp_path, monkeypatch, precision):
    before = export(model, tmp_path / "bundle").bundle
    write_graph = graph.write_graph

    def write_and_damage(model, layers, precision, path):
        write_graph(model, layers, precision, path)
        saved = onnx.load(path)
        attention = next(node for node in saved.graph.node if node.op_type.endswith("Attention"))
        weight = next(tensor for tensor in saved.graph.initializer if tensor.name == attention.input[1])
        weight.CopyFrom(onnx.numpy_helper.from_array(onnx.numpy_helper.to_array(weight)[::-1], weight.name))
        onnx.save(saved, path)

    monkeypatch.setattr(graph, "write_graph", write_and_damage)
    with pytest.raises(EdgewitError, match="drifts"):
        export(model, tmp_path / "bundle", precision=precision)
    assert Bundle.open(tmp_path / "bundle") == before
    assert [entry.name for entry in tmp_path.iterdir()] == ["bundle"]


@pytest.mark.parametrize("name", ["notes.txt", MANIFEST])
def test_a_folder_that_is_not_a_bundle_is_left_alone(model, tmp_path, name):
    (tmp_path / name).write_text("{}")
    for out in (tmp_path, tmp_path / name):
        with pytest.raises(EdgewitError, match="other than a bundle"):
            export(model, out)
    assert (tmp_path / name).read_text() == "{}"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"layers": 3}, "has 2 layers"),
        ({"layers": -1}, "has 2 layers"),
        ({"max_length": 131}, "from 8 to 130"),
        ({"pooling": "max"}, "mean, cls, edit"),
        ({"public": ["same"] * 100}, "20 different"),
        ({"public": []}, "20 different"),
        pytest.param(
            {"cuda": True}, "no CUDA", marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has a GPU")
        ),
    ],
)
def test_impossible_options_are_refused(model, tmp_path, options, message):
    with pytest.raises(EdgewitError, match=message):
        export(model, tmp_path / "bundle", **options)
    assert not list(tmp_path.iterdir())


def drop_a_layer(folder):
    file = folder / "model.safetensors"
    kept = {name: weight.clone() for name, weight in load_file(file).items() if "layer.1." not in name}
    save_file(kept, file)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda f: (f / "model.safetensors").rename(f / "pytorch_model.bin"), "pickled"),
        (lambda f: (f / "model.safetensors").write_bytes(b"cut short"), "cannot be loaded"),
        (lambda f: (f / "config.json").write_text('{"model_type": "gpt2"}'), "type gpt2"),
        (lambda f: (f / "config.json").write_text("{"), "cannot be loaded"),
        (lambda f: (f / "config.json").unlink(), "no config"),
        (lambda f: (f / "tokenizer.json").unlink(), "no tokenizer"),
        (lambda f: (f / "tokenizer.json").write_text("{"), "cannot be loaded"),
        (drop_a_layer, "lacks weights"),
    ],
)
def test_an_unusable_model_folder_is_explained(model, tmp_path, spoil, message):
    folder = shutil.copytree(model, tmp_path / "model")
    spoil(folder)
    with pytest.raises(EdgewitError, match=message):
        export(folder, tmp_path / "bundle")


def test_sharded_weights_and_a_plain_vocabulary_give_the_same_features(model, tmp_path):
    AutoModel.from_pretrained(model).save_pretrained(tmp_path / "model", max_shard_size="30kB")
    Tokenizer.from_file(str(model / "tokenizer.json")).model.save(str(tmp_path / "model"))
    usual, other = export(model, tmp_path / "a").bundle, export(tmp_path / "model", tmp_path / "b").bundle
    np.testing.assert_array_equal(Encoder(other).encode(PUBLIC), Encoder(usual).encode(PUBLIC))


def test_a_missing_folder_lists_the_recipes(tmp_path):
    with pytest.raises(EdgewitError, match="text-small, text-tiny, text-multilingual, humor-small"):
        export(tmp_path / "absent", tmp_path / "bundle")


def test_importing_is_light_and_switches_telemetry_off():
    code = (
        "import os, sys, edgewit.cli.export;"
        "print(os.environ['ORT_DISABLE_TELEMETRY'], os.environ['HF_HUB_DISABLE_TELEMETRY'],"
        " *{'torch', 'onnxruntime', 'transformers', 'huggingface_hub'} & set(sys.modules))"
    )
    env = {name: value for name, value in os.environ.items() if "TELEMETRY" not in name}
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True).split() == ["1", "1"]


def test_the_command_prints_json_and_only_its_own_progress(model, tmp_path):
    (tmp_path / "public.txt").write_text("\n".join(PUBLIC), encoding="utf-8")
    options = ["--out", "bundle", "--layers", "1", "--public", "public.txt", "--cpu", "--json"]
    command = [sys.executable, "-m", "edgewit.cli", "export", str(model), *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["bytes"] == Bundle.open(tmp_path / "bundle").bytes
    assert [line.split()[0] for line in done.stderr.splitlines()] == [
        "Loading",
        "Writing",
        "Fixing",
        "Checking",
    ]
    assert "on 40 texts" in done.stderr
