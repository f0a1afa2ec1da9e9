"""The one-liner paper: how fast duplicates go, and how well one-liners are told from each kind of sentence.

python benchmarks/papers/oneliners.py BUNDLE --headlines FILE --proverbs FILE --sentences FILE
"""

import random
import statistics
import time
from itertools import product
from pathlib import Path

import click
import torch

from edgewit.models.bundle import Bundle
from edgewit.protocol.settings import Settings
from edgewit.simulation import Example, Layout, simulate
from edgewit.simulation.data import Split, from_splits
from edgewit.texts.corpus.building import drop_near_duplicates, pick_negatives
from edgewit.texts.datasets.humor import HUMOR_LABELS
from edgewit.texts.datasets.public import load_oneliners
from edgewit.texts.datasets.splits import Splits, place_of
from edgewit.texts.reading.examples import read_texts
from edgewit.texts.typography import plain_words

SEEDS = (0, 1, 2)
SIMILARITY = 0.9
GRID = [{"learning_rate": rate, "weight_decay": decay} for rate, decay in product((0.004, 0.03), (0.02, 0.2))]
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


def time_dedupe(jokes: list[str]) -> str:
    """The paper began with 24,000 lines. Copies with one character missing make up that number."""
    rng = random.Random(0)
    places = [(joke, rng.randrange(len(joke))) for joke in rng.sample(jokes, 24_000 - len(jokes))]
    lines = jokes + [joke[:place] + joke[place + 1 :] for joke, place in places]
    rng.shuffle(lines)
    started = time.process_time()
    kept = drop_near_duplicates(lines, SIMILARITY)
    return f"{len(lines):,} lines to {len(kept):,} in {time.process_time() - started:.1f} CPU-seconds"


def accuracy(bundle: Bundle, pairs: list[tuple[str, str]], seed: int, split: Split, choice: dict) -> float:
    """Each text is in one pair. Pairs are split 60/20/20, so that every side is balanced."""
    splits = Splits(HUMOR_LABELS, [], [], [])
    for joke, negative in pairs:
        place = place_of(f"{seed} {joke}")
        side = splits.test if place < 0.2 else splits.validation if place < 0.4 else splits.train
        side += [Example(joke, "funny"), Example(negative, "not_funny")]
    settings = Settings(
        automatic="none", seed=seed, adaptation="none", evaluate_every=0, keep_best=False, **choice
    )
    data = from_splits("oneliners", splits, split)
    result = simulate(data, bundle, settings, Layout(partition="iid", devices=10), cuda=False)
    assert result.pooled
    return result.pooled.accuracy


def tested(bundle: Bundle, pairs: list[tuple[str, str]], seed: int) -> float:
    choice = max(GRID, key=lambda choice: accuracy(bundle, pairs, seed, "validation", choice))
    return accuracy(bundle, pairs, seed, "test", choice)


@click.command(help=__doc__)
@click.argument("bundle", type=Bundle.open)
@click.option("--headlines", required=True, type=FILE)
@click.option("--proverbs", required=True, type=FILE)
@click.option("--sentences", required=True, type=FILE)
@click.option("--pairs", "count", default=2000, show_default=True, help="The most one-liners a row.")
def main(bundle: Bundle, headlines: Path, proverbs: Path, sentences: Path, count: int) -> None:
    torch.set_num_threads(1)
    published = load_oneliners("funny")
    print(time_dedupe(published), flush=True)
    distinct = drop_near_duplicates(published, SIMILARITY)
    print(f"The {len(published):,} published one-liners alone go to {len(distinct):,}\n", flush=True)
    jokes = [plain_words(joke) for joke in random.Random(0).sample(distinct, count)]

    def matched(candidates: list[str]) -> list[tuple[str, str]]:
        pool = drop_near_duplicates([plain_words(text) for text in candidates], SIMILARITY)
        return list(zip(jokes, pick_negatives(jokes, pool), strict=False))

    files = {"Proverbs": proverbs, "Headlines": headlines, "Ordinary sentences": sentences}
    rows = {name: matched(read_texts(file)) for name, file in files.items()}
    third = min(count // 3, *map(len, rows.values()))
    rows["A third of each"] = [
        pair for part, pairs in enumerate(rows.values()) for pair in pairs[part * third : (part + 1) * third]
    ]
    rows["The published mix"] = matched(load_oneliners("not_funny"))
    print("| Negatives | Pairs | Words: one-liner, negative | Accuracy |\n| --- | --- | --- | --- |")
    for name, pairs in rows.items():
        scores = [tested(bundle, pairs, seed) for seed in SEEDS]
        words = [statistics.mean(len(text.split()) for text in side) for side in zip(*pairs, strict=True)]
        print(
            f"| {name} | {len(pairs):,} | {words[0]:.1f}, {words[1]:.1f} "
            f"| {statistics.mean(scores):.1f} ± {statistics.stdev(scores):.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
