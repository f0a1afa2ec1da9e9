"""One command a baseline. Each prints one JSON object, with the mean and deviation over its seeds."""

import json
import time
from collections.abc import Callable, Sequence
from functools import wraps
from pathlib import Path
from typing import Any, get_args

import click
import numpy as np
import torch

from edgewit.export.recipes import RECIPES, Recipe
from edgewit.models.bundle import Bundle, Pooling
from edgewit.models.metrics import Scores
from edgewit.protocol.errors import EdgewitError
from edgewit.simulation.data import load_dataset
from edgewit.simulation.partitions import GROUPS, Layout
from edgewit.texts.errors import InputError

from . import classical, federated
from .data import Balancing, Result, Task, emoji_task, humor_task
from .head_only import HeadOnly
from .linear import frozen_features, logistic
from .networks import BiLstm, Classifier, HighwayCnn
from .training import Schedule, central
from .words import load_vectors

Run = Callable[[int], Result]
"""From a seed to its result."""

_BERT = "google-bert/bert-base-uncased"
_COUNT = click.IntRange(min=1)
_POSITIVE = click.FloatRange(min=0, min_open=True)


def options(*decorators: Callable[[Any], Any]) -> Callable[[Any], Any]:
    def apply(command: Any) -> Any:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


def schedule(steps: str, count: int, learning_rate: float, optimiser: str = "adamw") -> Callable[[Any], Any]:
    """The fields of `Schedule`, but for its seed."""
    return options(
        click.option(steps, "steps", type=_COUNT, default=count, help="Validation keeps the best."),
        click.option("--learning-rate", type=_POSITIVE, default=learning_rate),
        click.option("--batch-size", type=_COUNT, default=32),
        click.option("--optimiser", type=click.Choice(["adamw", "sgd"]), default=optimiser),
        DEVICE,
    )


DEVICE = click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu")
ALPHA = click.option("--alpha", type=click.FloatRange(0.1, 2.8), default=1.0, help="The user's threshold.")
BALANCING = click.option("--balancing", type=click.Choice(get_args(Balancing)), default="none")
GROUP = click.option("--group", type=click.Choice(list(GROUPS)), default="group1")
VECTORS = click.option(
    "--vectors", default=_BERT, help="A word2vec or GloVe file, or a model whose input embeddings stand in."
)
TASK = options(
    click.option("--dataset", type=click.Choice(["humicroedit", "emoji-hindi"]), default="humicroedit"),
    ALPHA,
    BALANCING,
)
ENCODER = options(
    click.argument("model"),
    click.option("--layers", type=_COUNT, help="Keep only the first layers."),
    click.option("--pooling", type=click.Choice(get_args(Pooling)), help="[default: the recipe's, or cls]"),
)


@click.group(context_settings={"show_default": True})
def main() -> None:
    """The baselines of the FedHumor and Hindi emoji papers. MODEL is a hub name, a folder or a recipe."""


def baseline(prepare: Callable[..., Run]) -> click.Command:
    """Make a command of a function that does the work which all seeds share."""

    @wraps(prepare)
    def command(seeds: int, **given: Any) -> None:
        if given.get("device") == "cuda" and not torch.cuda.is_available():
            raise click.UsageError("PyTorch finds no CUDA device. Leave out --device.")
        started = time.process_time()
        try:
            run = prepare(**given)
            results = [run(seed) for seed in range(seeds)]
        except (EdgewitError, InputError, OSError, ValueError) as error:
            raise click.ClickException(str(error)) from error
        report = {"options": given, **summary(results), "cpu_s": round(time.process_time() - started, 1)}
        click.echo(json.dumps(report, indent=2))

    return main.command()(
        click.option("--seeds", type=_COUNT, default=1, help="Run seeds 0, 1, ...")(command)
    )


def summary(results: Sequence[Result]) -> dict[str, object]:
    scores = np.array([result.test for result in results])

    def named(values: np.ndarray) -> dict[str, float]:
        return dict(zip(Scores._fields, values.round(2).tolist(), strict=True))

    return {
        "test": named(scores.mean(axis=0)),
        "deviation": named(scores.std(axis=0, ddof=1)) if len(results) > 1 else None,
        "seeds": [{"test": named(row), **result.notes} for row, result in zip(scores, results, strict=True)],
    }


def task_of(dataset: str, alpha: float, balancing: Balancing) -> Task:
    return humor_task(alpha, balancing) if dataset == "humicroedit" else emoji_task(balancing)


def recipe_of(model: str, layers: int | None, pooling: Pooling | None) -> Recipe:
    recipe = RECIPES.get(model, Recipe(model, pooling="cls"))
    return Recipe(recipe.model, layers or recipe.layers, pooling or recipe.pooling, recipe.max_length)


@baseline
@ALPHA
@click.option("--epochs", type=_COUNT, default=20)
def dv_lr(alpha: float, epochs: int) -> Run:
    """Doc2Vec and logistic regression, on Humicroedit."""
    task = humor_task(alpha)
    return lambda seed: classical.dv_lr(task, seed, epochs)


@baseline
@options(ALPHA, VECTORS)
def wv_rf(alpha: float, vectors: str) -> Run:
    """Word vectors and a random forest, on Humicroedit."""
    task = humor_task(alpha)
    loaded = load_vectors(vectors, task.texts)
    return lambda seed: classical.wv_rf(task, loaded, seed)


@baseline
@options(ALPHA, VECTORS, schedule("--epochs", 4, 5e-4))
def wv_cnn_hn(alpha: float, vectors: str, **plan: Any) -> Run:
    """Word vectors, convolutions and highway layers, on Humicroedit."""
    task = humor_task(alpha)
    loaded = load_vectors(vectors, task.texts)
    return lambda seed: central(lambda: HighwayCnn(task, loaded), task, Schedule(seed=seed, **plan))


@baseline
@options(ENCODER, TASK, DEVICE)
def frozen(model: str, layers: int | None, pooling: Pooling | None, device: str, **which: Any) -> Run:
    """Logistic regression on a frozen encoder."""
    task = task_of(**which)
    features = frozen_features(task, recipe_of(model, layers, pooling), device)
    return lambda seed: logistic(task, features, seed)


@baseline
@options(ENCODER, TASK, schedule("--epochs", 3, 4e-5))
def fine_tuned(
    model: str,
    layers: int | None,
    pooling: Pooling | None,
    dataset: str,
    alpha: float,
    balancing: Balancing,
    **plan: Any,
) -> Run:
    """An encoder and a linear layer, trained together in one place."""
    task, recipe = task_of(dataset, alpha, balancing), recipe_of(model, layers, pooling)
    return lambda seed: central(lambda: Classifier(task, recipe), task, Schedule(seed=seed, **plan))


@baseline
@options(ENCODER, GROUP, schedule("--rounds", 3, 4e-5))
@click.option("--beta", type=click.FloatRange(0, 4), default=0.5, help="The adaptation's strength.")
def fedhumor(
    model: str, layers: int | None, pooling: Pooling | None, group: str, beta: float, **plan: Any
) -> Run:
    """FedHumor as published: each device trains and uploads the whole model."""
    users = {f"alpha-{alpha:g}": humor_task(alpha) for alpha in GROUPS[group]}
    recipe = recipe_of(model, layers, pooling)
    return lambda seed: federated.fedhumor(users, recipe, Schedule(seed=seed, **plan), beta)


@baseline
@options(click.argument("bundle"), GROUP)
def head_only(bundle: str, group: str) -> Run:
    """Edgewit's default settings, with the costs that fedhumor reports."""
    opened = Bundle.open(Path(bundle))
    prepared = HeadOnly(load_dataset("humicroedit"), opened)
    return lambda seed: prepared.run(GROUPS[group], seed)


@baseline
@options(BALANCING, schedule("--epochs", 10, 2e-3))
def bilstm(balancing: Balancing, **plan: Any) -> Run:
    """The emoji paper's Bi-LSTM, trained in one place on emoji-hindi."""
    task = emoji_task(balancing)
    return lambda seed: central(lambda: BiLstm(task), task, Schedule(seed=seed, **plan))


@baseline
@options(BALANCING, schedule("--rounds", 100, 0.01, "sgd"))
@click.option("--partition", type=click.Choice(["iid", "shards"]), default="iid")
@click.option("--participation", type=click.FloatRange(0.01, 1), default=0.1, help="The share in a round.")
@click.option("--mu", type=click.FloatRange(min=0), default=0.01, help="FedProx's pull.")
@click.option("--public-share", default=0.0, help="Texts set aside for a warm start (modified CausalFedGSD).")
@click.option("--hand-out", default=0.0, help="Give each device this share of them instead (the original).")
def bilstm_federated(
    balancing: Balancing,
    partition: Any,
    participation: float,
    mu: float,
    public_share: float,
    hand_out: float,
    **plan: Any,
) -> Run:
    """The Bi-LSTM under FedProx, on 100 devices."""
    task = emoji_task(balancing)
    layout = Layout(partition=partition, devices=100, public_share=public_share, hand_out=hand_out)
    return lambda seed: federated.fedprox(
        lambda: BiLstm(task), task, Schedule(seed=seed, **plan), layout, participation, mu
    )


if __name__ == "__main__":
    main()
