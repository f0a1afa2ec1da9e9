"""The experiments of FedHumor (Guo et al.) on Humicroedit, with a frozen encoder.

Usage: python -m benchmarks.papers.fedhumor BUNDLE [--only defaults|table2|sparse|figure7] [--plot FILE]

The baselines and the sparse case choose their settings on the validation split. Only `defaults` lets
the run set itself.
"""

from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import click
import numpy as np
import torch

from benchmarks.harness.reproduction import Encoded, choose, print_table, seeded, spreads
from edgewit.models.bundle import Bundle
from edgewit.models.head import Head
from edgewit.models.trainer import train
from edgewit.protocol.settings import Settings, make_settings
from edgewit.simulation import Layout, Result, load_dataset
from edgewit.simulation.fleet import RoundResult
from edgewit.simulation.partitions import GROUPS, deal
from edgewit.simulation.scoring import mean_of, score_trials
from edgewit.simulation.training import Mode

MACRO = ("macro_precision", "macro_recall", "macro_f1")
COLUMNS = ("Personal part", "Precision", "Recall", "Macro F1")
ADAPTED, PLAIN = (
    Settings(automatic="none", rounds=6, plain_share=0),
    Settings(automatic="none", rounds=6, adaptation="none"),
)
SPARSE = Layout(alphas=GROUPS["group2"], devices=90, examples=100)
ALPHAS = tuple(tenths / 10 for tenths in range(2, 21))
BETAS = tuple(tenths / 10 for tenths in range(21))
MAP_EPOCHS = 2


def both_ways(results: Sequence[Result], *names: object) -> Iterator[tuple[object, ...]]:
    yield *names, "no", *spreads([result.shared for result in results], *MACRO)
    yield *names, "yes", *spreads([result.test for result in results], *MACRO)


def personal_f1(split: Encoded, layout: Layout, mode: Mode, settings: Settings) -> float:
    figures = split.run(settings, layout, mode=mode).test
    return figures.macro_f1 if figures else 0.0


def tables(validation: Encoded, test: Encoded) -> None:
    """Table 2, whose FED rows are also the ablation, and Table 3, from Group 2's heads."""

    def baseline(mode: Mode) -> Settings:
        measure = partial(personal_f1, validation, Layout(alphas=GROUPS["group1"]), mode)
        chosen = choose(PLAIN, measure, learning_rate=(0.00025, 0.001, 0.004))
        print(f"{mode}: learning_rate={chosen.learning_rate}")
        return chosen

    alone = baseline("alone")
    strategies: list[tuple[str, Mode, Settings]] = [
        ("AGG", "central", baseline("central")),
        ("INDV", "alone", alone),
        ("FED, no adaptation", "federated", PLAIN),
        ("FED", "federated", ADAPTED),
    ]
    last_steps: dict[tuple[str, str], dict[int, RoundResult]] = {}

    def run(group: str, name: str, mode: Mode, settings: Settings) -> Result:
        def keep(step: RoundResult) -> None:
            last_steps.setdefault((group, name), {})[settings.seed] = step

        return test.run(settings, Layout(alphas=GROUPS[group]), mode=mode, on_round=keep)

    rows = (
        row
        for group in GROUPS
        for name, mode, settings in strategies
        for row in both_ways([run(group, name, mode, each) for each in seeded(settings)], group, name)
    )
    print_table("Table 2 and the ablation", ("Group", "Training", *COLUMNS), rows)

    user = Layout(alphas=(1.0,))
    trials = deal(test.data, user).trials
    heads = [step.best or step.state.head for step in last_steps["group2", "FED"].values()]
    personal, shared = zip(*(o for h in heads for o in score_trials(h, test.source, trials)), strict=True)
    rows = [
        *both_ways([test.run(each, user, mode="alone") for each in seeded(alone)], "Alone"),
        ("FED, in Group 2", "no", *spreads([mean_of([each]) for each in shared], *MACRO)),
        ("FED, in Group 2", "yes", *spreads([mean_of([each]) for each in personal], *MACRO)),
    ]
    print_table("Table 3: the user with alpha 1.0", ("Training", *COLUMNS), rows)


def defaults(test: Encoded) -> None:
    """What a user gets who sets nothing."""
    layouts = {group: Layout(alphas=alphas) for group, alphas in GROUPS.items()}
    layouts["sparse"] = Layout(alphas=GROUPS["group2"], devices=90, examples=100)
    rows = (
        (name, *spreads([test.run(each, layout).test for each in seeded(make_settings({}))], *MACRO))
        for name, layout in layouts.items()
    )
    print_table("Default settings, with the personal part", ("Fleet", *COLUMNS[1:]), rows)


def sparse(validation: Encoded, test: Encoded) -> None:
    """Each side gets the same candidates, and keeps its own best."""

    def rows(mode: Mode) -> Iterator[tuple[object, ...]]:
        measure = partial(personal_f1, validation, SPARSE, mode)
        candidates = {"learning_rate": (0.004, 0.016, 0.064), "adaptation": ("none", "fedhumor")}
        chosen = choose(Settings(automatic="none", evaluate_every=0, plain_share=0), measure, **candidates)
        chosen = choose(chosen, measure, weight_decay=(0.2, 1.0))
        names = ("learning_rate", "adaptation", "weight_decay")
        described = " ".join(f"{name}={getattr(chosen, name)}" for name in names)
        yield from both_ways([test.run(each, SPARSE, mode=mode) for each in seeded(chosen)], mode, described)

    columns = ("Training", "Settings", *COLUMNS)
    print_table("90 devices of 100 texts", columns, (r for m in ("federated", "alone") for r in rows(m)))


def beta_map(test: Encoded) -> np.ndarray:
    """Figure 7, as macro F1 [personal or not, alphas, betas]. Each cell is one user training alone."""
    manifest, features = test.bundle.manifest, torch.from_numpy(test.features)
    blank = Head.blank(test.data.labels, manifest.feature_id, manifest.width)
    settings = Settings(automatic="none", plain_share=0, local_epochs=MAP_EPOCHS)
    scores = np.empty((2, len(ALPHAS), len(BETAS)))
    for row, trial in enumerate(deal(test.data, Layout(alphas=ALPHAS)).trials):
        for column, delta in enumerate(train(features, blank, [trial.own] * len(BETAS), BETAS, settings, 1)):
            [outcomes] = score_trials(blank.moved(delta, 1), test.source, [trial])
            scores[:, row, column] = [each.scores.macro_f1 for each in outcomes]
    return scores


def figure7(test: Encoded, plot: Path) -> None:
    from matplotlib.figure import Figure

    personal, shared = scores = beta_map(test)
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    titles = ("Head alone, as in the paper", "With the personal part")
    for panel, cells, title in zip(panels, (shared, personal), titles, strict=True):
        panel.pcolormesh(BETAS, ALPHAS, cells, vmin=45, vmax=np.ceil(scores.max()))
        panel.set(title=title, xlabel="beta")
    panels[0].set(ylabel="alpha", yticks=ALPHAS[::3])
    figure.colorbar(panels[1].collections[0], ax=panels, label="Test macro F1", extend="min")
    figure.savefig(plot, dpi=90)
    rows = [
        (beta, *(f"{cells[:, BETAS.index(beta)].mean():.1f}" for cells in (shared, personal)))
        for beta in (0.0, 0.1, 0.5, 1.0, 1.5, 2.0)
    ]
    print_table(f"Figure 7 is in {plot}. Means over its alphas:", ("Beta", *titles), rows)


@click.command(help=__doc__)
@click.argument("bundle", type=click.Path(path_type=Path))
@click.option("--only", type=click.Choice(["defaults", "table2", "sparse", "figure7"]))
@click.option("--plot", type=click.Path(path_type=Path), default="alpha-beta.png")
def main(bundle: Path, only: str | None, plot: Path) -> None:
    test = Encoded.of(Bundle.open(bundle), load_dataset("humicroedit"))
    validation = Encoded.of(test.bundle, load_dataset("humicroedit", "validation"))
    if only in (None, "defaults"):
        defaults(test)
    if only in (None, "table2"):
        tables(validation, test)
    if only in (None, "sparse"):
        sparse(validation, test)
    if only in (None, "figure7"):
        figure7(test, plot)


if __name__ == "__main__":
    main()
