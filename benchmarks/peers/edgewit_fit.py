"""Edgewit's `Classifier`, with its defaults."""

import sys
from functools import partial

from benchmarks.peers.fit_timing import Predict, measure
from edgewit import Classifier


def fit(bundle: str, texts: list[str], labels: list[str]) -> Predict:
    return Classifier(bundle).fit(texts, labels).predict


if __name__ == "__main__":
    measure(partial(fit, sys.argv[3]))
