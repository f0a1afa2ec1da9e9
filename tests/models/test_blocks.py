"""Blocks of features, whole texts, and what a run makes of both."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewit.federation.ledger import Checkpoint
from edgewit.models.blocks import block_scales, first_scales
from edgewit.models.bundle import TOKENIZER
from edgewit.models.encoder import Encoder
from edgewit.models.head import Head
from edgewit.models.metrics import auc
from edgewit.models.objectives.adaptation import adapting_offsets
from edgewit.models.shard import Shard
from edgewit.models.survey import LabelMeans
from edgewit.models.tokens import TextReader
from edgewit.protocol.settings import make_settings
from edgewit.simulation.fleet import SimulatedFleet
from edgewit.texts.text import MAX_TEXT_CHARS, tidy_text


@given(st.lists(st.sampled_from(["a", "b", "7", "!", " " * 70, "\n"]), max_size=80))
def test_windows_have_each_token_once_and_in_order(bundle, words):
    reader, text = TextReader(bundle.path / TOKENIZER, "mean", 8), " ".join(words)
    windows = reader.windows(text)
    ids = [number for tokens, _ in windows for number in tokens.inputs["input_ids"][0, 1:-1]]
    assert ids == list(map(reader.tokenizer.token_to_id, text.split()))
    assert sum(share for _, share in windows) == pytest.approx(1)


def test_shares_meet_a_hand_calculation(bundle):
    """Both have the two marks. The second has one of the first's tokens again, and a new one."""
    first, second = TextReader(bundle.path / TOKENIZER, "mean", 8).windows("a b c d e f a g")
    assert second.share / first.share == pytest.approx((3 / 2 + 1) / 2 / 8)


def test_the_last_word_of_the_longest_text_counts(bundle):
    start = tidy_text(("the cat sat " * MAX_TEXT_CHARS)[: MAX_TEXT_CHARS - 4])
    one, other = Encoder(bundle).encode([tidy_text(f"{start} {word}") for word in ("dog", "7")])
    assert not np.array_equal(one, other)


def test_a_long_run_of_accents_is_cut():
    assert len(tidy_text("x" + "\u0301\u0323" * MAX_TEXT_CHARS)) <= 101
    stored = tidy_text("x" + "\u0344" * 60)  # each becomes two
    assert tidy_text(stored) == stored


def test_scales_keep_the_variance_and_share_it_by_the_separations_squares():
    means = LabelMeans(np.zeros((2, 4), np.float32), np.full(2, 0.5), np.array([4.0, 1.0]))
    assert block_scales(means, [1, 2]) == (0.5, 2.0)


def test_many_labels_start_with_the_last_layer(bundle):
    assert first_scales(bundle.manifest, 2) == (1, 1, 1)
    assert first_scales(bundle.manifest, 100) == pytest.approx((1 / 3, 1 / 3, 5 / 3), abs=0.05)


def trained(features, labels, scales, **settings):
    rows = np.array_split(np.arange(len(labels)), 3)
    shards = [Shard(f"d{n}", part, labels[part], part % 10 == 0) for n, part in enumerate(rows)]
    head = replace(Head.blank("ab", "f", features.shape[1]), scales=scales)
    *_, last = SimulatedFleet(features, shards, make_settings(settings)).run(Checkpoint(0, head))
    return last.state.head


@pytest.mark.parametrize("privacy", [6, "off"])
def test_a_run_finds_the_block_that_tells_the_labels_apart_behind_a_large_common_part(privacy):
    random = np.random.default_rng(0)
    labels, features = (
        random.integers(2, size=2400),
        1 + 0.3 * random.normal(size=(2400, 60)).astype(np.float32),
    )
    features[:, 20:40] += 0.2 * labels[:, None]
    head = trained(features, labels[:1800], (1.0, 1.0, 1.0), text_privacy=privacy)
    assert head.scales[1] > 2 * max(head.scales[::2])
    assert (head.logits(features[1800:]).argmax(axis=1) == labels[1800:]).mean() > 0.9


def test_adaptation_leaves_alone_what_chance_explains_and_else_moves_towards_the_owner():
    assert not adapting_offsets(np.array([510.0, 490]), np.array([500.0, 500]), 5, -1).any()
    offsets = adapting_offsets(np.array([9e6, 1e6]), np.array([5e6, 5e6]), 5, 0.5)
    assert offsets == pytest.approx(0.5 * np.log([9 / 5, 1 / 5]), abs=0.01)


def test_by_default_what_marks_out_an_easily_amused_owners_texts_is_not_taken_for_funny():
    random = np.random.default_rng(0)
    features, bars = random.normal(size=(3000, 12)).astype(np.float32), np.repeat([-1.2, 0, 1.2], 1000)
    labels = (features[:, 0] + 0.5 * random.normal(size=3000) > bars).astype(int)
    features[:, 1] -= 0.6 * bars
    new = random.normal(size=(2000, 12)).astype(np.float32)
    adapted, plain = (
        auc(trained(features, labels, (1.0,), **given).logits(new), (new[:, 0] > 0).astype(int))
        for given in ({}, {"adaptation": "none"})
    )
    assert adapted > plain + 0.01


def test_texts_that_run_side_by_side_get_the_same_features(bundle):
    texts, encoder = [f"the cat {'sat ' * count}" for count in range(0, 200, 7)], Encoder(bundle)
    assert np.array_equal(encoder.encode(texts, side_by_side=True), encoder.encode(texts))
