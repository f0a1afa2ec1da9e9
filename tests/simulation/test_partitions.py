"""Splitting examples, and dealing them to devices."""

from collections import Counter
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgewit.protocol.errors import EdgewitError
from edgewit.simulation import Example, Layout, from_examples
from edgewit.simulation.data import Data, Pool
from edgewit.simulation.partitions import GROUPS, deal

seeds = st.integers(0, 2**32)
by_chance = st.sampled_from(["iid", "shards", "dirichlet"])


def examples(count=400, labels=4, users=0):
    return [
        Example(f"text {n}", f"label {n % labels}", f"user {n % users}" if users else None)
        for n in range(count)
    ]


PLAIN, WITH_USERS = from_examples(examples()), from_examples(examples(users=7))
EVEN = from_examples(examples(), test_share=0)


def graded():
    """300 texts to train on and 31 to score. Text n has the grade (n % 31) / 10."""
    rows = np.arange(331)
    everything, grades = Pool(rows, rows % 31, rows * 0), [Decimal(tenths) / 10 for tenths in range(31)]
    texts = [f"text {row}" for row in rows]
    return Data("graded", ("not_funny", "funny"), texts, everything[:300], everything[300:], grades=grades)


def held(*shards):
    return Counter(pair for s in shards for pair in zip(s.rows.tolist(), s.labels.tolist(), strict=True))


@given(by_chance, st.integers(1, 300), st.floats(0.001, 100), seeds)
def test_no_example_is_lost_or_doubled(partition, devices, concentration, seed):
    dealt = deal(PLAIN, Layout(partition=partition, devices=devices, concentration=concentration), seed)
    assert held(*dealt.devices) == held(PLAIN.train)
    assert held(*(trial.scored for trial in dealt.trials)) == held(PLAIN.scored) == held(dealt.pooled)
    assert len({device.device for device in dealt.devices}) == len(dealt.devices) <= devices


@given(by_chance, seeds)
def test_the_seed_alone_decides_the_deal(partition, seed):
    def dealt(seed):
        return [held(device) for device in deal(PLAIN, Layout(partition=partition), seed).devices]

    assert dealt(seed) == dealt(seed) != dealt(seed + 1)


@given(st.integers(1, 400), seeds)
def test_iid_devices_differ_by_one_example_at_most(devices, seed):
    sizes = [len(device) for device in deal(EVEN, Layout(devices=devices), seed).devices]
    assert len(sizes) == devices and max(sizes) - min(sizes) <= 1


@given(st.sampled_from([2, 4, 10, 20, 50]), seeds)
def test_two_shards_give_a_device_two_labels_at_most(devices, seed):
    for device in deal(EVEN, Layout(partition="shards", devices=devices), seed).devices:
        assert len(device) == 400 // devices and len(set(device.labels)) <= 2


@given(seeds)
def test_a_device_is_scored_on_the_labels_that_it_holds(seed):
    for own, scored in deal(PLAIN, Layout(partition="shards", devices=10), seed).trials:
        assert set(scored.labels) <= set(own.labels)


@given(seeds)
def test_a_lower_concentration_gives_more_lopsided_devices(seed):
    def top_share(concentration):
        dealt = deal(EVEN, Layout(partition="dirichlet", devices=10, concentration=concentration), seed)
        return sum(np.bincount(device.labels).max() for device in dealt.devices) / 400

    assert top_share(1000) < 0.4 < top_share(0.02)


@given(st.sampled_from(["iid", "shards", "dirichlet", "users"]), st.integers(1, 20), seeds)
def test_examples_caps_each_device(partition, most, seed):
    devices = deal(WITH_USERS, Layout(partition=partition, devices=5, examples=most), seed).devices
    assert max(map(len, devices)) == most and held(*devices) <= held(WITH_USERS.train)


def test_real_users_keep_their_own_examples():
    dealt = deal(WITH_USERS, Layout())
    assert [device.device for device in dealt.devices] == [f"user {n}" for n in range(7)]
    for own, scored in dealt.trials:
        texts = [WITH_USERS.texts[row] for row in (*own.rows, *scored.rows)]
        assert sorted(texts) == sorted(e.text for e in examples(users=7) if e.user == own.device)


def test_a_device_holds_a_repeated_example_once_as_a_real_one_does():
    said = [Example("Hi", "a", "one"), Example("Hi", "b", "one"), Example("Hi", "a", "one")]
    [device] = deal(from_examples(said, test_share=0), Layout()).devices
    assert device.labels.tolist() == [0, 1]


@given(
    st.sampled_from(["test", "validation"]), st.floats(0.1, 0.8), by_chance, st.sampled_from([0, 0.3]), seeds
)
def test_no_scored_text_is_trained_on_in_any_spelling(split, share, partition, public, seed):
    copies = [*examples(200), *(Example(e.text.upper(), "label 0") for e in examples(200))]
    data = from_examples(copies, split=split, test_share=share)
    dealt = deal(data, Layout(partition=partition, devices=3, public_share=public), seed)
    trained = held(*dealt.devices, *filter(None, [dealt.public]))
    assert len(dealt.pooled)
    assert not {data.texts[row].lower() for row, _ in trained} & {
        data.texts[r].lower() for r in dealt.pooled.rows
    }


def test_choosing_on_validation_never_touches_a_test_text():
    test_texts = {PLAIN.texts[row] for row in PLAIN.scored.rows}
    assert test_texts and not test_texts & set(from_examples(examples(), split="validation").texts)


def test_a_scored_text_is_new_to_its_person_or_on_request_to_everyone():
    shared = [Example(e.text, e.label, user) for e in examples(100) for user in ("one", "two", "three")]
    by_person, by_text = from_examples(shared), from_examples(shared, holdout="text")
    assert set(by_person.train.rows) & set(by_person.scored.rows)
    assert not any(set(own.rows) & set(scored.rows) for own, scored in deal(by_person, Layout()).trials)
    assert not set(by_text.train.rows) & set(by_text.scored.rows)


@given(seeds)
def test_public_texts_either_warm_start_or_are_handed_out(seed):
    kept = deal(PLAIN, Layout(devices=5, public_share=0.3), seed)
    assert held(*kept.devices, kept.public) == held(PLAIN.train)
    assert 0.15 < len(kept.public) / len(PLAIN.train) < 0.45
    handed = deal(PLAIN, Layout(devices=5, public_share=0.3, hand_out=0.5), seed)
    assert handed.public is None
    for before, after in zip(kept.devices, handed.devices, strict=True):
        extra = held(after) - held(before)
        assert held(before) <= held(after) and extra <= held(kept.public)
        assert extra.total() == round(len(kept.public) / 2)


def test_each_alpha_labels_every_text_by_its_own_threshold():
    dealt = deal(graded(), Layout(alphas=GROUPS["group2"]))
    assert dealt.pooled is None
    for tenths, (own, scored) in zip(range(2, 20), dealt.trials, strict=True):
        assert own.labels.tolist() == [n % 31 >= tenths for n in range(300)]
        assert scored.labels.tolist() == [n % 31 >= tenths for n in range(300, 331)]


@given(st.integers(1, 30), seeds)
def test_sparse_devices_share_no_text_while_texts_last(devices, seed):
    dealt = deal(graded(), Layout(devices=devices, examples=10), seed)
    assert [len(device) for device in dealt.devices] == [10] * devices
    assert len({row for device in dealt.devices for row in device.rows}) == 10 * devices


@given(st.lists(st.sampled_from([0.5, 1.0, 1.0000001, 2.0]), min_size=1, max_size=4), st.integers(1, 6))
def test_devices_with_one_alpha_still_have_names_of_their_own(alphas, devices):
    assert (
        len({d.device for d in deal(graded(), Layout(alphas=tuple(alphas), devices=devices)).devices})
        == devices
    )


@given(st.integers(0, 40), seeds)
def test_newcomers_never_train_and_are_scored_on_the_same_texts_whatever_they_bring(given, seed):
    counts = {"a": 80, "b": 80, "c": 60, "d": 59, "e": 100}
    said = [Example(e.text, e.label, user) for user, count in counts.items() for e in examples(count)]
    whole = from_examples(said, test_share=0)
    trains = whole.train.users < 2
    data = replace(whole, train=whole.train[trains], scored=whole.train[~trains], newcomers=True)
    dealt, fullest = deal(data, Layout(given=given), seed), deal(data, Layout(given=40), seed)
    assert [device.device for device in dealt.devices] == ["a", "b"]
    assert [(t.own.device, len(t.own), len(t.scored)) for t in dealt.trials] == [
        ("c", given, 20),
        ("e", given, 60),
    ]
    for trial, full in zip(dealt.trials, fullest.trials, strict=True):
        assert held(trial.scored) == held(full.scored) and held(trial.own) <= held(full.own)
        assert not set(full.own.rows) & set(full.scored.rows)


@pytest.mark.parametrize(
    ("layout", "cause"),
    [
        (Layout(partition="users"), "no user column"),
        (Layout(alphas=(1.0,)), "no grades"),
        (Layout(devices=1000), "cannot fill 1,000 devices"),
        (Layout(devices=0), "devices"),
        (Layout(concentration=float("nan")), "concentration"),
        (Layout(hand_out=0.1), "without a public share"),
    ],
)
def test_a_layout_that_cannot_be_dealt_says_why(layout, cause):
    with pytest.raises(EdgewitError, match=cause):
        deal(PLAIN, layout)


def test_a_layout_that_leaves_nobody_to_train_says_so():
    data = replace(WITH_USERS, train=WITH_USERS.train[WITH_USERS.train.users > 0])
    with pytest.raises(EdgewitError, match="No device"):
        deal(data, Layout(devices=1))
