"""Models that ask for a pooling or a prompt, in the files that sentence-transformers saves."""

import json

import numpy as np
import pytest
import torch
from tokenizers import Tokenizer
from transformers import AutoModel

from edgewit.export import export_bundle
from edgewit.export.source.sentence_config import SentenceConfig, read_sentence_config
from edgewit.models.bundle import MANIFEST, TOKENIZER, Prompt
from edgewit.models.encoder import Encoder
from edgewit.models.tokens import TextReader
from edgewit.protocol.errors import EdgewitError
from edgewit.texts.datasets.sample import load_sample
from tests.tiny_model import save_tiny_model

PUBLIC = [sample.text for sample in load_sample()[:30]]
BGE = {
    "word_embedding_dimension": 32,
    "pooling_mode_cls_token": True,
    "pooling_mode_mean_tokens": False,
    "pooling_mode_max_tokens": False,
    "pooling_mode_mean_sqrt_len_tokens": False,
}
PROMPTED = {"prompts": {"query": "find: ", "sort": "a b: "}, "default_prompt_name": "sort"}


def configured(folder, pooling, prompts=None, path="1_Pooling"):
    (folder / path).mkdir(parents=True)
    modules = [
        {"idx": 0, "name": "0", "path": "", "type": "sentence_transformers.models.Transformer"},
        {"idx": 1, "name": "1", "path": path, "type": "sentence_transformers.models.Pooling"},
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / path / "config.json").write_text(json.dumps(pooling))
    (folder / "config_sentence_transformers.json").write_text(json.dumps(prompts or {}))
    return str(folder)


def export(model, out, **options):
    return export_bundle(model, out, public=PUBLIC, precision="fp32", **options).bundle


@pytest.mark.parametrize(
    ("pooling", "prompts", "expected"),
    [
        (BGE, None, SentenceConfig(("cls",))),
        ({"embedding_dimension": 32, "pooling_mode": "cls"}, None, SentenceConfig(("cls",))),
        ({"pooling_mode": ["cls", "max"]}, None, SentenceConfig(("cls", "max"))),
        ({"include_prompt": False}, PROMPTED, SentenceConfig(("mean",), "a b: ", False)),
        ({}, PROMPTED | {"default_prompt_name": None}, SentenceConfig()),
    ],
)
def test_both_forms_of_the_files_are_read(tmp_path, pooling, prompts, expected):
    assert read_sentence_config(configured(tmp_path, pooling, prompts, "2_Pooling")) == expected


def test_a_broken_file_is_named(tmp_path):
    with pytest.raises(EdgewitError, match=r"1_Pooling/config\.json cannot be read"):
        read_sentence_config(configured(tmp_path, ["cls"]))


@pytest.mark.parametrize(
    ("pooling", "prompts", "prefix", "pool"),
    [
        (BGE, None, "", lambda states: states[0]),
        ({"pooling_mode": "mean"}, PROMPTED, "a b: ", lambda states: states.mean(0)),
        ({"include_prompt": False}, PROMPTED, "a b: ", lambda states: states[4:].mean(0)),  # [CLS] a b :
    ],
)
def test_features_are_those_that_the_model_asks_for(tmp_path, pooling, prompts, prefix, pool):
    folder = save_tiny_model(tmp_path / "model")
    bundle = export(configured(folder, pooling, prompts), tmp_path / "bundle", pooled_layers=[2])
    model, tokenizer = AutoModel.from_pretrained(folder), Tokenizer.from_file(str(folder / TOKENIZER))
    with torch.no_grad():
        ids = [torch.tensor([tokenizer.encode(prefix + text).ids]) for text in PUBLIC]
        pooled = np.array([pool(model(row).last_hidden_state[0]) for row in ids])
    expected = (pooled - pooled.mean(0)) / pooled.std(0)
    np.testing.assert_allclose(Encoder(bundle).encode(PUBLIC), expected, atol=1e-3)
    written = json.loads((bundle.path / MANIFEST).read_bytes())
    assert ("prompt" in written) == bool(prefix)


def test_options_win_over_the_models_files(tmp_path):
    model = configured(save_tiny_model(tmp_path / "model"), BGE, PROMPTED)
    manifest = export(model, tmp_path / "bundle", pooling="mean", prompt="").manifest
    assert not manifest.prompt and manifest.pooling == "mean"
    with pytest.raises(EdgewitError, match="takes 5 of a text's 8 tokens"):
        export(model, tmp_path / "bundle", prompt="a b c d e", max_length=8)


def test_a_pooling_that_bundles_lack_is_warned_of(tmp_path):
    model, steps = configured(save_tiny_model(tmp_path / "model"), {"pooling_mode_max_tokens": True}), []
    assert export(model, tmp_path / "bundle", progress=steps.append).manifest.pooling == "mean"
    assert any("asks for max pooling" in step for step in steps)


def test_a_prompt_is_no_part_of_an_edit_nor_of_what_is_judged_legible(bundle):
    plain = TextReader(bundle.path / TOKENIZER, "edit", 64)
    prompted = TextReader(bundle.path / TOKENIZER, "edit", 64, Prompt("the <a/b> joke is: "))
    for text in ("c <d/e> f", "дом", ""):
        assert [piece[:4] for piece in prompted.pieces(text)[0]] == [
            piece[:4] for piece in plain.pieces(text)[0]
        ]
    assert not prompted.read("дом").is_legible
    ids, weights = prompted.read("c <d/e> f").inputs["input_ids"][0], prompted.read("c <d/e> f").weights
    assert ids[weights[1] > 0].tolist() == [plain.pieces("e")[0][0].id]
