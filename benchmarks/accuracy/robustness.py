"""What int8 deltas cost on ten labels, and what bad devices cost under each aggregator.

Usage: python -m benchmarks.accuracy.robustness HUMOR_BUNDLE EMOJI_BUNDLE

Settings are chosen on the validation splits. It exits with 1 if a check fails.
"""

import statistics
from collections.abc import Sequence

import click
import numpy as np
import torch
from msgspec.structs import replace

from benchmarks.harness.live_fleet import judge
from benchmarks.harness.reproduction import Encoded, choose, print_table, seeded, spread
from benchmarks.papers import emoji_grid
from benchmarks.papers.fedhumor import SPARSE
from edgewit.coordinator.folder import first_head
from edgewit.federation.answers import Update
from edgewit.federation.ledger import Checkpoint
from edgewit.models.bundle import Bundle
from edgewit.models.head import Head
from edgewit.models.shard import Shard
from edgewit.protocol.seeds import generator
from edgewit.protocol.settings import Settings
from edgewit.protocol.tensors import flatten
from edgewit.simulation import Layout, load_dataset
from edgewit.simulation.data import from_splits
from edgewit.simulation.fleet import SimulatedFleet
from edgewit.simulation.partitions import deal
from edgewit.simulation.scoring import score_trials
from edgewit.texts.datasets.public import load_splits

BAD_SHARE = 0.2
FAULTS = {"None bad": 1.0, "Scaled x100": 100.0, "Flipped": -1.0, "Flipped x100": -100.0}
CLIP_NORMS = (2.0, 1.0, 0.5, 0.25, 0.1)
MOST_INT8_COST, MOST_ROBUST_LOSS = 0.3, 2.0


class FaultyFleet(SimulatedFleet):
    """The same fifth of the devices multiply their deltas by `factor` in every round."""

    def __init__(
        self, features: np.ndarray, devices: Sequence[Shard], settings: Settings, factor: float
    ) -> None:
        super().__init__(features, devices, settings)
        drawn = generator("bad devices", settings.seed).permutation(len(devices))
        self._bad = {devices[place].device for place in drawn[: round(BAD_SHARE * len(drawn))]}
        self.factor = factor
        self.honest_norms: list[float] = []

    def updates(self, head: Head, cohort: Sequence[str], round: int) -> list[Update]:
        honest = list(super().updates(head, cohort, round))
        self.honest_norms += [float(np.linalg.norm(flatten(update.delta))) for update in honest]
        return [self._spoilt(update) if update.device in self._bad else update for update in honest]

    def _spoilt(self, update: Update) -> Update:
        delta = {name: self.factor * tensor for name, tensor in update.delta.items()}
        return Update(update.device, update.examples, delta)


def sparse_run(split: Encoded, settings: Settings, factor: float = 1.0) -> tuple[float, list[float]]:
    """The last head's macro F1 with personal offsets, and the norms of the deltas before any fault."""
    population = deal(split.data, SPARSE, settings.seed)
    fleet = FaultyFleet(split.features, population.devices, settings, factor=factor)
    *_, last = fleet.run(Checkpoint(0, first_head(split.bundle, split.data.labels, settings)))
    outcomes = score_trials(last.state.head, split.source, population.trials, last.label_means)
    return statistics.mean(personal.scores.macro_f1 for personal, _ in outcomes), fleet.honest_norms


def bad_devices(validation: Encoded, test: Encoded) -> dict[str, bool]:
    base = choose(
        Settings(automatic="none", evaluate_every=0, adaptation="none"),
        lambda settings: sparse_run(validation, settings)[0],
        learning_rate=(0.004, 0.016, 0.064),
    )
    print(f"\nHumicroedit: learning_rate={base.learning_rate}")
    for name, rate in (("default", Settings(automatic="none").learning_rate), ("chosen", base.learning_rate)):
        norms = sparse_run(validation, replace(base, learning_rate=rate))[1]
        print(f"Honest norms at the {name} step: median {np.median(norms):.2f}, most {max(norms):.2f}")
    rows = (
        (
            norm,
            *(f"{sparse_run(validation, replace(base, clip_norm=norm), f)[0]:.1f}" for f in FAULTS.values()),
        )
        for norm in CLIP_NORMS
    )
    print_table("The mean on the validation split, one seed", ("clip_norm", *FAULTS), rows)

    aggregators = {
        "Mean, no clipping": replace(base, clip_norm=0.0),
        "Mean, default clipping": base,
        "Median": replace(base, aggregator="median"),
        "Trimmed mean": replace(base, aggregator="trimmed_mean"),
    }
    scores = {
        name: [[sparse_run(test, each, factor)[0] for each in seeded(settings)] for factor in FAULTS.values()]
        for name, settings in aggregators.items()
    }
    unharmed = np.mean(scores["Mean, default clipping"][0])
    losses = {name: unharmed - np.mean(runs, axis=1).min() for name, runs in scores.items()}
    rows = ((name, *map(spread, runs), f"{losses[name]:.1f}") for name, runs in scores.items())
    print_table("Test macro F1 with a fifth of the devices bad", ("Aggregator", *FAULTS, "Worst loss"), rows)
    return {
        f"{name} loses under {MOST_ROBUST_LOSS:g} F1": losses[name] < MOST_ROBUST_LOSS
        for name in ("Median", "Trimmed mean")
    }


def int8_cost(validation: Encoded, test: Encoded) -> dict[str, bool]:
    checked, scored = emoji_grid.Distinct.of(validation), emoji_grid.Distinct.of(test)

    def run(split: Encoded, settings: Settings) -> emoji_grid.Run:
        return emoji_grid.watched(split, checked, settings, Layout(devices=100), "federated")

    def figures(done: emoji_grid.Run) -> list[float]:
        assert done.result.pooled
        return [done.result.pooled.weighted_f1, done.result.pooled.macro_f1, scored.f1(done.head)]

    base = choose(
        replace(emoji_grid.BASE, cohort_size=10),
        lambda settings: run(validation, settings).plateau,
        learning_rate=(0.008, 0.016, 0.032),
    )
    runs = [[run(test, each) for each in seeded(replace(base, codec=codec))] for codec in ("float32", "int8")]
    exact, rounded = (np.array([figures(each) for each in seeds]).T for seeds in runs)
    rows = {"float32": exact, "int8": rounded, "Cost, paired by seed": exact - rounded}
    print_table(
        f"Hindi emoji, {len(test.data.labels)} labels, learning_rate={base.learning_rate}, test split",
        ("Codec", "Weighted F1", "Macro F1", "Weighted F1, each pair once"),
        ((name, *(spread(seeds.tolist(), 2) for seeds in cells)) for name, cells in rows.items()),
    )
    ours, theirs = (np.array([flatten(each.head.tensors) for each in seeds]) for seeds in runs)
    gap = float(np.linalg.norm(theirs - ours) / np.linalg.norm(ours))
    print(f"\nRounding moved the last heads by {gap:.2%} of their norm.")
    return {
        f"Int8 costs under {MOST_INT8_COST} F1": gap > 0
        and (exact - rounded).mean(axis=1).max() < MOST_INT8_COST
    }


@click.command(help=__doc__)
@click.argument("humor_bundle", type=Bundle.open)
@click.argument("emoji_bundle", type=Bundle.open)
def main(humor_bundle: Bundle, emoji_bundle: Bundle) -> None:
    torch.set_num_threads(1)
    sides, emoji = ("validation", "test"), load_splits("emoji-hindi")
    humor = [Encoded.of(humor_bundle, load_dataset("humicroedit", side)) for side in sides]
    hindi = [Encoded.of(emoji_bundle, from_splits("emoji-hindi", emoji, side)) for side in sides]
    judge(bad_devices(*humor) | int8_cost(*hindi))


if __name__ == "__main__":
    main()
