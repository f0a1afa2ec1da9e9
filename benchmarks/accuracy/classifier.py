"""`Classifier` beside a tuned logistic regression on the same features.

Usage: python -m benchmarks.accuracy.classifier TEXT_SMALL [--split validation]

Texts are encoded beforehand, so times leave that out. The regression's C and class weights are the best on
the validation split.
"""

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

from benchmarks.accuracy.defaults import CANDIDATES, bundle_argument, cells, macro_f1
from benchmarks.harness.reproduction import Encoded, print_table
from benchmarks.harness.text_sets import SETS, load_set
from edgewit import Classifier
from edgewit.models.bundle import Bundle
from edgewit.models.encoder import Encoder
from edgewit.texts.text import tidy_text

split_option = click.option("--split", type=click.Choice(["test", "validation"]), default="test")
TIMED = 3000


@contextmanager
def already_encoded(texts: Sequence[str], features: np.ndarray) -> Iterator[None]:
    """These texts are taken to be legible too."""
    known, read = dict(zip(map(tidy_text, texts), features, strict=True)), Encoder.read
    with patch.object(
        Encoder, "read", lambda own, text: (known[text], True) if text in known else read(own, text)
    ):
        yield


def regression(split: Encoded, c: float, weights: str | None) -> float:
    train, scored = split.data.train, split.data.scored
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fitted = LogisticRegression(C=c, class_weight=weights).fit(split.features[train.rows], train.labels)
    return macro_f1(scored.labels, fitted.predict(split.features[scored.rows]))


@click.command(help=__doc__)
@bundle_argument("bundle")
@split_option
@click.option("--only", type=click.Choice(SETS), multiple=True)
def main(bundle: Bundle, split: Any, only: tuple[str, ...]) -> None:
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


if __name__ == "__main__":
    main()
