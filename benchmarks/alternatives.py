"""Edgewit beside TF-IDF, model2vec and SetFit: accuracy, time to fit and time to predict.

Usage: python -m benchmarks.alternatives BUNDLE... [--tf-idf VENV] [--model2vec VENV] [--setfit VENV]

One person has all of the examples: 8 for each label, or 3,000 texts. Times are CPU time, over all of a
program's threads. The venvs:

\b
  pip install scikit-learn
  pip install 'model2vec[distill,train]'
  pip install setfit
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import mean, median
from typing import Any, NamedTuple

import click
import numpy as np
from sklearn.metrics import f1_score

from benchmarks.harness.reproduction import print_table
from benchmarks.harness.text_sets import SETS, load_set
from benchmarks.peers.confine import ONE_THREAD, ROOT
from edgewit.protocol.seeds import generator

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
FEW, MANY, MOST_SCORED = 8, 3000, 2000
SIZES = {f"{FEW} examples a label": True, f"{MANY:,} texts": False}


class Case(NamedTuple):
    """What is fitted, the `new` texts, and their true labels."""

    texts: list[str]
    labels: list[str]
    new: list[str]
    truth: list[str]


class Figures(NamedTuple):
    macro_f1: float
    fit_s: float
    predict_ms: float


def draw(name: str, split: Any, is_few: bool, seed: int) -> Case:
    data, random = load_set(name, split), generator("alternatives", seed, name)
    train, scored = (pool[random.permutation(len(pool))] for pool in (data.train, data.scored))
    firsts = [np.flatnonzero(train.labels == label)[:FEW] for label in range(len(data.labels))]
    train, scored = train[np.sort(np.concatenate(firsts))] if is_few else train[:MANY], scored[:MOST_SCORED]
    texts, new = ([data.texts[row] for row in pool.rows] for pool in (train, scored))
    labels, truth = ([data.labels[label] for label in pool.labels] for pool in (train, scored))
    return Case(texts, labels, new, truth)


def run(venv: Path, module: str, arguments: list[object], cases: list[Case]) -> list[Figures]:
    environment = {**os.environ, **ONE_THREAD, "PYTHONPATH": str(ROOT), "HF_HUB_DISABLE_TELEMETRY": "1"}
    with tempfile.TemporaryDirectory() as scratch:
        given, found = Path(scratch, "cases.json"), Path(scratch, "results.json")
        given.write_text(json.dumps([case._replace(truth=[])._asdict() for case in cases]))
        command = [venv.absolute() / "bin/python", "-m", f"benchmarks.peers.{module}", given, found]
        subprocess.run(
            list(map(str, command + arguments)), cwd=scratch, env=environment, stdout=sys.stderr, check=True
        )
        results = json.loads(found.read_text())
    return [
        Figures(
            100 * f1_score(case.truth, each["predicted"], average="macro"), each["fit_s"], each["predict_ms"]
        )
        for case, each in zip(cases, results, strict=True)
    ]


def row(name: str, by_set: list[Figures]) -> list[str]:
    scores, fits_s, predictions_ms = zip(*by_set, strict=True)
    times = [f"{mean(fits_s):.2f}", f"{median(predictions_ms):.2f}"]
    return [name, *(f"{score:.1f}" for score in (*scores, mean(scores))), *times]


_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command(help=__doc__)
@click.argument("bundles", nargs=-1, type=_FOLDER)
@click.option("--tf-idf", type=_FOLDER)
@click.option("--model2vec", type=_FOLDER)
@click.option("--setfit", type=_FOLDER)
@click.option("--setfit-steps", default=200, help="The most batches of 16 pairs that SetFit trains on.")
@click.option("--split", type=click.Choice(["test", "validation"]), default="test")
@click.option("--only", type=click.Choice(SETS), multiple=True)
@click.option("--seed", default=0, help="For the draw of examples, which all programs share.")
def main(
    bundles: tuple[Path, ...], setfit_steps: int, split: str, only: tuple[str, ...], seed: int, **venvs: Path
) -> None:
    sets = only or SETS
    cases = [draw(name, split, is_few, seed) for is_few in SIZES.values() for name in sets]
    programs = {
        "SetFit": (venvs["setfit"], "setfit_fit", [ENCODER, setfit_steps]),
        "model2vec": (venvs["model2vec"], "model2vec_fit", [ENCODER]),
        "TF-IDF": (venvs["tf_idf"], "tf_idf_fit", []),
    }
    for bundle in bundles:
        programs[f"Edgewit, {bundle.name}"] = (Path(sys.prefix), "edgewit_fit", [bundle.absolute()])
    figures = {}
    for name, (venv, module, arguments) in programs.items():
        if venv:
            figures[name] = run(venv, module, arguments, cases)
            print(name, figures[name], file=sys.stderr, flush=True)
    columns = ("Macro F1", *sets, "Mean", "Fit, mean s", "One prediction, median ms")
    for place, size in enumerate(SIZES):
        rows = (row(name, each[place * len(sets) :][: len(sets)]) for name, each in figures.items())
        print_table(f"With {size}, on the {split} split", columns, rows)


if __name__ == "__main__":
    main()
