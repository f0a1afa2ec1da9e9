"""Each label's figures, and what `simulate` says of a label that was not learned."""

import csv
import json

import msgspec
import numpy as np
import pytest
from click.testing import CliRunner
from sklearn.metrics import precision_recall_fscore_support

from edgewit.cli.simulate import simulate as command
from edgewit.models.objectives.choices import ONE_LABEL
from edgewit.simulation import Example, Layout, Result, from_examples, simulate
from edgewit.simulation.scoring import by_label, check_predictions, outcome
from edgewit.texts.datasets.sample import load_sample
from tests.rig import rated
from tests.scripts import MESSAGES

TEXTS = [text for text, _ in rated(count=300)]
CLEAR = [Example(f"{'the cat' if n % 2 else 'a dog'} {n}", "cat" if n % 2 else "dog") for n in range(120)]
# Nothing sets the few urgent texts apart, so plain averaging does best never to predict that label.
RARE = [Example(text, "later") for text in TEXTS] + [Example(text, "urgent") for text in TEXTS[::12]]
PLAIN_FEDAVG = {
    "rounds": 3,
    "strategy": "fedavg",
    "adaptation": "none",
    "balancing": "none",
    "learning_rate": 0.01,
    "weight_decay": 1.0,
}


def run(bundle, folder, examples, *options):
    with (folder / "mine.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("text", "label"), *((e.text, e.label) for e in examples)])
    chosen = [word for key, value in PLAIN_FEDAVG.items() for word in ("--set", f"{key}={value}")]
    done = CliRunner().invoke(
        command, [str(folder / "mine.csv"), "--bundle", str(bundle.path), "--devices", "3", *chosen, *options]
    )
    assert done.exit_code == 0, done.output
    return done


def test_figures_over_several_people_are_scikit_learns_over_all_their_examples():
    random = np.random.default_rng(0)
    logits, labels = random.normal(size=(90, 4)), random.integers(0, 3, 90)
    found = by_label("abcd", [outcome(logits[:20], labels[:20]), outcome(logits[20:], labels[20:])])
    *scores, counts = precision_recall_fscore_support(labels, logits.argmax(axis=1), zero_division=0)
    assert [each.count for each in found.values()] == counts.tolist()
    ours = [(each.precision, each.recall, each.f1) for each in found.values()]
    np.testing.assert_allclose(ours, 100 * np.array(scores).T, atol=1e-4)


@pytest.mark.parametrize("mode", ["federated", "central", "alone"])
def test_every_mode_counts_each_scored_example_once(bundle, mode):
    data = from_examples(CLEAR)
    result = simulate(data, bundle, {"rounds": 5}, Layout(devices=2), mode=mode)
    assert [each.count for each in result.by_label.values()] == np.bincount(data.scored.labels).tolist()
    assert list(result.by_label) == ["cat", "dog"] and result.warnings == []
    if result.pooled:
        mean = np.mean([each.f1 for each in result.by_label.values()])
        assert mean == pytest.approx(result.pooled.macro_f1, abs=1e-3)


def test_a_label_that_is_never_predicted_leads_and_is_warned_of(bundle, tmp_path):
    uneven = "--set", "balancing=none"
    done = run(bundle, tmp_path, RARE, *uneven, "--json")
    result = json.loads(done.stdout)
    urgent, (warning,) = result["by_label"]["urgent"], result["warnings"]
    assert urgent["count"] > 0 and urgent["recall"] == urgent["f1"] == 0
    assert "never predicted" in warning and "'urgent'" in warning and warning in done.stderr
    first, _, second, *_ = run(bundle, tmp_path, RARE, *uneven).stdout.splitlines()
    assert first.startswith(f"Macro F1 {result['pooled']['macro_f1']:.2f}") and "urgent (F1 0.0" in second


def test_random_labels_are_warned_of(bundle):
    labels = np.random.default_rng(0).choice(["cat", "dog"], 400).tolist()
    data = from_examples(
        [Example(item.text, label) for item, label in zip(load_sample(), labels, strict=False)]
    )
    for text_privacy in (6, "off"):
        (warning,) = simulate(
            data, bundle, {"rounds": 5, "text_privacy": text_privacy}, Layout(devices=2)
        ).warnings
        assert "no better than chance" in warning


def test_with_no_pooled_split_the_mean_over_devices_leads_too(bundle, tmp_path):
    result = json.loads(run(bundle, tmp_path, RARE, "--mode", "alone", "--json").stdout)
    first = run(bundle, tmp_path, RARE, "--mode", "alone").stdout.splitlines()[0]
    together = np.mean([each["f1"] for each in result["by_label"].values()])
    assert first.startswith(f"Macro F1 {together:.2f}") and f"{result['shared']['macro_f1']:.2f}" in first


def test_a_label_too_rare_to_be_scored_is_judged_on_every_text():
    data = from_examples([*CLEAR, Example("a bird", "bird")], labels=["cat", "dog", "bird"], test_share=0)
    logits = np.eye(3)[np.arange(len(data.texts)) % 2]
    assert "'bird'" in check_predictions(data, {}, logits, ONE_LABEL)[0]
    logits[-1, 2] = 2
    assert check_predictions(data, {}, logits, ONE_LABEL) == []


def test_texts_that_the_bundle_cannot_read_are_warned_of_once(bundle, tmp_path):
    examples = [Example(f"{text} {n}", text[:4]) for text in MESSAGES["Greek"] for n in range(20)]
    done = run(bundle, tmp_path, examples, "--json")
    warning = json.loads(done.stdout)["warnings"][0]
    assert "60 of 60 texts" in warning and done.stderr.count(warning) == 1
    assert simulate(from_examples(examples), bundle, {"rounds": 1}).warnings[0] == warning


def test_a_result_that_was_stored_without_them_still_decodes(bundle):
    stored = msgspec.to_builtins(simulate(from_examples(CLEAR), bundle, {"rounds": 1}))
    del stored["by_label"], stored["warnings"]
    result = msgspec.convert(stored, Result)
    assert (result.by_label, result.warnings) == ({}, [])
