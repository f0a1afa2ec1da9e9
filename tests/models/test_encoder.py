import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from safetensors.numpy import save_file
from tokenizers import Tokenizer, normalizers

from edgewit.export import export_bundle
from edgewit.models.bundle import SCALING, TOKENIZER, Bundle
from edgewit.models.encoder import Encoder
from edgewit.models.tokens import TextReader, find_edit
from edgewit.protocol.errors import EdgewitError
from edgewit.texts.datasets.sample import load_sample
from tests.tiny_model import WIDTH, save_tiny_model

TEXTS = [sample.text for sample in load_sample()[:40]] + ["a <b/c> d", ""]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("encoder")
    return export_bundle(str(save_tiny_model(folder / "model")), folder / "bundle", pooling="edit").bundle


@pytest.fixture(scope="module")
def encoder(bundle):
    return Encoder(bundle)


def spans(tokenizer_file, text, pooling="edit", max_length=16):
    """The tokens that each row of the pooling weights takes in."""
    tokens = TextReader(tokenizer_file, pooling, max_length).read(text)
    name = Tokenizer.from_file(str(tokenizer_file)).id_to_token
    np.testing.assert_allclose(tokens.weights.sum(axis=1), 1, rtol=1e-6)
    return [" ".join(map(name, tokens.inputs["input_ids"][0, row > 0])) for row in tokens.weights]


def test_features_are_bit_identical_however_texts_are_batched(encoder):
    together = encoder.encode(TEXTS)
    assert together.dtype == np.float32
    assert together.shape == (len(TEXTS), 3 * WIDTH)
    np.testing.assert_array_equal(together, [encoder.encode_one(text) for text in TEXTS])
    np.testing.assert_array_equal(together[::-3], encoder.encode(TEXTS[::-3]))


def test_threads_share_one_encoder(encoder):
    with ThreadPoolExecutor(4) as pool:
        np.testing.assert_array_equal(
            list(pool.map(encoder.encode_one, TEXTS * 5)), encoder.encode(TEXTS * 5)
        )


def test_no_texts_give_no_rows(encoder):
    assert encoder.encode([]).shape == (0, encoder.width)


def test_progress_counts_up_to_the_total(encoder):
    calls = []
    encoder.encode(["a", "b"], lambda *call: calls.append(call))
    assert calls == [(1, 2), (2, 2)]


@settings(derandomize=True, deadline=None)
@given(st.text() | st.text("<>/ a\u200b\0"))
@example("lone \ud800 surrogate")
@example("<\u200b/\u200b>")
@example("long " * 200_000)
@example("<" + "a " * 900 + "/" + "b " * 900 + ">")
def test_any_text_gives_finite_features(encoder, text):
    assert np.abs(encoder.encode_one(text)).max() < 100


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a < old / new one > b", ("a new one b", 2, 9, "old")),
        ("<br/> <x/y> <p/q>", ("<br/> y <p/q>", 6, 7, "x")),
        ("<b>bold</b> and < / >", None),
        ("<a/b/c>", None),
    ],
)
def test_the_first_mark_with_two_sides_is_the_edit(text, expected):
    assert find_edit(text) == expected


def test_edit_pooling_takes_the_whole_the_new_word_and_the_old(bundle):
    assert spans(bundle.path / TOKENIZER, "é <b/x y> c") == ["[CLS] e x y c [SEP] b [SEP]", "x y", "b"]


def test_plain_text_fills_every_span_with_the_whole(bundle):
    assert spans(bundle.path / TOKENIZER, "a b") == ["[CLS] a b [SEP]"] * 3


def test_a_new_word_past_the_cut_falls_back_to_the_whole(bundle):
    whole = "[CLS] a a a a [SEP] b [SEP]"
    assert spans(bundle.path / TOKENIZER, "a " * 20 + "<b/x>", max_length=8) == [whole, whole, "b"]


def test_other_poolings_leave_the_mark_as_text(bundle):
    assert spans(bundle.path / TOKENIZER, "<b/x>", "mean") == ["[CLS] < b / x > [SEP]"]
    assert spans(bundle.path / TOKENIZER, "<b/x>", "cls") == ["[CLS]"]


def test_a_typed_special_token_stays_text(bundle):
    assert spans(bundle.path / TOKENIZER, "a [SEP] b", "mean")[0].count("[SEP]") == 1


def test_spans_survive_a_normaliser_that_removes_text(bundle, tmp_path):
    tokenizer = Tokenizer.from_file(str(bundle.path / TOKENIZER))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Replace("@someone", ""), tokenizer.normalizer])
    tokenizer.save(str(tmp_path / TOKENIZER))
    assert spans(tmp_path / TOKENIZER, "@someone a <b/x>") == ["[CLS] a x [SEP] b [SEP]", "x", "b"]


@pytest.mark.parametrize("deviation", [np.zeros(3 * WIDTH), np.ones(WIDTH)])
def test_scaling_that_cannot_work_is_refused(bundle, tmp_path, deviation):
    copy = shutil.copytree(bundle.path, tmp_path / "copy")
    save_file({"mean": np.zeros(3 * WIDTH), "deviation": deviation}, copy / SCALING)
    with pytest.raises(EdgewitError, match="cannot be run"):
        Encoder(Bundle(copy, bundle.manifest))
