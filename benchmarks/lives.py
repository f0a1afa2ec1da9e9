"""Random lives of a fleet with no settings: how far the served head ever falls, and where it ends.

Usage: python -m benchmarks.lives TEXT_TINY TEXT_SMALL [--lives N] [--founder N] [--split validation]

Each life has 8, 20 or all 77 of Banking77's labels. Devices join, add examples and stay away. The
operator adds labels, changes settings, rolls back, and up to twice rolls out or restores a backup.
"""

import argparse
from collections.abc import Sequence
from functools import cache, partial
from pathlib import Path
from statistics import median

import numpy as np
import torch

from benchmarks.harness.lives import Encoding, Outcome, RandomLife, World
from benchmarks.harness.reproduction import print_table
from edgewit.coordinator.folder import starting_head
from edgewit.export.carrying import with_meanings
from edgewit.models.bundle import Bundle
from edgewit.models.shard import Shard
from edgewit.protocol.seeds import generator
from edgewit.protocol.settings import make_settings, parse_assignments
from edgewit.simulation import load_dataset
from edgewit.simulation.data import Data
from edgewit.simulation.features import encode_texts
from edgewit.texts.datasets.sample import load_sample

LABELS = (8, 20, 77)


def encoding_of(bundle: Bundle, data: Data, given: dict[str, str]) -> Encoding:
    texts = [item.text for item in load_sample()]

    def public(labels: Sequence[str]) -> np.ndarray:
        return encode_texts(bundle, texts + with_meanings(texts, labels))

    first_head = cache(partial(starting_head, bundle, settings=make_settings(given)))
    return Encoding(encode_texts(bundle, data.texts), public, lambda labels: first_head(tuple(labels)))


def world_of(data: Data, encodings: list[Encoding], count: int, seed: int) -> World:
    """With so many of the labels, drawn at random."""
    kept = generator("labels", seed).permutation(len(data.labels))[:count]
    places = np.full(len(data.labels), -1)
    places[kept] = np.arange(count)
    train, scored = (
        Shard("", each.rows, places[each.labels], data.sides[each.rows])[places[each.labels] >= 0]
        for each in (data.train, data.scored)
    )
    return World(encodings, [data.labels[label] for label in kept], train, scored, data.sides)


def play(data: Data, encodings: list[Encoding], seed: int, founder: int, given: dict[str, str]) -> Outcome:
    return RandomLife(
        world_of(data, encodings, LABELS[seed % len(LABELS)], seed % 12), seed, founder, **given
    ).play()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundles", type=Path, nargs=2)
    parser.add_argument("--lives", type=int, default=200)
    parser.add_argument("--founder", type=int, default=20, help="The first device's least examples a label.")
    parser.add_argument("--first-seed", type=int, default=1000)
    parser.add_argument("--split", choices=("test", "validation"), default="test")
    parser.add_argument("--set", action="append", default=[])
    options = parser.parse_args()
    torch.set_num_threads(1)
    data, given = load_dataset("banking77", options.split), parse_assignments(options.set)
    encodings = [encoding_of(Bundle.open(path), data, given) for path in options.bundles]
    outcomes = [
        play(data, encodings, options.first_seed + each, options.founder, given)
        for each in range(options.lives)
    ]
    rows = []
    for title, name, most in (("Greatest fall", "fall", 2), ("Gap at the end", "gap", 3)):
        values = [getattr(each, name) for each in outcomes]
        rows.append(
            [
                title,
                f"{median(values):.1f}",
                f"{max(values):.1f}",
                f"{sum(each <= most for each in values)} within {most}",
            ]
        )
    print_table(f"{len(outcomes)} lives, in points of accuracy", ("", "Median", "Worst", "Lives"), rows)
    print(f"\n{sum(each.is_good for each in outcomes)} lives were within both.")
    for place, count in enumerate(LABELS):
        own = [each.is_good for each in outcomes if each.seed % len(LABELS) == place]
        print(f"With {count} labels, {sum(own)} of {len(own)} were.")
    for name in ("fall", "gap"):
        worst = max(outcomes, key=lambda each: getattr(each, name))
        print(f"\nThe worst {name}, with seed {worst.seed}: {'; '.join(worst.story)}.")


if __name__ == "__main__":
    main()
