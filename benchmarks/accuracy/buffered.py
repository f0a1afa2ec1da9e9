"""Both schedules on Banking77, with devices that are always online, and online a tenth of the time.

Usage: python -m benchmarks.accuracy.buffered BUNDLE [--split validation] [--partition shards]
           [--only SCHEDULE]

Every run has the default settings. A device that is online a tenth of the time has one stay of 2.4 hours a
day. Figures are the shared head's macro F1, and hours by the simulated clock, over three seeds.
"""

from itertools import product
from pathlib import Path
from typing import Any

import click
import torch

from benchmarks.harness.reproduction import Encoded, print_table, seeded, spread
from edgewit.models.bundle import Bundle
from edgewit.protocol.errors import EdgewitError
from edgewit.protocol.settings import make_settings
from edgewit.simulation import Layout, Timetable, load_dataset

SCHEDULES, ONLINE = ("synchronous", "buffered"), (1.0, 0.1)


def figures(banking: Encoded, layout: Layout, schedule: str, online: float) -> list[str]:
    try:
        results = [
            banking.run(settings, layout, timetable=Timetable(online=online))
            for settings in seeded(make_settings({"schedule": schedule}))
        ]
    except EdgewitError as error:  # as when too few are ever online together
        return [str(error), "", ""]
    return [
        spread(result.pooled.macro_f1 for result in results if result.pooled),
        spread((result.rounds for result in results), 0),
        spread(((result.simulated_s or 0) / 3600 for result in results), 2),
    ]


@click.command(help=__doc__)
@click.argument("bundle", type=lambda path: Bundle.open(Path(path)))
@click.option("--split", type=click.Choice(["test", "validation"]), default="test")
@click.option("--partition", type=click.Choice(["dirichlet", "shards", "iid"]), default="dirichlet")
@click.option("--devices", default=100)
@click.option("--only", type=click.Choice(SCHEDULES), multiple=True)
def main(bundle: Bundle, split: Any, partition: Any, devices: int, only: tuple[str, ...]) -> None:
    torch.set_num_threads(1)
    banking = Encoded.of(bundle, load_dataset("banking77", split))
    layout = Layout(partition=partition, devices=devices)
    print_table(
        f"Banking77's {split} split, {devices} devices, {partition}",
        ("Schedule", "Online", "Macro F1", "Rounds", "Simulated hours"),
        [
            (schedule, f"{online:.0%}", *figures(banking, layout, schedule, online))
            for schedule, online in product(only or SCHEDULES, ONLINE)
        ],
    )


if __name__ == "__main__":
    main()
