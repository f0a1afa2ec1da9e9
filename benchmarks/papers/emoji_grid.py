"""Tables 2-5 of "A Federated Approach to Predicting Emojis in Hindi Tweets", with MACD as a stand-in.

Usage: python -m benchmarks.papers.emoji_grid BUNDLE [--percent 10]

One learning rate and weight decay, chosen on the validation split, serve the whole grid.
"""

import statistics
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from msgspec.structs import replace

from benchmarks.harness.reproduction import Encoded, choose, print_table, seeded, spread, spreads
from edgewit.models.bundle import Bundle
from edgewit.models.head import Head
from edgewit.models.metrics import score
from edgewit.protocol.settings import Settings
from edgewit.simulation import Layout, Result
from edgewit.simulation.data import from_splits
from edgewit.simulation.fleet import RoundResult
from edgewit.simulation.training import Mode
from edgewit.texts.datasets.public import load_splits

BASE = Settings(
    automatic="none", strategy="fedprox", adaptation="none", rounds=60, batch_size=64, evaluate_every=0
)
MOMENTUM = replace(
    BASE, strategy="fedavgm", server_schedule="linear", rounds=200, batch_size=1024, learning_rate=0.016
)
"""Not the paper's. One step a round leaves a device no time to drift towards its own two labels."""

METHODS = {
    "FedProx": Layout(devices=100),
    "Modified": Layout(devices=100, public_share=0.3),
    "Original": Layout(devices=100, public_share=0.3, hand_out=0.02),
}
PARTITIONS = ("iid", "shards")
BALANCINGS = ("none", "resample", "weights")
CHECK_EVERY = 2
COLUMNS = ("Precision", "Recall", "Weighted F1", "Macro F1", "Once each", "Rounds", "CPU s", "Personal F1")


@dataclass(frozen=True)
class Distinct:
    """A split with each pair of text and label once.

    A comment counts once for each of its emojis, and some have hundreds, so one text can move the pooled
    F1 by several points. This measure is steadier, so it makes the choices.
    """

    features: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, split: Encoded) -> "Distinct":
        rows, labels = np.unique([split.data.scored.rows, split.data.scored.labels], axis=1)
        return cls(split.features[rows], labels)

    def f1(self, head: Head) -> float:
        return score(head.logits(self.features), self.labels).weighted_f1


class Check(NamedTuple):
    round: int
    cpu_s: float
    validation_f1: float


class Run(NamedTuple):
    result: Result
    head: Head
    checks: list[Check]

    @property
    def plateau(self) -> float:
        return statistics.mean(check.validation_f1 for check in self.checks[len(self.checks) * 2 // 3 :])

    @property
    def converged(self) -> Check:
        """The first check within a point of the last third's mean, or above it."""
        return next(check for check in self.checks if check.validation_f1 >= self.plateau - 1)


def watched(split: Encoded, validation: Distinct, settings: Settings, layout: Layout, mode: Mode) -> Run:
    """CPU time includes dealing the examples and any warm start."""
    started, heads, checks = time.process_time(), [], []

    def check(step: RoundResult) -> None:
        heads[:] = [step.state.head]
        if step.state.round % CHECK_EVERY == 0:
            checks.append(Check(step.state.round, time.process_time() - started, validation.f1(heads[0])))

    return Run(split.run(settings, layout, mode=mode, on_round=check), heads[0], checks)


def grid(validation: Encoded, test: Encoded, percents: Sequence[int]) -> None:
    distinct_validation, distinct_test = Distinct.of(validation), Distinct.of(test)

    def tuned(base: Settings, mode: Mode, partitions: Sequence[str], rates: Sequence[float]) -> Settings:
        def measure(settings: Settings) -> float:
            layouts = (replace(METHODS["FedProx"], partition=partition) for partition in partitions)
            runs = (watched(validation, distinct_validation, settings, each, mode) for each in layouts)
            return statistics.mean(run.plateau for run in runs)

        chosen = choose(base, measure, learning_rate=rates, weight_decay=(0.02, 0.2))
        print(f"\n{mode}: learning_rate={chosen.learning_rate} weight_decay={chosen.weight_decay}")
        return chosen

    def figures(settings: Settings, layout: Layout, mode: Mode) -> Iterator[str]:
        runs = [watched(test, distinct_validation, each, layout, mode) for each in seeded(settings)]
        names = ("weighted_precision", "weighted_recall", "weighted_f1", "macro_f1")
        yield from spreads([run.result.pooled for run in runs], *names)
        yield spread(distinct_test.f1(run.head) for run in runs)
        yield spread((run.converged.round for run in runs), 0)
        yield f"{statistics.mean(run.converged.cpu_s for run in runs):.2f}"
        yield from spreads([run.result.test for run in runs], "weighted_f1")

    rows = (
        (
            partition,
            *figures(
                replace(MOMENTUM, cohort_size=10), Layout(devices=100, partition=partition), "federated"
            ),
        )
        for partition in PARTITIONS
    )
    print_table("One step a round with server momentum, 10% of 100 devices", ("Partition", *COLUMNS), rows)

    central = tuned(replace(BASE, strategy="fedavg", rounds=6), "central", ["iid"], (0.002, 0.008))
    rows = (
        (balancing, *figures(replace(central, balancing=balancing), METHODS["FedProx"], "central"))
        for balancing in BALANCINGS
    )
    print_table("A central head", ("Balancing", *COLUMNS), rows)

    chosen = tuned(replace(BASE, cohort_size=10), "federated", PARTITIONS, (0.008, 0.016, 0.032))
    for percent in percents:
        rows = (
            (
                method,
                partition,
                balancing,
                *figures(
                    replace(chosen, cohort_size=percent, balancing=balancing),
                    replace(METHODS[method], partition=partition),
                    "federated",
                ),
            )
            for method, partition, balancing in product(METHODS, PARTITIONS, BALANCINGS)
        )
        print_table(f"{percent}% of 100 devices", ("Method", "Partition", "Balancing", *COLUMNS), rows)


@click.command(help=__doc__)
@click.argument("bundle", type=click.Path(path_type=Path))
@click.option("--percent", "percents", type=click.IntRange(2, 100), multiple=True, default=(10, 30, 50))
def main(bundle: Path, percents: Sequence[int]) -> None:
    opened, splits = Bundle.open(bundle), load_splits("emoji-hindi")
    validation = Encoded.of(opened, from_splits("emoji-hindi", splits, "validation"))
    grid(validation, Encoded.of(opened, from_splits("emoji-hindi", splits, "test")), percents)


if __name__ == "__main__":
    main()
