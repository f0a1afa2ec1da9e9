"""What a warm start of the encoder gives a head, on Humicroedit and TweetEval emoji.

Settings, and the bundle where several are given, are chosen on validation. Only --test scores the test split.
"""

import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from benchmarks.harness.reproduction import Encoded, choose, print_table, seeded, spreads
from edgewit.export import export_bundle
from edgewit.export.training_set import without_overlap
from edgewit.models.bundle import Bundle
from edgewit.protocol.settings import Settings
from edgewit.simulation import Example, Layout, Result, load_dataset
from edgewit.simulation.data import Data, Split
from edgewit.simulation.partitions import GROUPS, deal
from edgewit.simulation.scoring import MeanScores

USERS = {"alpha 1.0": Layout(alphas=(1.0,), devices=3), "Group 2": Layout(alphas=GROUPS["group2"])}
HUMOR = Settings(automatic="none", rounds=6, adaptation="none", evaluate_every=0)
HUMOR_GRID = {"learning_rate": (0.0003, 0.001, 0.004), "weight_decay": (0.2, 1.0)}

SHARDS = Layout(partition="shards", devices=100, public_share=0.3)
EMOJI = Settings(automatic="none", rounds=30, adaptation="none", balancing="weights", evaluate_every=0)
EMOJI_GRID = {"learning_rate": (0.001, 0.004, 0.016), "weight_decay": (0.02, 0.2)}

bundles_argument = click.argument("bundles", nargs=-1, required=True, type=click.Path(path_type=Path))
test_option = click.option("--test", is_flag=True, help="Score the best bundle on the test split.")


def compare(
    bundles: Sequence[Path],
    data: Data,
    layout: Layout,
    base: Settings,
    grid: dict[str, tuple[float, ...]],
    view: Callable[[Result], MeanScores | None],
) -> tuple[Bundle, Settings]:
    """Print each bundle's best validation score, and return the best bundle with its settings."""
    scores: dict[tuple[Path, Settings], float] = {}
    for path in bundles:
        encoded = Encoded.of(Bundle.open(path), data)

        def measure(settings: Settings, path: Path = path, encoded: Encoded = encoded) -> float:
            figures = view(encoded.run(settings, layout))
            return scores.setdefault((path, settings), figures.macro_f1 if figures else 0.0)

        chosen = choose(base, measure, **grid)
        described = " ".join(f"{name}={getattr(chosen, name)}" for name in grid)
        print(f"{path.name}: validation macro F1 {scores[path, chosen]:.1f} with {described}", flush=True)
    path, settings = max(scores, key=lambda trial: scores[trial])
    return Bundle.open(path), settings


def tweets() -> tuple[dict[Split, Data], list[Example]]:
    """Each split without the public tweets that repeat any other tweet, and the public ones that are left."""
    splits: dict[Split, Data] = {s: load_dataset("tweeteval-emoji", s) for s in ("validation", "test")}
    data = splits["validation"]
    public = deal(data, SHARDS, EMOJI.seed).public
    assert public
    is_public = np.isin(data.train.rows, public.rows)
    others = [data.texts[row] for row in data.train.rows[~is_public]]
    others += [split.texts[row] for split in splits.values() for row in split.scored.rows]
    pairs = zip(public.rows, public.labels, strict=True)
    kept = without_overlap([Example(data.texts[row], data.labels[label]) for row, label in pairs], others)
    print(f"{len(kept):,} of {len(public):,} public tweets repeat no other tweet", file=sys.stderr)
    texts = {example.text for example in kept}
    stays = ~is_public | np.array([data.texts[row] in texts for row in data.train.rows])
    return {name: replace(split, train=split.train[stays]) for name, split in splits.items()}, kept


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@bundles_argument
@test_option
def humor(bundles: tuple[Path, ...], test: bool) -> None:
    """Every device holds all of Humicroedit's training headlines, as in FedHumor."""
    validation = load_dataset("humicroedit", "validation")
    for users, layout in USERS.items():
        print(f"\n{users}")
        bundle, settings = compare(bundles, validation, layout, HUMOR, HUMOR_GRID, lambda result: result.test)
        if test:
            encoded = Encoded.of(bundle, load_dataset("humicroedit"))
            results = [encoded.run(each, layout) for each in seeded(settings)]
            views = {"no": [r.shared for r in results], "yes": [r.test for r in results]}
            rows = [(name, *spreads(figures, "macro_f1")) for name, figures in views.items()]
            print_table(f"Test, {bundle.path.name}", ("Personal offsets", "Macro F1"), rows)


@main.command()
@click.argument("model")
@click.option("--layers", type=int)
@click.option("--epochs", type=int)
@click.option("--out", required=True, type=click.Path(path_type=Path))
def emoji_bundle(model: str, layers: int | None, epochs: int | None, out: Path) -> None:
    """Export MODEL, warm-started on the 30% of TweetEval's training tweets that are public."""
    result = export_bundle(model, out, layers=layers, epochs=epochs, warm_start=tweets()[1], progress=print)
    print(f"{result.bundle.bytes / 1e6:.1f} MB, agreement {result.agreement:.3f}")


@main.command()
@bundles_argument
@test_option
def emoji(bundles: tuple[Path, ...], test: bool) -> None:
    """The shared head of 100 two-shard devices. The seed picks the public tweets, so there is only one."""
    splits, _ = tweets()
    bundle, settings = compare(bundles, splits["validation"], SHARDS, EMOJI, EMOJI_GRID, lambda r: r.pooled)
    if test:
        figures = Encoded.of(bundle, splits["test"]).run(settings, SHARDS).pooled
        assert figures
        print(f"{bundle.path.name}: test macro F1 {figures.macro_f1:.2f}, accuracy {figures.accuracy:.2f}")


if __name__ == "__main__":
    main()
