"""Any number of labels a text: scores on NLU++, how far a new tag reaches, and the time of one feedback.

Usage: python -m benchmarks.accuracy.tags scores|new|time TEXT_SMALL [--split validation]

Texts are encoded beforehand, so times leave that out.
"""

import statistics
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import numpy as np
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.accuracy.classifier import already_encoded, split_option
from benchmarks.accuracy.defaults import bundle_argument, cells
from benchmarks.harness.reproduction import Encoded, print_table
from edgewit import Classifier, Device
from edgewit.coordinator.folder import create_run
from edgewit.coordinator.server import serving
from edgewit.coordinator.store import Store
from edgewit.models.bundle import Bundle
from edgewit.protocol.settings import Settings
from edgewit.simulation import Example, Layout, from_examples, load_dataset, simulate
from edgewit.simulation.data import Data, Pool

SEEDS, DEVICES = 3, 5
KNOWN_TOPICS, NEW_TAGS, EXAMPLES_OF_A_NEW_TAG, EARLIER_TEXTS = 20, 10, 3, 200
TIMED_TAGS, TIMED_TEXTS, TIMED_FEEDBACKS = 200, 2000, 60

Tagged = dict[str, list[str]]


def tagged(data: Data, pool: Pool) -> Tagged:
    found: Tagged = {}
    for row, label in zip(pool.rows.tolist(), pool.labels.tolist(), strict=True):
        found.setdefault(data.texts[row], []).extend([data.labels[label]] * (label >= 0))
    return found


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@bundle_argument("bundle")
@split_option
def scores(bundle: Bundle, split: Any) -> None:
    """On NLU++, by `Classifier` and by a fleet with no settings."""
    encoded = Encoded.of(bundle, load_dataset("nlupp", split))
    data = encoded.data
    known, truth = tagged(data, data.train), tagged(data, data.scored)
    binary = MultiLabelBinarizer(classes=data.labels).fit([])

    def row(title: str, said: Sequence[Sequence[str]]) -> list[object]:
        f1 = f1_score(binary.transform(truth.values()), binary.transform(said), average="micro")
        return [
            title,
            *cells(100 * f1),
            sum(not a and not b for a, b in zip(said, truth.values(), strict=True)),
        ]

    with already_encoded(data.texts, encoded.features):
        rows = [
            row(
                f"`Classifier`, {size:,} texts",
                Classifier(bundle.path)
                .fit(list(known)[:size], list(known.values())[:size])
                .predict(list(truth)),
            )
            for size in (len(known), 200)
        ]
        rows.append(
            row(
                "`Classifier`, names alone",
                Classifier(bundle.path, data.labels, multi_label=True).predict(list(truth)),
            )
        )
    scored = encoded.features[[data.texts.index(text) for text in truth]]
    for settings in [*({"seed": seed} for seed in range(SEEDS)), {"text_privacy": "off"}]:
        with TemporaryDirectory() as folder:
            out = Path(folder) / "run"
            result = simulate(
                data,
                bundle,
                {"multi_label": True, **settings},
                Layout(devices=DEVICES),
                features=encoded.features,
                out=out,
            )
            with Store(out) as store:
                given = store.head(store.run().served).logits(scored) > 0
        assert result.test
        rows.append(
            [
                *row(f"The shared head, {settings}", binary.inverse_transform(given)),
                *cells(result.test.micro_f1 or 0),
            ]
        )
    untagged = sum(not tags for tags in truth.values())
    columns = ("", "Micro F1", f"Left with none, of the {untagged} texts that have none", "Personal micro F1")
    print_table(f"On the {split} split", columns, [[*each, ""][:4] for each in rows])


@contextmanager
def devices_of(bundle: Bundle, examples: Tagged) -> Iterator[tuple[Path, Path]]:
    """The homes of a device that is alone, and of one whose fleet has learned these examples."""
    pairs = [Example(text, tag) for text, tags in examples.items() for tag in tags]
    with TemporaryDirectory() as name:
        folder = Path(name)
        simulate(
            from_examples(pairs, test_share=0),
            bundle,
            {"multi_label": True},
            Layout(devices=DEVICES),
            out=folder / "simulated",
        )
        with Store(folder / "simulated") as store:
            keys = create_run(
                folder / "run", bundle, store.head(store.run().served), Settings(multi_label=True)
            )
        with serving(folder / "run", port=0) as url:
            Device.join(url, keys.token, home=folder / "member").close()
        Device.create(bundle.path, home=folder / "alone", multi_label=True).close()
        yield folder / "alone", folder / "member"


@main.command()
@bundle_argument("bundle")
@split_option
def new(bundle: Bundle, split: Any) -> None:
    """A device has some of Banking77's topics as tags. Another topic then gets a tag by feedback."""
    encoded, random = Encoded.of(bundle, load_dataset("banking77", split)), np.random.default_rng(0)
    data = encoded.data
    topics = random.permutation(data.labels).tolist()
    known, truth = tagged(data, data.train), tagged(data, data.scored)
    texts = random.permutation(list(known)).tolist()
    earlier = {text: known[text] for text in texts if known[text][0] in topics[:KNOWN_TOPICS]}

    def reach(home: Path, topic: str, *, refits: bool) -> tuple[float, float]:
        with TemporaryDirectory() as folder:
            with Device.open(home) as original:
                original.back_up(Path(folder) / "copy")
            with Device.open(Path(folder) / "copy") as device:
                device.add_labels(["new"])
                for text in [text for text in texts if known[text] == [topic]][:EXAMPLES_OF_A_NEW_TAG]:
                    device.feedback(text, "new")
                if refits:
                    device.fade(None)
                said = Counter(
                    (tags == [topic], "new" in device.predict(text).labels)
                    for text, tags in truth.items()
                    if tags[0] in (topic, *topics[:KNOWN_TOPICS])
                )
        own, others = (
            100 * said[kind, True] / (said[kind, True] + said[kind, False]) for kind in (True, False)
        )
        return own, others

    rows = []
    with already_encoded(data.texts, encoded.features), devices_of(bundle, earlier) as homes:
        for title, home in zip(("Alone", "In a fleet"), homes, strict=True):
            with Device.open(home) as device:
                device.add(list(earlier.items())[:EARLIER_TEXTS])
            for refits, when in enumerate(("at once", "after its next whole fit")):
                found = np.array([reach(home, topic, refits=bool(refits)) for topic in topics[-NEW_TAGS:]])
                rows.append([f"{title}, {when}", *cells(*found.mean(axis=0), found[:, 1].max())])
    print_table(
        f"On the {split} split",
        ("Device", "% of its topic", "% of the other texts", "The same, at worst"),
        rows,
    )


@main.command("time")
@bundle_argument("bundle")
def feedback_time(bundle: Bundle) -> None:
    """On a device that is alone, with Banking77's topics split into more tags."""
    encoded = Encoded.of(bundle, load_dataset("banking77", "validation"))
    rows = np.random.default_rng(0).permutation(len(encoded.data.train))[: TIMED_TEXTS + TIMED_FEEDBACKS]
    train = encoded.data.train[rows]
    tags = (3 * train.labels + rows % 3) % TIMED_TAGS
    pairs = [(encoded.data.texts[row], f"tag {tag}") for row, tag in zip(train.rows, tags, strict=True)]
    times = []
    with (
        already_encoded(encoded.data.texts, encoded.features),
        TemporaryDirectory() as home,
        Device.create(bundle.path, home=home, multi_label=True) as device,
    ):
        device.add(pairs[:TIMED_TEXTS])
        for pair in pairs[TIMED_TEXTS:]:
            started = time.process_time()
            device.feedback(*pair)
            times.append(1000 * (time.process_time() - started))
    print_table(
        f"{TIMED_TAGS} tags, {TIMED_TEXTS:,} texts",
        ("Median CPU ms", "Longest"),
        [cells(statistics.median(times), max(times))],
    )


if __name__ == "__main__":
    main()
