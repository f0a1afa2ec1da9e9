"""Each baseline learns a tiny set in which one word gives the label away."""

import copy
import json
import random
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from gensim.models import KeyedVectors

from benchmarks.baselines import __main__ as commands
from benchmarks.baselines import data, federated
from benchmarks.baselines.networks import BiLstm, Classifier, HighwayCnn
from benchmarks.baselines.training import Schedule, keep_best, outputs, train_epoch
from benchmarks.baselines.words import load_vectors
from edgewit.export.recipes import Recipe
from edgewit.texts.datasets.humor import Graded
from edgewit.texts.datasets.splits import Splits
from edgewit.texts.reading.examples import Example
from tests.tiny_model import WIDTH, save_tiny_model

SIZES = {"train": 200, "dev": 40, "test": 40}


def headlines(split):
    """An edit to x is graded 3, and one to z is graded 0."""
    draw = random.Random(split)
    return [
        Graded(f"{' '.join(draw.choices('abcdefgh', k=draw.randint(2, 4)))} <q/{word}>", Decimal(grade))
        for word, grade in [("x", 3), ("z", 0)] * (SIZES[split] // 2)
    ]


def messages(_name):
    parts = ([Example(data.edited(h.text), f"emoji-{h.grade}") for h in headlines(split)] for split in SIZES)
    return Splits(("emoji-0", "emoji-1", "emoji-3"), *parts)  # no example has the second label


@pytest.fixture(autouse=True)
def tiny_sets(monkeypatch):
    monkeypatch.setattr(data, "load_humicroedit", headlines)
    monkeypatch.setattr(data, "load_splits", messages)
    monkeypatch.setattr("edgewit.simulation.data.load_humicroedit", headlines)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return str(save_tiny_model(tmp_path_factory.mktemp("model")))


def run(*arguments):
    result = CliRunner().invoke(commands.main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


@pytest.mark.parametrize(
    "command",
    [
        "dv-lr",
        "wv-rf --vectors MODEL",
        "wv-cnn-hn --vectors MODEL --epochs 2 --learning-rate 0.003",
        "frozen MODEL --pooling edit --layers 1",
        "frozen MODEL --pooling mean --dataset emoji-hindi --balancing weights",
        "fine-tuned MODEL --pooling mean --learning-rate 0.01",
        "bilstm --epochs 2 --balancing resample",
        "bilstm-federated --rounds 4 --participation 0.04 --learning-rate 0.01 --optimiser adamw",
        "bilstm-federated --rounds 1 --participation 0.02 --partition shards --public-share 0.3 "
        "--optimiser adamw --learning-rate 0.003 --batch-size 16",
    ],
)
def test_a_baseline_learns_a_separable_set(command, model):
    assert run(*(model if word == "MODEL" else word for word in command.split()))["test"]["macro_f1"] > 90


def test_whole_model_and_head_only_both_learn_and_upload_what_they_train(model, bundle):
    whole = run("fedhumor", model, "--pooling", "edit", "--rounds", 2, "--learning-rate", 0.003)
    head = run("head-only", bundle.path, "--seeds", 2)
    assert min(whole["test"]["macro_f1"], head["test"]["macro_f1"]) > 90
    assert whole["deviation"] is None and head["deviation"]["macro_f1"] < 10
    network = Classifier(data.humor_task(1), Recipe(model, pooling="edit"))
    weights = sum(parameter.numel() for parameter in network.parameters())
    assert whole["seeds"][0]["uploaded_bytes_a_device"] / 2 == pytest.approx(4 * weights, abs=5000)
    first = head["seeds"][0]
    assert first["uploaded_bytes_a_device"] / first["rounds"] == pytest.approx(
        4 * 2 * (3 * WIDTH + 1), abs=200
    )


def test_a_text_gets_the_same_answer_alone_and_padded_in_a_batch(model):
    task, rows = data.humor_task(1), np.array([5, 0, 3, 0, 1, 2, 4])
    networks = (
        BiLstm(task),
        HighwayCnn(task, load_vectors(model, task.texts)),
        Classifier(task, Recipe(model)),
    )
    for network in networks:
        assert np.ptp(network.lengths[rows])
        alone = np.concatenate([outputs(network, row) for row in rows[:, None]])
        np.testing.assert_allclose(outputs(network, rows), alone, atol=1e-5)


@pytest.mark.parametrize("family", ["albert", "electra", "distilbert", "xlm-roberta"])
def test_the_papers_other_families_can_be_fine_tuned(tmp_path, family):
    save_tiny_model(tmp_path, family)
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "PreTrainedTokenizerFast"}')
    assert run("fine-tuned", tmp_path, "--pooling", "mean", "--learning-rate", 0.003)["test"]["macro_f1"] > 90


def test_the_step_that_validates_best_is_kept():
    network = torch.nn.Linear(1, 1)

    def steps():
        for merit in (1.0, 3.0, 2.0):
            torch.nn.init.constant_(network.bias, merit)
            yield merit

    assert keep_best(network, steps())["best"] == 2
    assert network.bias.item() == 3


@pytest.mark.parametrize(
    ("balancing", "totals"), [("none", [1.5, 0.5]), ("resample", [1, 1]), ("weights", [1, 1])]
)
def test_copies_of_a_text_become_its_weight(balancing, totals):
    part = data.Part(np.array([7, 7, 7, 9]), np.array([0, 0, 0, 1]))
    rows, weights = replace(data.humor_task(1), balancing=balancing).targets(part, np.random.default_rng(0))
    assert rows.tolist() == [7, 9]
    np.testing.assert_allclose(weights, np.diag(totals))


def flat(network):
    return torch.nn.utils.parameters_to_vector(network.parameters()).detach()


def test_a_round_is_the_mean_of_devices_that_each_start_from_the_shared_weights(model):
    task, schedule = data.humor_task(1), Schedule(1, 0.1, optimiser="sgd")
    devices = {name: data.Part(task.train.rows[[n]], task.train.labels[[n]]) for n, name in enumerate("ab")}
    start = schedule.build(lambda: HighwayCnn(task, load_vectors(model, task.texts)))
    start.head[0].p = 0.0  # no dropout

    def after(names):
        network = copy.deepcopy(start)
        list(federated.Fleet(network, task, {name: devices[name] for name in names}, schedule).rounds())
        return flat(network)

    assert not torch.allclose(after("a"), after("b"), atol=1e-3)
    torch.testing.assert_close(after("ab"), (after("a") + after("b")) / 2)


def test_fedprox_keeps_a_device_near_the_shared_weights(model):
    task, schedule = data.humor_task(1), Schedule(1, 0.1, optimiser="sgd")

    def distance(mu):
        network = schedule.build(lambda: Classifier(task, Recipe(model)))
        start = flat(network)
        train_epoch(
            network, task, task.train, schedule.optimise(network), 16, np.random.default_rng(0), mu=mu
        )
        return (flat(network) - start).norm()

    assert distance(5.0) < 0.75 * distance(0.0)


@pytest.mark.parametrize(
    ("name", "header"), [("w2v.bin", True), ("w2v.bin.gz", True), ("w2v.vec", True), ("glove.txt", False)]
)
def test_vector_files_are_read_in_each_format(tmp_path, name, header):
    vectors = KeyedVectors(2)
    vectors.add_vectors(["goat", "Senate", "unused"], np.array([[1, -1], [-1, 1], [5, 5]], np.float32))
    vectors.save_word2vec_format(str(tmp_path / name), binary=".bin" in name, write_header=header)
    loaded = load_vectors(str(tmp_path / name), ["Senate passes <budget/goat>"])
    assert loaded.table[loaded.texts[0]].tolist() == [[-1, 1], [0, 0], [1, -1]]


def test_a_file_that_holds_no_vectors_is_refused(tmp_path):
    (tmp_path / "notes.txt").write_text("these are not vectors\n")
    result = CliRunner().invoke(commands.main, ["wv-rf", "--vectors", str(tmp_path / "notes.txt")])
    assert result.exit_code == 1 and "not a word2vec or GloVe file" in result.output
