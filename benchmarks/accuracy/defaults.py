"""Edgewit with no settings, beside scikit-learn in one place and beside each person training alone.

Usage: python -m benchmarks.accuracy.defaults sets TEXT_SMALL HUMOR_SMALL TEXT_MULTILINGUAL [--only NAME]
       python -m benchmarks.accuracy.defaults partitions TEXT_SMALL
       python -m benchmarks.accuracy.defaults live TEXT_SMALL

scikit-learn's LogisticRegression gets the same features, all devices' examples, and the C and class
weights that do best on the validation split, which Edgewit does not use. Scores are test macro F1.
"""

import statistics
import tempfile
import warnings
from collections.abc import Callable
from itertools import product
from pathlib import Path

import click
import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

from benchmarks.harness.live_fleet import wait_until
from benchmarks.harness.reproduction import Encoded, print_table
from edgewit.coordinator.folder import create_run, starting_head
from edgewit.coordinator.store import Store
from edgewit.demo.processes import Processes
from edgewit.device_app import Device
from edgewit.models.bundle import Bundle
from edgewit.models.metrics import score
from edgewit.protocol.settings import make_settings
from edgewit.simulation import Layout, from_examples, load_dataset, read_examples
from edgewit.simulation.partitions import GROUPS, Population, deal
from edgewit.texts.datasets.downloads import path_of
from edgewit.texts.reading.tables import Columns

UNEVEN = Layout(partition="dirichlet", devices=10)
FLEETS = {
    "banking77": UNEVEN,
    "oneliners": UNEVEN,
    "tweeteval-emoji": UNEVEN,
    "emoji-hindi": UNEVEN,
    "humicroedit": Layout(alphas=GROUPS["group2"], devices=90, examples=100),
    "jester": Layout(devices=300),
}
PARTITIONS = {
    "10 even devices": (Layout(partition="iid", devices=10), {}),
    "10 very uneven devices": (Layout(partition="dirichlet", devices=10, concentration=0.1), {}),
    "100 devices of about two labels": (Layout(partition="shards", devices=100), {}),
    "The same, 10 a round": (Layout(partition="shards", devices=100), {"cohort_size": 10}),
    "5 devices of 100 examples": (Layout(partition="dirichlet", devices=5, examples=100), {}),
}
CANDIDATES = tuple(product((1e-4, 1e-3, 1e-2, 1e-1), (None, "balanced")))
OFF_TOPIC = 3000


def macro_f1(labels: np.ndarray, predicted: np.ndarray) -> float:
    return score(np.eye(max(labels.max(), predicted.max()) + 1)[predicted], labels).macro_f1


def in_one_place(
    split: Encoded, population: Population, c: float, weights: str | None
) -> tuple[float | None, float]:
    """The pooled score, where labels do not depend on who is asked, and the mean over people."""
    rows, labels = (
        np.concatenate([getattr(each, part) for each in population.devices]) for part in ("rows", "labels")
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = LogisticRegression(C=c, class_weight=weights).fit(split.features[rows], labels)
    said, whole = fitted.predict(split.features), population.pooled
    each = statistics.mean(macro_f1(scored.labels, said[scored.rows]) for _, scored in population.trials)
    return whole and macro_f1(whole.labels, said[whole.rows]), each


def rival(validation: Encoded, test: Encoded, layout: Layout) -> tuple[float | None, float]:
    def merit(candidate: tuple[float, str | None]) -> float:
        pooled, each = in_one_place(validation, dealt, *candidate)
        return pooled or each

    dealt = deal(validation.data, layout)
    return in_one_place(test, deal(test.data, layout), *max(CANDIDATES, key=merit))


def cells(*figures: float | None) -> list[str]:
    return ["" if figure is None else f"{figure:.1f}" for figure in figures]


@click.group(help=__doc__)
def main() -> None:
    torch.set_num_threads(1)


def bundle_argument(name: str) -> Callable:
    return click.argument(name, type=lambda path: Bundle.open(Path(path)))


@main.command()
@bundle_argument("text")
@bundle_argument("humor")
@bundle_argument("multilingual")
@click.option("--only", type=click.Choice(list(FLEETS)), multiple=True)
def sets(text: Bundle, humor: Bundle, multilingual: Bundle, only: tuple[str, ...]) -> None:
    """Every public set."""

    def row(name: str) -> list[object]:
        bundle, layout = {"humicroedit": humor, "emoji-hindi": multilingual}.get(name, text), FLEETS[name]
        validation, test = (Encoded.of(bundle, load_dataset(name, side)) for side in ("validation", "test"))
        fleet, alone = (test.run(make_settings({}), layout, mode=mode) for mode in ("federated", "alone"))
        pooled, each = rival(validation, test, layout)
        assert fleet.test and alone.test
        figures = (
            fleet.pooled and fleet.pooled.macro_f1,
            pooled,
            fleet.test.macro_f1,
            each,
            alone.test.macro_f1,
        )
        return [name, len(test.data.labels), fleet.rounds, *cells(*figures)]

    columns = (
        "Set",
        "Labels",
        "Rounds",
        "Pooled: Edgewit",
        "scikit-learn",
        "A person: Edgewit",
        "scikit-learn",
        "Alone",
    )
    print_table("No settings", columns, map(row, only or FLEETS))


@main.command()
@bundle_argument("text")
def partitions(text: Bundle) -> None:
    """Banking77's train.csv as a user's own file, however it is dealt."""
    examples = read_examples(path_of("banking77", "train.csv"), columns=Columns(label="category"))
    validation, test = (
        Encoded.of(text, from_examples(examples, split=side)) for side in ("validation", "test")
    )

    def row(name: str) -> list[object]:
        layout, given = PARTITIONS[name]
        ways = {}, {"text_privacy": "off"}, {"automatic": "none"}
        ours, off, fixed = (test.run(make_settings(given | more), layout) for more in ways)
        assert ours.pooled and off.pooled and fixed.pooled
        theirs, _ = rival(validation, test, layout if layout.examples else Layout(devices=2))
        figures = cells(ours.pooled.macro_f1, off.pooled.macro_f1, theirs, fixed.pooled.macro_f1)
        return [name, ours.rounds, *figures]

    columns = ("Fleet", "Rounds", "Edgewit", "text_privacy=off", "scikit-learn", "automatic=none")
    print_table("Pooled macro F1", columns, map(row, PARTITIONS))


@main.command()
@bundle_argument("text")
def live(text: Bundle) -> None:
    """Four uneven agents on Banking77 against their simulation, and what a new device is then unsure of."""
    banking = Encoded.of(text, load_dataset("banking77"))
    data, layout = banking.data, Layout(partition="dirichlet", devices=4, concentration=0.1)
    settings, population = make_settings({"min_devices": 4}), deal(data, layout)
    simulated = banking.run(settings, layout).pooled
    with tempfile.TemporaryDirectory() as scratch, Processes(Path(scratch)) as processes:
        root = Path(scratch)
        token = create_run(root / "run", text, starting_head(text, data.labels, settings), settings).token
        _, url = processes.coordinator(root / "run")
        for shard in population.devices:
            with Device.join(url, token, home=root / shard.device, name=shard.device) as device:
                device.add(
                    (data.texts[row], data.labels[label])
                    for row, label in zip(shard.rows, shard.labels, strict=True)
                )
            processes.agent(root / shard.device)
        with Store(root / "run") as store:
            wait_until(lambda: store.run().reports_done, processes.children, 1200)
        with Device.join(url, token, home=root / "new", name="new") as device:
            own = [device.predict(data.texts[row]) for row in data.scored.rows]
            unsure = {"banking77": statistics.mean(each.unsure for each in own)}
            for name in ("oneliners", "tweeteval-emoji"):
                other = load_dataset(name)
                rows = np.random.default_rng(0).permutation(other.scored.rows)[:OFF_TOPIC]
                unsure[name] = statistics.mean(device.predict(other.texts[row]).unsure for row in rows)
    assert simulated
    served = macro_f1(data.scored.labels, np.array([data.labels.index(each.label) for each in own]))
    print_table(
        "Pooled macro F1", ("Simulated", "Live, on a new device"), [cells(simulated.macro_f1, served)]
    )
    print_table(
        "Percent of test texts that are unsure",
        list(unsure),
        [cells(*(100 * each for each in unsure.values()))],
    )


if __name__ == "__main__":
    main()
