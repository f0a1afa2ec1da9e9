import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from edgewit.export import export_bundle
from edgewit.export.recipes import RECIPES, Recipe
from edgewit.export.source import load_source
from edgewit.export.vocabulary import add_emojis, trim_source
from edgewit.models.bundle import TOKENIZER
from edgewit.models.encoder import Encoder
from edgewit.protocol.errors import EdgewitError
from edgewit.texts.datasets.sample import load_sample
from tests.tiny_model import save_tiny_model

PUBLIC = [item.text for item in load_sample()[:30]]
UNSEEN = " ".join(item.text for item in load_sample()[100:200])


@pytest.fixture(scope="module", params=["bert", "xlm-roberta"])
def bundles(request, tmp_path_factory):
    """One model whole and trimmed, for WordPiece and for Unigram."""
    root = tmp_path_factory.mktemp("vocabulary")
    recipe = Recipe(str(save_tiny_model(root / "model", request.param)), cleaning="tweet", spare_pieces=50)
    options = {"precision": "fp32", "public": PUBLIC, "cuda": False}
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(RECIPES, "tiny", recipe)
        return [
            export_bundle("tiny", root / str(t), trim_vocabulary=t, **options).bundle for t in (False, True)
        ]


def test_public_text_gets_the_same_features_from_a_smaller_bundle(bundles):
    whole, trimmed = bundles
    assert trimmed.bytes < 0.7 * whole.bytes
    np.testing.assert_allclose(Encoder(trimmed).encode(PUBLIC), Encoder(whole).encode(PUBLIC), atol=1e-4)


def test_unseen_words_are_spelled_from_what_is_left(bundles):
    whole, trimmed = (Tokenizer.from_file(str(bundle.path / TOKENIZER)) for bundle in bundles)
    text = UNSEEN.encode("ascii", "ignore").decode()
    tokens = [trimmed.id_to_token(number) for number in trimmed.encode(text).ids]
    assert len(tokens) > len(whole.encode(text).ids)
    assert not {"[UNK]", "<unk>"} & set(tokens)


@given(noise=st.text("0123456789!?.,😂🙏 \n"))
def test_the_cleaning_travels_in_the_tokenizer_file(bundles, noise):
    tokenizer = Tokenizer.from_file(str(bundles[1].path / TOKENIZER))
    assert bundles[1].manifest.cleaning == "tweet"
    assert tokenizer.encode(f"{noise}RT @cat Sleeps{noise}").ids == tokenizer.encode("user sleeps").ids


def test_the_multilingual_recipe_adds_emojis_and_keeps_the_commonest_pieces(tmp_path, monkeypatch):
    folder = str(save_tiny_model(tmp_path / "model", "xlm-roberta"))
    recipe = replace(RECIPES["text-multilingual"], model=folder, layers=2, spare_pieces=0, common_pieces=300)
    monkeypatch.setitem(RECIPES, "text-multilingual", recipe)
    options = {"precision": "fp32", "public": PUBLIC, "cuda": False}
    bundle = export_bundle("text-multilingual", tmp_path / "bundle", **options).bundle
    whole, kept = (Tokenizer.from_file(f"{path}/{TOKENIZER}").get_vocab() for path in (folder, bundle.path))
    assert {piece for piece in whole if whole[piece] < 300} <= kept.keys()
    assert len(whole.keys() - kept.keys()) > 1000
    features = Encoder(bundle).encode([f"the news {emoji}" for emoji in "🐢🚨☕😴"])
    assert len(np.unique(features, axis=0)) == 4


@pytest.mark.parametrize("every_script", [False, True])
def test_a_script_that_the_public_text_lacks_keeps_its_words_only_on_request(tmp_path, every_script):
    source = load_source(str(save_tiny_model(tmp_path, "xlm-roberta")), None)
    spec = json.loads(source.tokenizer.to_str())
    spec["model"]["vocab"][-10][0] = "▁привет"
    source = replace(source, tokenizer=Tokenizer.from_str(json.dumps(spec)))
    trimmed = trim_source(source, PUBLIC, Recipe("", spare_pieces=1, every_script=every_script))
    assert ("▁привет" in trimmed.tokenizer.get_vocab()) == every_script


def test_an_added_emoji_is_embedded_as_its_name(tmp_path):
    source = load_source(str(save_tiny_model(tmp_path, "xlm-roberta")), None)
    cat, text = source.tokenizer.token_to_id("▁cat"), source.tokenizer.encode(UNSEEN).ids
    source = add_emojis(source)
    table = source.model.get_input_embeddings().weight
    assert table[source.tokenizer.token_to_id("🐈")].equal(table[cat])
    assert source.tokenizer.encode(UNSEEN).ids == text


def test_a_bpe_vocabulary_is_refused(tmp_path):
    with pytest.raises(EdgewitError, match="BPE"):
        export_bundle(str(save_tiny_model(tmp_path / "m", "roberta")), tmp_path / "b", trim_vocabulary=True)


def test_the_hindi_recipe_asks_for_public_text_before_it_downloads(tmp_path):
    with pytest.raises(EdgewitError, match="data fetch emoji-hindi"):
        export_bundle("emoji-hindi", tmp_path / "bundle")
