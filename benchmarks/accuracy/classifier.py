"""`Classifier` beside a tuned logistic regression on the same features, and with several labels a text.

Usage: python -m benchmarks.accuracy.classifier sets|tags TEXT_SMALL [--split validation]

Texts are encoded beforehand, so times leave that out. The regression's C and class weights are the best on
the validation split. NLU++'s banking folds are files in the data folder, under nlupp/banking.
"""

import json
import time
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import click
import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer

from benchmarks.accuracy.defaults import CANDIDATES, bundle_argument, cells, macro_f1
from benchmarks.harness.reproduction import Encoded, print_table
from benchmarks.harness.text_sets import SETS, load_set
from edgewit import Classifier
from edgewit.models.bundle import Bundle
from edgewit.models.encoder import Encoder
from edgewit.simulation.features import encode_texts
from edgewit.texts.datasets.downloads import data_folder
from edgewit.texts.text import tidy_text

split_option = click.option("--split", type=click.Choice(["test", "validation"]), default="test")
TIMED, NEW_TAGS, EXAMPLES_OF_A_NEW_TAG = 3000, 12, 3


@contextmanager
def already_encoded(texts: Sequence[str], features: np.ndarray) -> Iterator[None]:
    known, encode = dict(zip(map(tidy_text, texts), features, strict=True)), Encoder.encode_one
    with patch.object(
        Encoder, "encode_one", lambda *given: known[given[1]] if given[1] in known else encode(*given)
    ):
        yield


def regression(split: Encoded, c: float, weights: str | None) -> float:
    train, scored = split.data.train, split.data.scored
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = LogisticRegression(C=c, class_weight=weights).fit(split.features[train.rows], train.labels)
    return macro_f1(scored.labels, fitted.predict(split.features[scored.rows]))


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@bundle_argument("bundle")
@split_option
@click.option("--only", type=click.Choice(SETS), multiple=True)
def sets(bundle: Bundle, split: Any, only: tuple[str, ...]) -> None:
    """With one label a text."""

    def row(name: str) -> list[object]:
        validation, scored = (Encoded.of(bundle, load_set(name, each)) for each in ("validation", split))
        best, data = max(CANDIDATES, key=lambda each: regression(validation, *each)), scored.data
        texts, labels = scored.source.texts(data.train.rows), np.array(data.labels)[data.train.labels]
        some = np.random.default_rng(0).permutation(len(texts))[:TIMED]
        with already_encoded(data.texts, scored.features):
            said = Classifier(bundle.path).fit(texts, labels).predict(scored.source.texts(data.scored.rows))
            started = time.process_time()
            Classifier(bundle.path).fit([texts[place] for place in some], labels[some])
            fit_s = time.process_time() - started
        ours = macro_f1(data.scored.labels, np.array([data.labels.index(each) for each in said]))
        return [name, f"{len(texts):,}", *cells(ours, regression(scored, *best), fit_s)]

    columns = ("Set", "Texts", "Classifier", "Tuned regression", f"CPU s to fit up to {TIMED:,}")
    print_table(f"Macro F1 on the {split} split", columns, map(row, only or SETS))


def read_folds(numbers: range) -> tuple[list[str], list[list[str]]]:
    files = (data_folder() / "nlupp" / "banking" / f"fold{number}.json" for number in numbers)
    rows = [row for file in files for row in json.loads(file.read_bytes())]
    return [row["text"] for row in rows], [row.get("intents", []) for row in rows]


@main.command()
@bundle_argument("bundle")
@split_option
def tags(bundle: Bundle, split: str) -> None:
    """On NLU++. Folds 0 and 1 are the test split, and the last four are for validation."""
    known, scored = (range(2, 20), range(2)) if split == "test" else (range(2, 16), range(16, 20))
    (texts, given), (new, truth) = read_folds(known), read_folds(scored)
    binary = MultiLabelBinarizer().fit(given + truth)

    def micro_f1(classifier: Classifier) -> float:
        return 100 * f1_score(*map(binary.transform, (truth, classifier.predict(new))), average="micro")

    def new_tag(tag: str, size: int) -> tuple[float, float]:
        """It is missing from so many earlier examples, and then comes by feedback."""
        classifier = Classifier(bundle.path).fit(texts[:size], [set(each) - {tag} for each in given[:size]])
        for place in [place for place in range(size, len(texts)) if tag in given[place]][
            :EXAMPLES_OF_A_NEW_TAG
        ]:
            classifier.partial_fit([texts[place]], [given[place]])
        said, has = (np.array([tag in each for each in lists]) for lists in (classifier.predict(new), truth))
        return 100 * said[has].mean(), 100 * said[~has].mean()

    with already_encoded(texts + new, encode_texts(bundle, texts + new)):
        whole, few = (Classifier(bundle.path).fit(texts[:size], given[:size]) for size in (None, 200))
        named = Classifier(bundle.path, list(binary.classes_), multi_label=True)
        untagged = [not said for said, true in zip(whole.predict(new), truth, strict=True) if not true]
        rows = [
            [f"Micro F1 with {len(texts):,} texts", *cells(micro_f1(whole))],
            ["With 200", *cells(micro_f1(few))],
            ["From the tags' names alone", *cells(micro_f1(named))],
            [f"Of the {len(untagged)} texts that have no tag, those left with none", sum(untagged)],
        ]
        by_count = binary.classes_[np.argsort(-binary.transform(given).sum(axis=0), kind="stable")]
        for size in (200, 1000):
            shares = np.mean([new_tag(tag, size) for tag in by_count[: 3 * NEW_TAGS : 3]], axis=0)
            title = f"A new tag beside {size:,} texts: % of its own texts, and of the others"
            rows.append([title, ", ".join(cells(*shares))])
    print_table(f"On the {split} split", ("", "Result"), rows)


if __name__ == "__main__":
    main()
