"""The personal part: people whose topics differ, how far corrections carry, and what feedback costs.

Usage: python -m benchmarks.accuracy.personal topics|corrections|scaling TEXT_SMALL [--split validation]

The people are made up, over Banking77's texts. Each sees 20 of its intents, and calls an intent urgent by a
common rule, which is flipped for that person with probability 0.3.
"""

import argparse
import tempfile
import time
import tracemalloc
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import mean, median

import numpy as np
import torch

from benchmarks.device.latency import bare_runtime, race
from benchmarks.harness.reproduction import Encoded, print_table, spread
from edgewit.device_app import Device
from edgewit.device_app.bench.running import make_scratch_home
from edgewit.device_app.model import Model
from edgewit.device_app.store import Store
from edgewit.models.bundle import Bundle
from edgewit.models.encoder import Encoder
from edgewit.models.head import Head
from edgewit.protocol.seeds import generator
from edgewit.protocol.settings import make_settings
from edgewit.simulation import Layout, load_dataset
from edgewit.simulation.data import Pool

PEOPLE, INTENTS_SEEN, FLIPPED, FLEETS = 6, 20, 0.3, 5
TOPICS_CORRECTED = 12
FEEDBACKS = 70


def topics_people(banking: Encoded, labels_each: int, seed: int) -> Encoded:
    data, random = banking.data, generator("topics", seed, banking.data.split)
    common, parts = random.random(len(data.labels)) < 0.5, ([], [])
    for person in range(PEOPLE):
        seen = random.choice(len(common), INTENTS_SEEN, replace=False)
        urgent = (common ^ (random.random(len(common)) < FLIPPED)).astype(np.int32)
        for part, pool, most in zip(parts, (data.train, data.scored), (labels_each, None), strict=True):
            own = pool[random.permutation(np.flatnonzero(np.isin(pool.labels, seen)))[:most]]
            part.append((own.rows, urgent[own.labels], np.full(len(own), person)))
    train, scored = (Pool(*map(np.concatenate, zip(*part, strict=True))) for part in parts)
    users = [f"person-{number}" for number in range(PEOPLE)]
    return replace(
        banking, data=replace(data, labels=("later", "urgent"), train=train, scored=scored, users=users)
    )


def topics(banking: Encoded) -> None:
    def row(labels_each: int) -> list[object]:
        figures = []
        for seed in range(FLEETS):
            people, settings = (
                topics_people(banking, labels_each, seed),
                make_settings({"seed": seed, "text_privacy": "off"}),
            )
            fleet, alone = people.run(settings, Layout()), people.run(settings, Layout(), mode="alone")
            figures.append([each.macro_f1 for each in (fleet.shared, alone.test, fleet.test)])
        return [labels_each, *map(spread, zip(*figures, strict=True))]

    columns = ("Labels each", "Shared head", "Alone", "In the fleet")
    print_table(f"Mean macro F1 a person, over {FLEETS} fleets", columns, map(row, (20, 100, 400)))


def corrections(banking: Encoded) -> None:
    """A person files one intent under another label, and says so for a few of its texts."""
    data, steps = banking.data, []
    banking.run(
        make_settings({"text_privacy": "off"}), Layout(partition="iid", devices=10), on_round=steps.append
    )
    head = steps[-1].best or steps[-1].state.head

    def trial(others: int, seed: int) -> Iterator[tuple[float, float, float]]:
        random = generator("corrections", seed, data.split)
        intent, wanted = random.choice(len(data.labels), 2, replace=False)
        on_topic, own = data.scored.labels == intent, data.train[random.permutation(len(data.train))]
        texts = [data.texts[row] for row in own.rows[others:][own.labels[others:] == intent][:5]]
        with tempfile.TemporaryDirectory() as scratch:
            home = filled_home(Path(scratch, "home"), banking, data.labels, own[:others], head)
            with Device.open(home) as device:
                scored = banking.features[data.scored.rows]
                before = device._model.current().probabilities(scored).argmax(axis=1)
                for count, text in enumerate(texts, 1):
                    device.feedback(text, data.labels[wanted])
                    after = device._model.current().probabilities(scored).argmax(axis=1)
                    held = mean(device.predict(each).label == data.labels[wanted] for each in texts[:count])
                    yield held, (after[on_topic] == wanted).mean(), (after != before)[~on_topic].mean()

    def rows(others: int) -> Iterator[list[object]]:
        shares = np.mean([list(trial(others, seed)) for seed in range(TOPICS_CORRECTED)], axis=0)
        for count in (1, 3, 5):
            yield [others, count, *(f"{100 * share:.1f}%" for share in shares[count - 1])]

    columns = (
        "Other examples",
        "Corrections",
        "They hold",
        "New texts of the topic follow",
        "Other texts change",
    )
    print_table(f"Means over {TOPICS_CORRECTED} topics", columns, (r for n in (0, 200) for r in rows(n)))


def filled_home(home: Path, banking: Encoded, labels: tuple[str, ...], own: Pool, head: Head | None) -> Path:
    """A device that has encoded these examples. Their texts are numbered, so that rows may repeat."""
    random_head = make_scratch_home(home, banking.bundle, labels)
    with Store(home) as store:
        store.examples.add([(f"example {number}", labels[label]) for number, label in enumerate(own.labels)])
        text_ids = sorted(
            text_id for text_id, _ in store.features.unencoded(random_head.feature_id, len(own))
        )
        vectors = (banking.features[row] for row in own.rows)
        store.features.save(random_head.feature_id, zip(text_ids, vectors, strict=True))
        Model(store).install(store.bundle(), head or random_head)
    return home


def scaling(banking: Encoded) -> None:
    data, encoder = banking.data, Encoder(banking.bundle)
    texts = [data.texts[row] for row in generator("scaling", 0).permutation(data.scored.rows)[:400]]

    def row(count: int, size: int) -> list[object]:
        labels, random = tuple(f"label {n}" for n in range(count)), generator("scaling", count, size)
        drawn = data.train[random.integers(len(data.train), size=size)]
        own = replace(drawn, labels=drawn.rows * count // len(data.texts))
        with (
            tempfile.TemporaryDirectory() as scratch,
            Device.open(filled_home(Path(scratch, "home"), banking, labels, own, None)) as device,
        ):
            device.predict(texts[0])
            extra_ms = []
            for text in texts[:FEEDBACKS]:
                label = labels[random.integers(count)]
                feedback_ms, encode_ms = race(
                    [text], lambda text, label=label: device.feedback(text, label), encoder.encode_one
                )
                extra_ms.append(feedback_ms - encode_ms)
            ours_ms, bare_ms = race(
                texts[FEEDBACKS:],
                device.predict,
                bare_runtime(banking.bundle, texts),
                turn=10,
                clock=time.thread_time,
            )
            started = time.perf_counter()
            device._model.refit()
            fit_s = time.perf_counter() - started
            tracemalloc.start()
            device._model.refit()
            peak_mb = tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()
        figures = (
            f"{median(extra_ms):.1f} {mean(extra_ms):.1f} {fit_s:.2f} {peak_mb:.0f} {ours_ms / bare_ms:.2f}x"
        )
        return [f"{count:,}", f"{size:,}", *figures.split()]

    sizes = (
        (2, 256),
        (2, 10_000),
        (2, 100_000),
        (200, 0),
        (200, 1000),
        (200, 10_000),
        (1000, 1000),
        (1000, 100_000),
    )
    columns = (
        "Labels",
        "Examples",
        "Feedback, median ms",
        "Mean ms",
        "A whole fit, s",
        "Its MB",
        "Prediction",
    )
    print_table(
        "Feedback is beyond encoding, and a prediction's CPU time is against the bare calls'",
        columns,
        (row(*size) for size in sizes),
    )


if __name__ == "__main__":
    measures = {"topics": topics, "corrections": corrections, "scaling": scaling}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=list(measures))
    parser.add_argument("bundle", type=Bundle.open)
    parser.add_argument("--split", choices=("test", "validation"), default="test")
    options = parser.parse_args()
    torch.set_num_threads(1)
    measures[options.what](Encoded.of(options.bundle, load_dataset("banking77", options.split)))
