"""The personal part: people whose topics differ, how far corrections carry, and what feedback costs.

Usage: python -m benchmarks.accuracy.personal topics|corrections|ablation|scaling TEXT_SMALL [--split S]

The people are made up, over Banking77's texts. Each sees 20 of its intents, and calls an intent urgent by a
common rule, which is flipped for that person with probability 0.3.
"""

import argparse
import tempfile
import time
import tracemalloc
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from statistics import mean, median
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.device.latency import bare_runtime, race
from benchmarks.harness.reproduction import Encoded, print_table, spread
from benchmarks.harness.text_sets import load_set
from edgewit.device_app import Device
from edgewit.device_app.bench.running import make_scratch_home
from edgewit.device_app.label_means import save_fleet_means
from edgewit.device_app.model import Model
from edgewit.device_app.store import Store
from edgewit.models.bundle import Bundle
from edgewit.models.encoder import Encoder
from edgewit.models.head import Head
from edgewit.models.metrics import cross_entropy, score
from edgewit.models.personal import fitting
from edgewit.models.personal.anchors import Source
from edgewit.models.personal.correction import Correction, fit_correction
from edgewit.models.survey import LabelMeans
from edgewit.protocol.seeds import generator
from edgewit.protocol.settings import make_settings
from edgewit.simulation import Layout, load_dataset
from edgewit.simulation.data import Pool
from edgewit.simulation.partitions import GROUPS, deal

PEOPLE, INTENTS_SEEN, FLIPPED, FLEETS = 6, 20, 0.3, 5
TOPICS_CORRECTED, COUNTS = 12, (1, 3, 5, 10)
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


def with_ten_intents(banking: Encoded) -> Encoded:
    data, kept = (
        banking.data,
        np.sort(generator("ten intents", 0).choice(len(banking.data.labels), 10, replace=False)),
    )
    pools = (pool[np.isin(pool.labels, kept)] for pool in (data.train, data.scored))
    train, scored = (replace(pool, labels=np.searchsorted(kept, pool.labels)) for pool in pools)
    return replace(
        banking,
        data=replace(data, labels=tuple(data.labels[each] for each in kept), train=train, scored=scored),
    )


def last_round(encoded: Encoded, layout: Layout, seed: int = 0) -> tuple[Head, LabelMeans]:
    """The served head and the label means of a run with no settings."""
    steps = deque(maxlen=1)
    encoded.run(make_settings({"seed": seed}), layout, on_round=steps.append)
    return steps[0].best or steps[0].state.head, steps[0].label_means


def corrections(banking: Encoded) -> None:
    """A person files one intent under another label, and says so for a few of its texts."""

    def trial(
        run: Encoded, head: Head, means: LabelMeans, others: int, seed: int
    ) -> Iterator[tuple[float, float]]:
        data, random = run.data, generator("corrections", seed, run.data.split)
        intent, wanted = random.choice(len(data.labels), 2, replace=False)
        on_topic, own = data.scored.labels == intent, data.train[random.permutation(len(data.train))]
        texts = run.source.texts(own.rows[others:][own.labels[others:] == intent][: COUNTS[-1]])
        scored = run.features[data.scored.rows], run.source.texts(data.scored.rows)
        with tempfile.TemporaryDirectory() as scratch:
            home = filled_home(Path(scratch, "home"), run, data.labels, own[:others], head, means)
            with Device.open(home) as device:
                before = device._model.current().probabilities(*scored).argmax(axis=1)
                for count, text in enumerate(texts, 1):
                    device.feedback(text, data.labels[wanted])
                    if count in COUNTS:
                        after = device._model.current().probabilities(*scored).argmax(axis=1)
                        yield (after[on_topic] == wanted).mean(), (after != before)[~on_topic].mean()

    def rows(run: Encoded) -> Iterator[list[object]]:
        served = last_round(run, Layout(partition="iid", devices=5))
        for others in (0, 200):
            shares = np.mean(
                [list(trial(run, *served, others, seed)) for seed in range(TOPICS_CORRECTED)], axis=0
            )
            yield [
                len(run.data.labels),
                others,
                *(f"{100 * carried:.0f}%, {100 * changed:.1f}%" for carried, changed in shares),
            ]

    print_table(
        f"New texts of the topic that follow, and other texts that change, over {TOPICS_CORRECTED} topics",
        ("Labels", "Other examples", *(f"After {count}" for count in COUNTS)),
        (row for run in (banking, with_ten_intents(banking)) for row in rows(run)),
    )


def ablation(banking: Encoded) -> None:
    """Each stage is taken out in turn, for the person that it is meant for."""
    split, bundle = banking.data.split, banking.bundle
    fleets = {
        "Topics, 100 labels each": (topics_people(banking, 100, 0), Layout()),
        "Issues by repository": (Encoded.of(bundle, load_set("issues", split, by_user=True)), Layout()),
        "Humicroedit, group 1": (
            Encoded.of(bundle, load_dataset("humicroedit", split)),
            Layout(alphas=GROUPS["group1"], examples=1000),
        ),
    }
    served = {name: last_round(*fleet) for name, fleet in fleets.items()}

    def figures(name: str, has_words: bool) -> str:
        (encoded, layout), (head, means), found = fleets[name], served[name], []
        source = encoded.source if has_words else Source(encoded.source.features)
        for own, scored in deal(encoded.data, layout).trials:
            features, personal = source.features(scored.rows), fitting.fit_personal(head, own, source, means)
            logits = personal.logits(head.outputs(features), features, encoded.source.texts(scored.rows))
            found.append((score(logits, scored.labels).macro_f1, cross_entropy(logits, scored.labels)))
        return "{:.1f}, {:.2f}".format(*np.mean(found, axis=0))

    left_out = {
        "Nothing": {},
        "Words": {},
        "The choice of topic": {"_by_topic": lambda *_: []},
        "The discount": {"_discount": lambda *_: 0.0},
        "The correction": {"_discount": lambda *_: 0.0, "fit_correction": no_correction},
        "The readiness": {"fit_readiness": lambda *given: 0 * given[-1]},
        "The calibration": {
            "fit_sharpness": lambda *_: 1.0,
            "fit_readiness": lambda *given: 0 * given[-1],
            "fit_all_offsets": lambda logits, *_: 0 * logits[0],
        },
    }

    def row(stage: str) -> list[object]:
        with patch.dict(vars(fitting), left_out[stage]):
            return [stage, *(figures(name, stage != "Words") for name in fleets)]

    print_table("A person's macro F1 and log loss", ("Left out", *fleets), map(row, left_out))


def no_correction(*given: Any) -> tuple[Correction, np.ndarray]:
    found, changes = fit_correction(*given)
    return found._replace(coefficients=0 * found.coefficients, constant=0 * found.constant), 0 * changes


def filled_home(
    home: Path,
    banking: Encoded,
    labels: tuple[str, ...],
    own: Pool,
    head: Head | None,
    means: LabelMeans | None = None,
) -> Path:
    """A device that has encoded these examples. Their texts are numbered, so that rows may repeat."""
    random_head, texts = make_scratch_home(home, banking.bundle, labels), banking.source.texts(own.rows)
    with Store(home) as store:
        store.examples.add(
            [(f"{texts[place]} {place}", labels[label]) for place, label in enumerate(own.labels)]
        )
        text_ids = sorted(
            text_id for text_id, _ in store.features.unencoded(random_head.feature_id, len(own))
        )
        vectors = (banking.features[row] for row in own.rows)
        store.features.save(random_head.feature_id, zip(text_ids, vectors, strict=True))
        save_fleet_means(store, means, random_head)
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
    measures = {"topics": topics, "corrections": corrections, "ablation": ablation, "scaling": scaling}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=list(measures))
    parser.add_argument("bundle", type=Bundle.open)
    parser.add_argument("--split", choices=("test", "validation"), default="test")
    options = parser.parse_args()
    torch.set_num_threads(1)
    measures[options.what](Encoded.of(options.bundle, load_dataset("banking77", options.split)))
