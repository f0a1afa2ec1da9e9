"""How well bundles read Hindi, English and emojis: a logistic regression on each one's features.

Usage: python -m benchmarks.accuracy.multilingual BUNDLE...
"""

import csv
import random
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import click
import psutil
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score

from edgewit.cli.output import table
from edgewit.models.bundle import Bundle
from edgewit.models.encoder import Encoder
from edgewit.simulation import Example
from edgewit.simulation.features import encode_texts
from edgewit.texts.datasets.downloads import path_of
from edgewit.texts.datasets.public import load_splits
from edgewit.texts.datasets.sample import load_sample

TRAINED, SCORED = 2000, 1000
MOODS = {"glad": "😀😍🎉👍😊🥳", "upset": "😡😢👎💔😞🤬"}

Task = tuple[list[Example], list[Example]]


def hindi_abuse() -> Task:
    """MACD's own label, on its own training and validation parts."""

    def part(name: str) -> list[Example]:
        with path_of("emoji-hindi", f"hindi_{name}.csv").open(encoding="utf-8", newline="") as file:
            return [Example(row["text"], row["label"]) for row in csv.DictReader(file)]

    return part("train"), part("val")


def public(name: str) -> Task:
    """Each pair of text and label once, as a device holds them."""
    splits = load_splits(name)
    return list(dict.fromkeys(splits.train)), list(dict.fromkeys(splits.validation))


def moods() -> Task:
    """The sample's texts, each with a random emoji at its end that alone decides the label."""
    rng = random.Random(0)
    labelled = [(item.text, rng.choice(list(MOODS))) for item in load_sample()]
    examples = [Example(f"{text} {rng.choice(MOODS[mood])}", mood) for text, mood in labelled]
    rng.shuffle(examples)
    return examples[:400], examples[400:]


def macro_f1(bundle: Bundle, task: Task) -> float:
    train, scored = (
        random.Random(0).sample(part, min(len(part), most))
        for part, most in zip(task, (TRAINED, SCORED), strict=True)
    )
    features = encode_texts(bundle, [example.text for example in train + scored])
    model = LogisticRegression(C=0.03, max_iter=1000)
    model.fit(features[: len(train)], [example.label for example in train])
    predicted = model.predict(features[len(train) :])
    return 100 * float(f1_score([example.label for example in scored], predicted, average="macro"))


def costs(bundle: Bundle) -> tuple[str, str]:
    """The memory that the encoder adds to a new process, and its CPU time for one of the sample's texts."""
    texts, before = [item.text for item in load_sample()], psutil.Process().memory_info().rss
    encoder = Encoder(bundle)
    started = time.process_time()
    encoder.encode(texts)
    each_ms = 1000 * (time.process_time() - started) / len(texts)
    return f"{(psutil.Process().memory_info().rss - before) / 1e6:.0f} MB", f"{each_ms:.1f} ms"


@click.command()
@click.argument("bundles", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
def main(bundles: tuple[Path, ...]) -> None:
    tasks = {
        "Hindi abuse": hindi_abuse(),
        "emoji-hindi": public("emoji-hindi"),
        "banking77": public("banking77"),
        "Emoji moods": moods(),
    }
    rows = []
    for bundle in map(Bundle.open, bundles):
        with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
            spent = fresh.submit(costs, bundle).result()
        rows.append((bundle.path, *(f"{macro_f1(bundle, task):.1f}" for task in tasks.values()), *spent))
    print(table(("Macro F1", *tasks, "Memory", "CPU a text"), rows))


if __name__ == "__main__":
    main()
