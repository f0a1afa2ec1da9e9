"""Simulations in which a text has any number of labels."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from edgewit import EdgewitError
from edgewit.models.metrics import cross_entropy, micro_f1, score, tally
from edgewit.models.objectives.choices import ANY_LABELS, UNKNOWN
from edgewit.protocol.settings import Settings, beyond_defaults, make_settings
from edgewit.simulation import Layout, from_examples, simulate
from edgewit.simulation.partitions import deal
from tests.rig import edgewit, edgewit_json
from tests.tagged import as_examples, made_up, tagged

WIDTH = 32


def simulated(bundle, features, examples, layout=None, mode="federated", **settings):
    data = from_examples(examples)
    own = features[[int(text.split()[1]) for text in data.texts]]
    return simulate(data, bundle, {"multi_label": True, **settings}, layout, features=own, mode=mode)


@given(st.integers(0, 999), st.integers(2, 6))
def test_scores_are_scikit_learns(seed, count):
    random = np.random.default_rng(seed)
    logits, labels = random.normal(size=(40, count)), random.integers(0, 2, (40, count), np.int8)
    found, said = score(logits, labels), logits > 0
    for average, ours in {
        "macro": found.macro_f1,
        "weighted": found.weighted_f1,
        "micro": micro_f1(tally(logits, labels)),
    }.items():
        assert ours == pytest.approx(100 * reference.f1_score(labels, said, average=average))
    assert found.accuracy == pytest.approx(100 * reference.accuracy_score(labels, said))
    each = reference.log_loss(labels.ravel(), 1 / (1 + np.exp(-logits.ravel())))
    assert cross_entropy(logits, labels) == pytest.approx(count * each)


def test_the_gradient_is_that_of_a_weighted_logistic_loss_and_a_choice_not_made_never_outvotes():
    logits = torch.linspace(-6, 6, 24, dtype=torch.float64).reshape(4, 6).requires_grad_()
    labels = torch.arange(24).reshape(4, 6) % 2
    loss = torch.nn.functional.binary_cross_entropy_with_logits
    loss(logits, labels.double(), pos_weight=torch.tensor(2.0), reduction="sum").backward()
    torch.testing.assert_close(ANY_LABELS.gradient(logits.detach(), labels), logits.grad)
    sure = np.array([[4.0]])
    yes, unsaid = (ANY_LABELS.gradient(sure, np.array([[option]])) for option in (1, UNKNOWN))
    assert 0 < 10 * unsaid < -yes


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"text_privacy": "off"},
        {"secure_aggregation": True, "text_privacy": "off", "rounds": 6},
        {"schedule": "buffered"},
        {"automatic": "none"},
    ],
    ids=str,
)
def test_a_fleet_learns_tags(one_block, settings):
    features, has = made_up(900, WIDTH)
    result = simulated(one_block, features, as_examples(has), Layout(devices=4), **settings)
    assert min(result.pooled.micro_f1, result.test.micro_f1) > 88 and not result.warnings
    assert result.text_privacy is None or result.text_privacy <= 6


@pytest.mark.parametrize("mode", ["alone", "central"])
def test_so_do_the_modes_without_one(one_block, mode):
    features, has = made_up(600, WIDTH)
    assert (
        simulated(one_block, features, as_examples(has), Layout(devices=2), mode, rounds=8).test.micro_f1 > 80
    )


@pytest.mark.parametrize("settings", [{}, {"text_privacy": "off"}], ids=str)
def test_four_who_never_use_a_tag_do_not_take_it_from_the_one_who_does(one_block, settings):
    features, has = made_up(1500, WIDTH)
    users = [f"person {row % 5}" for row in range(len(has))]
    has[np.arange(len(has)) % 5 > 0, 0] = False
    assert simulated(one_block, features, as_examples(has, users), **settings).by_label["tag 0"].recall > 85


@pytest.mark.parametrize("partition", ["iid", "shards", "dirichlet"])
def test_a_text_goes_to_one_device_with_all_of_its_tags(partition):
    _, has = made_up(300, WIDTH)
    data = from_examples(as_examples(has))
    dealt = deal(data, Layout(partition=partition, devices=4), multi_label=True)
    rows = np.concatenate([each.rows for each in (*dealt.devices, dealt.pooled)])
    labels = np.concatenate([each.labels for each in (*dealt.devices, dealt.pooled)])
    assert sorted(rows) == list(range(300))
    np.testing.assert_array_equal(labels, has[[int(data.texts[row].split()[1]) for row in rows]])


def test_settings_that_need_one_label_are_refused_and_the_rest_survive_a_config_file():
    for name, value in {"balancing": "weights", "adaptation": "fedhumor", "taste_rank": 2}.items():
        with pytest.raises(EdgewitError, match=f"{name} needs one label a text"):
            make_settings({"multi_label": True, name: value})
    for settings in (Settings(multi_label=True), Settings(multi_label=True, automatic="none")):
        assert make_settings(beyond_defaults(settings)) == settings


def test_the_commands_take_a_file_of_tags(bundle, tmp_path):
    file = tmp_path / "notes.csv"
    rows = [f'{text},"{", ".join(tags) or "[]"}"' for text, tags in tagged(20)]
    file.write_text("\n".join(["text,label", *rows, "Not rated yet,"]))
    common = file, "--bundle", bundle.path, "--multi-label", "--devices", 3, "--set", "rounds=3"
    result = edgewit_json("simulate", *common)
    assert sorted(result["by_label"]) == ["home", "sport", "work"] and result["pooled"]["micro_f1"] > 50
    assert "Texts with no label were left out: 1" in result["warnings"][0]
    swept = edgewit(
        "sweep",
        *common,
        "--vary",
        "mu=0.1",
        "--seeds",
        1,
        "--workers",
        1,
        "--metric",
        "micro_f1",
        "--out",
        tmp_path / "out",
    )
    assert swept.stdout.startswith("micro_f1 on the validation split"), swept.stderr
