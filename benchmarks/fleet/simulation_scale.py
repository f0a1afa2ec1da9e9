"""Peak memory and CPU time of a simulation of all 24,983 Jester people, and of a tenth of them.

Usage: python -m benchmarks.fleet.simulation_scale BUNDLE [--rounds N] [--repeats N]

Each person is a device, every device trains and validates in every round, and the run is written for the
dashboard. The settings are the defaults. Each simulation has a process of its own. It exits with 1 if a
check fails.
"""

import multiprocessing
import resource
import statistics
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
import torch
from threadpoolctl import threadpool_limits

from edgewit.cli.output import table
from edgewit.models.bundle import Bundle
from edgewit.protocol.settings import Settings
from edgewit.simulation.data import Data, Pool
from edgewit.simulation.experiment import simulate
from edgewit.simulation.features import encode_texts
from edgewit.texts.datasets.humor import HUMOR_LABELS
from edgewit.texts.datasets.jester import load_jester

MOST_MB = 2000
MOST_OVER_LINEAR = 1.2
_SCORED_EVERY = 5


class Cost(NamedTuple):
    devices: int
    cpu_s: float
    peak_mb: float


def people(every: int) -> Data:
    """Every so-manyth person, with a fifth of their ratings set aside to be scored."""
    jokes, ratings = load_jester()
    ratings = ratings[::every]
    users, rows = (axis.astype(np.int32) for axis in np.nonzero(~np.isnan(ratings)))
    rated = Pool(rows, (ratings[users, rows] > 0).astype(np.int32), users)
    scored = (users + rows) % _SCORED_EVERY == 0
    names = [f"person-{number:05}" for number in range(len(ratings))]
    return Data("jester", HUMOR_LABELS, jokes, rated[~scored], rated[scored], users=names)


def measure(bundle: Path, every: int, rounds: int) -> Cost:
    """The time is that of dealing, training, writing and scoring. The memory is the whole process's."""
    torch.set_num_threads(1)
    data, opened, accepted = people(every), Bundle.open(bundle), []
    features = encode_texts(opened, data.texts)
    with threadpool_limits(1), tempfile.TemporaryDirectory() as out:
        before = time.process_time()
        simulate(
            data,
            opened,
            Settings(automatic="none", rounds=rounds),
            out=out,
            features=features,
            cuda=False,
            on_round=lambda step: accepted.append(step.record.accepted),
        )
        cpu_s = time.process_time() - before
    assert accepted == [len(data.users)] * rounds
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(len(data.users), cpu_s, peak / 1e6)


@click.command(help=__doc__)
@click.argument("bundle", type=click.Path(exists=True, path_type=Path))
@click.option("--rounds", type=click.IntRange(1), default=5, show_default=True)
@click.option("--repeats", type=click.IntRange(1), default=3, show_default=True)
def main(bundle: Path, rounds: int, repeats: int) -> None:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as fresh:
        pairs = [[fresh.submit(measure, bundle, n, rounds).result() for n in (10, 1)] for _ in range(repeats)]
    tenth, whole = (
        Cost(costs[0].devices, statistics.median(c.cpu_s for c in costs), max(c.peak_mb for c in costs))
        for costs in zip(*pairs, strict=True)
    )
    rows = [(f"{c.devices:,}", f"{c.cpu_s:.1f}", f"{c.peak_mb:,.0f}") for c in (tenth, whole)]
    print(table(("devices", f"CPU s for {rounds} rounds", "peak MB"), rows))
    growth, most = whole.cpu_s / tenth.cpu_s, MOST_OVER_LINEAR * whole.devices / tenth.devices
    print(f"Ten times the devices take {growth:.1f} times as long; at most {most:.0f}")
    print(f"Peak: {whole.peak_mb:,.0f} MB; at most {MOST_MB:,}")
    sys.exit(0 if growth <= most and whole.peak_mb <= MOST_MB else 1)


if __name__ == "__main__":
    main()
