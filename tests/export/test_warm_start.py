import json
import random

import numpy as np
import pytest
import torch
from click.testing import CliRunner

from edgewit.cli.main import edgewit
from edgewit.export import export_bundle, training_set, tuning
from edgewit.export.folder import checkpoints_of
from edgewit.export.source import load_source, pool_batch
from edgewit.export.training_set import make_training_set, read_labelled, without_overlap
from edgewit.export.tuning import WarmStartPlan, tune
from edgewit.models.bundle import TOKENIZER
from edgewit.models.encoder import Encoder
from edgewit.models.tokens import TextReader
from edgewit.protocol.errors import EdgewitError
from edgewit.texts.datasets.humor import Graded
from edgewit.texts.errors import InputError
from edgewit.texts.reading.examples import Columns, Example
from tests.tiny_model import FAMILIES, save_tiny_model


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(save_tiny_model(tmp_path_factory.mktemp("model")))


def riddles(count, seed=0, labels=("no", "yes")):
    """Eight letters, labelled by whether there is a q. Untrained features show that only faintly."""
    rng, examples = random.Random(seed), []
    for number in range(count):
        letters = rng.choices("abcdefghijklmnoprstuvwxyz0123456789", k=8)
        if number % 2:
            letters[rng.randrange(8)] = "q"
        examples.append(Example(" ".join(letters), labels[number % 2]))
    return examples


def tuned(
    model, folder, examples=None, teacher=None, progress=lambda step: None, epochs=2, train_layers=None
):
    source = load_source(model, None)
    plan = WarmStartPlan("mean", 32, epochs, train_layers, folder)
    taught = make_training_set(examples or riddles(100))
    loss = tune(source, teacher and load_source(teacher, None), taught, plan, progress)
    return source.model.state_dict(), loss


def same(first, second):
    return all(torch.equal(first[name], second[name]) for name in first)


@pytest.mark.parametrize("labels", [("no", "yes"), ("0.2", "2.6")])
def test_a_warm_start_makes_new_texts_easier_for_a_head(model, bundle, tmp_path, labels):
    def accuracy(bundle):
        features = Encoder(bundle).encode([example.text for example in riddles(300, seed=1)])
        centres = np.array([features[:100:2].mean(0), features[1:100:2].mean(0)])
        nearest = np.linalg.norm(features[100:, None] - centres, axis=2).argmin(1)
        return (nearest == np.arange(200) % 2).mean()

    examples = riddles(800, labels=labels)
    warm = export_bundle(model, tmp_path / "bundle", warm_start=examples).bundle
    assert accuracy(warm) > 0.95 and accuracy(bundle) < 0.85
    public = Encoder(warm).encode([example.text for example in examples])
    np.testing.assert_allclose(public.mean(0), 0, atol=1e-3)
    assert not checkpoints_of(tmp_path / "bundle").exists()


@pytest.mark.parametrize("family", FAMILIES)
def test_a_padded_batch_pools_as_each_text_does_alone(tmp_path, family):
    source = load_source(str(save_tiny_model(tmp_path, family)), None)
    reader = TextReader(tmp_path / TOKENIZER, "edit", 64)
    batch = [reader.read(text) for text in ("a <cat/dog> sat on the mat", "no", "<the/my> end")]
    alone = torch.cat([pool_batch(source.model, [tokens]) for tokens in batch])
    torch.testing.assert_close(pool_batch(source.model, batch), alone, atol=1e-5, rtol=0)


def stop_at(words):
    def progress(step):
        if words in step:
            raise KeyboardInterrupt

    return progress


@pytest.mark.parametrize("stage", ["Teacher: step 4 ", "Warm start: step 7 "])
def test_an_interrupted_warm_start_resumes_to_the_same_weights(model, tmp_path, monkeypatch, stage):
    monkeypatch.setattr(tuning, "_SAVE_EVERY_S", -1)
    whole, _ = tuned(model, tmp_path / "whole", teacher=model)
    with pytest.raises(KeyboardInterrupt):
        tuned(model, tmp_path / "cut", teacher=model, progress=stop_at(stage))
    steps = []
    resumed, _ = tuned(model, tmp_path / "cut", teacher=model, progress=steps.append)
    assert stage.replace("step", "resuming after step") + "of 12" in steps
    assert not any(step.startswith(stage) for step in steps)
    assert same(whole, resumed)


def test_a_damaged_checkpoint_or_another_trainings_is_not_resumed(model, tmp_path):
    first, _ = tuned(model, tmp_path)
    [file] = tmp_path.iterdir()
    steps = []
    tuned(model, tmp_path, riddles(100, seed=2), progress=steps.append)
    file.write_bytes(file.read_bytes()[:-100])
    again, _ = tuned(model, tmp_path, progress=steps.append)
    assert same(first, again) and not any("resuming" in step for step in steps)


def test_the_best_checkpoint_is_kept_when_training_goes_on_to_overfit(model, tmp_path):
    rng, steps = random.Random(0), []
    noise = [Example(example.text, rng.choice("ab")) for example in riddles(100)]
    weights, loss = tuned(model, tmp_path / "long", noise, progress=steps.append, epochs=12)
    losses = [float(step.split()[-1]) for step in steps if "loss" in step]
    assert loss == pytest.approx(min(losses), abs=1e-4) and losses[-1] > loss + 0.01
    [file] = (tmp_path / "long").iterdir()
    saved, first = tuning.load(file.read_bytes()), weights["encoder.layer.0.attention.self.query.weight"]
    assert torch.equal(first, saved["best.0"]) and not torch.equal(first, saved["now.0"])


def test_a_teacher_of_another_family_changes_the_outcome(model, tmp_path):
    teacher = str(save_tiny_model(tmp_path / "teacher", "distilbert"))
    assert not same(tuned(model, tmp_path / "a")[0], tuned(model, tmp_path / "b", teacher=teacher)[0])


def test_only_the_last_layers_change(model, tmp_path):
    before, (after, _) = load_source(model, None).model.state_dict(), tuned(model, tmp_path, train_layers=1)
    assert {name[:15] for name in before if not torch.equal(before[name], after[name])} == {"encoder.layer.1"}


def test_overlap_is_found_across_case_punctuation_and_edits():
    dropped = ["SENATE passes budget!", "Senate <passes/eats> budget", "Cats <rule/nap>", "😀"]
    kept = ["Senate passes", "Cats <sleep/purr>", "🙂"]
    excluded = ["Senate passes <budget/sandwich>", "cats  nap", "😀"]
    assert [e.text for e in without_overlap([Example(t, "x") for t in dropped + kept], excluded)] == kept


def test_edits_of_one_text_are_held_out_together():
    rows = [Example(f"{e.text} <old/{new}>", e.label) for e in riddles(60) for new in ("one", "two")]
    held = make_training_set(rows).held_out
    assert held.sum() == 16 and (held[::2] == held[1::2]).all()


@pytest.mark.parametrize(
    ("labels", "graded"),
    [
        (("0.5", "2"), True),
        (("0,5", "\uff12\uff0e\uff15"), True),
        (("0", "7"), False),
        (("1.5", "other"), False),
    ],
)
def test_numbers_with_decimals_are_grades(labels, graded):
    assert make_training_set(riddles(50, labels=labels)).graded == graded


def test_funlines_is_read_as_published(tmp_path):
    file = tmp_path / "headlines.csv"
    file.write_text("id,original,edit,grades,meanGrade\n1,Senate passes <budget/>,sandwich,211,1.33\n")
    assert read_labelled(file, Columns()) == [Example("Senate passes <budget/sandwich>", "1.33")]
    file.write_text("id,original,edit,grades,meanGrade\n1,Senate passes budget,sandwich,211,1.33\n")
    with pytest.raises(InputError, match="must mark one replaced word"):
        read_labelled(file, Columns())


def test_the_recipe_drops_headlines_of_every_humicroedit_split(tmp_path, monkeypatch):
    headlines = [example.text for example in riddles(60)]
    places = {"train": slice(1), "dev": slice(1, 3), "test": slice(3, 7), "funlines": slice(None)}

    def load(split):
        return [Graded(f"{text} <old/{split}>", n / 20) for n, text in enumerate(headlines[places[split]])]

    monkeypatch.setattr(training_set, "is_present", lambda name: True)
    monkeypatch.setattr(training_set, "load_humicroedit", load)
    with pytest.raises(KeyboardInterrupt):
        export_bundle("humor-best", tmp_path / "bundle", progress=stop_at("Dropped 7 of 60 "))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "edgewit data fetch humicroedit"),
        ({"warm_start": riddles(39)}, "at least 40"),
        ({"warm_start": riddles(50, labels=("a", "a"))}, "two or more"),
        ({"warm_start": [Example(e.text, e.text) for e in riddles(300)]}, "limit is 256"),
        ({"warm_start": [*riddles(50, labels=("0.5", "2")), Example("x", "n/a")]}, "'n/a' is not a number"),
        ({"warm_start": riddles(50), "epochs": 0}, "1 or more"),
    ],
)
def test_a_warm_start_that_cannot_work_is_refused_before_any_download(tmp_path, options, message):
    with pytest.raises(EdgewitError, match=message):
        export_bundle("humor-best", tmp_path / "bundle", **options)
    assert not any(tmp_path.iterdir())


def test_a_teacher_needs_a_warm_start(model, tmp_path):
    with pytest.raises(EdgewitError, match="need --warm-start"):
        export_bundle(model, tmp_path / "bundle", teacher=model)


def test_the_command_drops_excluded_rows_and_says_how_many(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = riddles(60)
    (tmp_path / "public.csv").write_text("text,label\n" + "".join(f"{e.text},{e.label}\n" for e in examples))
    (tmp_path / "test.txt").write_text("\n".join(example.text.upper() for example in examples[:5]))
    options = ["--warm-start", "public.csv", "--exclude", "test.txt", "--epochs", "1", "--out", "b", "--json"]
    done = CliRunner().invoke(edgewit, ["export", model, *options], catch_exceptions=False)
    assert json.loads(done.stdout)["excluded"] == 5
    assert "Dropped 5 of 60" in done.stderr and "scaling on 55 texts" in done.stderr
