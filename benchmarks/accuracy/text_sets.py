"""A bundle on six sets of texts, with five even devices and no settings, and on long texts.

Usage: python -m benchmarks.accuracy.text_sets BUNDLE [--split validation] [--only NAME]

Scores are macro F1, with one seed. TF-IDF has words and pairs of words, under a logistic regression.
"""

import statistics
from typing import Any

import click
import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.accuracy.defaults import bundle_argument, cells, macro_f1
from benchmarks.harness.reproduction import Encoded, print_table
from benchmarks.harness.text_sets import NOTICE, SETS, load_set
from edgewit.models.bundle import Bundle
from edgewit.protocol.settings import make_settings
from edgewit.simulation import Layout
from edgewit.simulation.partitions import Trial, deal

EVEN = Layout(partition="iid", devices=5)
BEHIND_A_NOTICE, BY_REPOSITORY = "issues behind a notice", "issues by repository"


def own_tf_idf(texts: list[str], trial: Trial) -> float:
    model = make_pipeline(TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True), LogisticRegression(C=10))
    model.fit([texts[row] for row in trial.own.rows], trial.own.labels)
    return macro_f1(trial.scored.labels, model.predict([texts[row] for row in trial.scored.rows]))


@click.command(help=__doc__)
@bundle_argument("bundle")
@click.option("--split", type=click.Choice(["test", "validation"]), default="test")
@click.option("--only", type=click.Choice([*SETS, BEHIND_A_NOTICE, BY_REPOSITORY]), multiple=True)
def main(bundle: Bundle, split: Any, only: tuple[str, ...]) -> None:
    torch.set_num_threads(1)

    def row(name: str) -> list[object]:
        data = load_set(
            name.split()[0], split, by_user=name == BY_REPOSITORY, notice=NOTICE * (name == BEHIND_A_NOTICE)
        )
        layout, steps, alone = Layout() if data.users else EVEN, [], None
        result = Encoded.of(bundle, data).run(
            make_settings({}), layout, on_round=lambda step: steps.append(step.state.head.scales)
        )
        if data.users:
            alone = statistics.mean(own_tf_idf(data.texts, trial) for trial in deal(data, layout).trials)
        figures = cells(result.pooled and result.pooled.macro_f1, result.test.macro_f1, alone)
        return [name, f"{len(data.train):,}", ", ".join(map(str, steps[-1])), *figures]

    columns = ("Set", "Texts", "The blocks' scales", "Shared head", "A person", "Their own TF-IDF")
    print_table(f"On the {split} split", columns, map(row, only or (*SETS, BEHIND_A_NOTICE, BY_REPOSITORY)))


if __name__ == "__main__":
    main()
