"""What `text_privacy` costs, against the same runs with it off.

Usage: python -m benchmarks.accuracy.text_privacy TEXT_SMALL HUMOR_SMALL [--split validation] [--only WORD]

Figures are means over three seeds, but for Jester's taste, which has one.
"""

import statistics
from collections.abc import Callable
from functools import cache, partial
from itertools import count, islice
from typing import Any, NamedTuple

import click
import numpy as np
import torch

from benchmarks.accuracy.defaults import FLEETS, bundle_argument, macro_f1
from benchmarks.harness.reproduction import SEEDS, Encoded, print_table
from edgewit.coordinator.folder import starting_head
from edgewit.models.bundle import Bundle
from edgewit.protocol.settings import make_settings
from edgewit.simulation import Layout, Result, Timetable, load_dataset
from edgewit.simulation.partitions import GROUPS, deal
from edgewit.simulation.timed.timetable import Hours

TASTE = {"taste_rank": 8, "evaluate_every": 0}
EPSILON_8 = 1.666
"""The mu that is epsilon 8 at a delta of 1e-5."""


class Case(NamedTuple):
    data: str
    layout: Layout
    figure: Callable[[Result], float]
    settings: dict[str, Any] = {}  # noqa: RUF012
    timetable: Timetable | None = None


def pooled(result: Result) -> float:
    return result.pooled.macro_f1


def personal(result: Result) -> float:
    return result.test.macro_f1


def area(result: Result) -> float:
    return result.test.auc


def days(result: Result) -> float:
    return result.simulated_s / 86_400


ALONE, FIVE = {"min_devices": 1}, Layout(partition="dirichlet", devices=5)
AN_HOUR = Case("banking77", FIVE, pooled, {"schedule": "buffered"}, Timetable(online=1 / 24))
CASES = {
    "Humicroedit, group 1: a person's F1": Case("humicroedit", Layout(alphas=GROUPS["group1"]), personal),
    "Humicroedit, group 2: a person's F1": Case("humicroedit", Layout(alphas=GROUPS["group2"]), personal),
    "Humicroedit, 90 people of 100 texts: a person's F1": Case(
        "humicroedit", FLEETS["humicroedit"], personal
    ),
    "Jester, 300 people: a person's AUC": Case("jester", FLEETS["jester"], area),
    "Jester, 20,000 people with taste: a person's AUC": Case("jester", Layout(), area, TASTE),
    **{
        f"A lone device, {size:,} of {name}: its F1": Case(
            name, Layout(devices=1, examples=size), personal, ALONE
        )
        for name, size in (("banking77", 200), ("banking77", 2000), ("oneliners", 200), ("oneliners", 2000))
    },
    "Banking77, five devices always on: pooled F1": Case("banking77", FIVE, pooled),
    "The same, each on for an hour a day": AN_HOUR,
    "The days that this takes": AN_HOUR._replace(figure=days),
    "Banking77, ten devices, at epsilon 8: pooled F1": Case(
        "banking77", FLEETS["banking77"], pooled, {"text_privacy": EPSILON_8}
    ),
}


def are_apart(timetable: Timetable, names: list[str], seed: int) -> bool:
    """Whether no two devices are ever online at once, under this seed."""
    hours = Hours(timetable, names, seed)
    return all(len(hours.online(second)) < 2 for second in range(0, int(hours.cycle_s), 5))


@click.command(help=__doc__)
@bundle_argument("text")
@bundle_argument("humor")
@click.option("--split", type=click.Choice(["test", "validation"]), default="test")
@click.option("--only", default="", help="Run the rows whose names have this in them.")
def main(text: Bundle, humor: Bundle, split: Any, only: str) -> None:
    torch.set_num_threads(1)

    @cache
    def encoded(name: str) -> Encoded:
        return Encoded.of(humor if name == "humicroedit" else text, load_dataset(name, split))

    def mean(case: Case, **changes: object) -> str:
        run = partial(
            encoded(case.data).run, layout=case.layout, timetable=case.timetable, cryptography=False
        )
        seeds = SEEDS[:1] if case.settings is TASTE else SEEDS
        if case.timetable:
            names = [each.device for each in deal(encoded(case.data).data, case.layout).devices]
            seeds = islice((seed for seed in count() if are_apart(case.timetable, names, seed)), len(SEEDS))
        found = statistics.mean(
            case.figure(run(make_settings(case.settings | changes | {"seed": seed}))) for seed in seeds
        )
        return f"{found:.{3 if case.figure is area else 1}f}"

    rows = (
        (name, mean(case), mean(case, text_privacy="off")) for name, case in CASES.items() if only in name
    )
    print_table(f"On the {split} split", ("Run", "With it", "Off"), rows)

    banking = encoded("banking77")
    scored, head = banking.data.scored, starting_head(text, banking.data.labels, make_settings({}))
    said = np.argmax(head.logits(banking.features[scored.rows]), axis=1)
    print(f"\nFrom its labels' names alone, Banking77's macro F1 is {macro_f1(scored.labels, said):.1f}.")


if __name__ == "__main__":
    main()
