"""Whether a device's intervals and promises hold on new texts, what suggestions save, and how long it takes.

Usage: python -m benchmarks.accuracy.trust holds|suggestions|time TEXT_SMALL [--split validation]

Texts are encoded beforehand, so times leave that out.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np

from benchmarks.accuracy.classifier import already_encoded, split_option
from benchmarks.accuracy.defaults import bundle_argument, cells
from benchmarks.harness.reproduction import Encoded, print_table
from benchmarks.harness.text_sets import SETS, load_set
from edgewit import Device
from edgewit.coordinator.folder import create_run, starting_head
from edgewit.coordinator.server import serving
from edgewit.models.bundle import Bundle
from edgewit.models.evaluation.precision import confidence_of
from edgewit.models.metrics import score
from edgewit.protocol.settings import Settings
from edgewit.texts.text import tidy_text

SIZES, PRECISIONS, SCORED, POOL, AT_ONCE = (100, 300, 1000), (0.9, 0.95), 1000, 1000, 5

Pairs = list[tuple[str, str]]


@contextmanager
def opened(bundle: Bundle, name: str, split: Any) -> Iterator[tuple[tuple[str, ...], Pairs, Pairs]]:
    """A set's labels, and its shuffled examples to learn from and to score on."""
    encoded, random = Encoded.of(bundle, load_set(name, split)), np.random.default_rng(0)
    data = encoded.data
    train, scored = (
        [(data.texts[part.rows[at]], data.labels[part.labels[at]]) for at in random.permutation(len(part))]
        for part in (data.train, data.scored)
    )
    known = {text for text, _ in train}
    with already_encoded(data.texts, encoded.features):
        yield data.labels, train, [pair for pair in scored if pair[0] not in known][:SCORED]


@contextmanager
def alone(bundle: Bundle, labels: tuple[str, ...], examples: Pairs) -> Iterator[Device]:
    with (
        TemporaryDirectory() as folder,
        Device.create(bundle.path, labels, home=Path(folder) / "a") as device,
    ):
        device.add(examples)
        yield device


@contextmanager
def in_a_fleet(bundle: Bundle, labels: tuple[str, ...], examples: Pairs) -> Iterator[Device]:
    """The only device of a live run with no settings, which is where a head flatters most."""
    with TemporaryDirectory() as name:
        folder, settings = Path(name), Settings(min_devices=1)
        keys = create_run(folder / "run", bundle, starting_head(bundle, labels, settings), settings)
        with (
            serving(folder / "run", port=0) as url,
            Device.join(url, keys.token, home=folder / "a") as device,
        ):
            device.add(examples)
            device._model.encode_pending(len(examples))
            device.run(until_done=True)
            yield device


def macro_f1(device: Device, scored: Pairs) -> float:
    scores = np.array([list(device.predict(text).scores.values()) for text, _ in scored])
    return score(scores, np.array([device.labels.index(label) for _, label in scored])).macro_f1


def promised(device: Device, scored: Pairs, precision: float) -> tuple[bool, float, float]:
    """Whether it holds to within 2 points, the share that it covers, and the most that a threshold could."""
    predictions = [device.predict(text, precision) for text, _ in scored]
    is_right = np.array([each.label == label for each, (_, label) in zip(predictions, scored, strict=True)])
    is_sure = np.array([not each.unsure for each in predictions])
    order = np.argsort(-confidence_of(np.array([list(each.scores.values()) for each in predictions])))
    reached = np.cumsum(is_right[order]) / np.arange(1, len(order) + 1)
    best = np.flatnonzero(reached >= precision).max(initial=-1) + 1
    return is_right[is_sure].sum() >= (precision - 0.02) * is_sure.sum(), is_sure.mean(), best / len(order)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@bundle_argument("bundle")
@split_option
@click.option("--draws", default=2, help="For each set, size and kind of device.")
@click.option("--seed", default=0, help="The number of the first draw.")
def holds(bundle: Bundle, split: Any, draws: int, seed: int) -> None:
    found: dict[str, list[list[float]]] = {}
    for name in SETS:
        with opened(bundle, name, split) as (labels, train, scored):
            for size, kind, draw in np.ndindex(len(SIZES), 2, draws):
                some = np.random.default_rng([size, kind, seed + draw]).permutation(len(train))[: SIZES[size]]
                with (alone, in_a_fleet)[kind](bundle, labels, [train[at] for at in some]) as device:
                    told, true = device.evaluate(), macro_f1(device, scored)
                    row = [told.interval[0] <= true <= told.interval[1], told.macro_f1 - true]
                    row += [figure for each in PRECISIONS for figure in promised(device, scored, each)]
                click.echo(f"{name}, {SIZES[size]}, {kind}: {np.round(row, 2).tolist()}", err=True)
                for title in (name, ("Alone", "In a fleet")[kind], "All"):
                    found.setdefault(title, []).append(row)
    rows = []
    for title in (*SETS, "Alone", "In a fleet", "All"):
        within, error, *promises = np.mean(found[title], axis=0)
        shares = [(kept, covered / max(best, 1e-9)) for kept, covered, best in np.reshape(promises, (-1, 3))]
        rows.append([title, len(found[title]), *cells(100 * within, error, *100 * np.ravel(shares))])
    kept = [f"{each:.0%}: {what}" for each in PRECISIONS for what in ("% kept", "% of the best cover")]
    print_table(f"On the {split} split", ("", "Draws", "% within the interval", "Mean error", *kept), rows)


@main.command()
@bundle_argument("bundle")
@split_option
@click.option("--draws", default=3)
def suggestions(bundle: Bundle, split: Any, draws: int) -> None:
    rows = {}
    for name in SETS:
        with opened(bundle, name, split) as (labels, train, scored):
            found = []
            for draw in range(draws):
                pool = dict(train[at] for at in np.random.default_rng(draw).permutation(len(train))[:POOL])
                for size in (50, 100):
                    with alone(bundle, labels, list(pool.items())[:size]) as device:
                        found.append(macro_f1(device, scored))
                with alone(bundle, labels, []) as device:
                    asked = dict(zip(map(tidy_text, pool), pool.values(), strict=True))
                    for _ in range(50 // AT_ONCE):
                        device.add((text, asked[text]) for text in device.suggest(asked, AT_ONCE))
                    found.append(macro_f1(device, scored))
            rows[name] = np.reshape(found, (draws, 3)).mean(axis=0)
    rows["Mean"] = np.mean(list(rows.values()), axis=0)
    columns = ("Set", "50 at random", "100 at random", "50 suggested")
    print_table(
        f"Macro F1 on the {split} split", columns, ([name, *cells(*row)] for name, row in rows.items())
    )


@main.command("time")
@bundle_argument("bundle")
def evaluation_time(bundle: Bundle) -> None:
    rows = []
    with opened(bundle, "oneliners", "validation") as (labels, train, _):
        for size, kind in np.ndindex(2, 2):
            with (alone, in_a_fleet)[kind](bundle, labels, train[: (300, 10_000)[size]]) as device:
                started = time.process_time()
                count = device.evaluate().examples
                rows.append(
                    [("Alone", "In a fleet")[kind], f"{count:,}", *cells(time.process_time() - started)]
                )
    print_table("One evaluation", ("Device", "Examples", "CPU s"), rows)


if __name__ == "__main__":
    main()
