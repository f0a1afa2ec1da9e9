"""The time of a live round with 4 device processes on loopback, in Edgewit and in Flower.

Usage: python -m benchmarks.live_round BUNDLE [--flower VENV]

Each device trains a head of 384 by 2 for one epoch on 200 examples, in batches of 32. Edgewit puts every
upload and head on the disk, under the temporary folder; Flower keeps them in memory. It exits with 1 if a
check fails. The venv: pip install flwr==1.42.0 psutil
"""

import statistics
import tempfile
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import click

from benchmarks.harness.live_fleet import cpu_s, judge, new_device, new_run, wait_until
from benchmarks.peers import workload
from benchmarks.peers.confine import run_confined
from benchmarks.peers.stamps import read_stamps
from edgewit.cli.output import table
from edgewit.coordinator.store import Store
from edgewit.demo.processes import Processes
from edgewit.models.bundle import Bundle

DEVICES, LABELS = 4, 2
FLOWER_ROUNDS = 5
SAME_WORK = {"evaluate_every": 0, "hold_out": False, "adaptation": "none", "weight_decay": 0}
LEAST_OVER_EDGEWIT = 100
_LEAST_ACCURACY = 70


class Timing(NamedTuple):
    """Wall time from one round's end to the next one's, and CPU time summed over every process."""

    rounds_ms: Sequence[float]
    cpu_ms: float
    accuracy: float

    @property
    def median_ms(self) -> float:
        return statistics.median(self.rounds_ms)


def gaps_ms(ends_s: Sequence[float]) -> list[float]:
    return [1000 * (after - before) for before, after in pairwise(ends_s)]


def time_edgewit(bundle: Bundle, rounds: int, devices: int = DEVICES, **settings: Any) -> Timing:
    with tempfile.TemporaryDirectory() as scratch, Processes(Path(scratch)) as processes:
        root = Path(scratch)
        shared = {"min_devices": devices, "batch_size": workload.BATCH, "learning_rate": workload.RATE}
        token = new_run(root / "run", bundle, LABELS, rounds=rounds, **shared, **settings)
        _, url = processes.coordinator(root / "run")
        homes = [new_device(root / f"device-{number}", url, token, number) for number in range(devices)]
        agents = [processes.agent(home) for home in homes]
        with Store(root / "run") as store:
            wait_until(lambda: store.run().round, processes.children)
            first, before_s = store.run().round, cpu_s(*processes.children)
            wait_until(lambda: store.run().done, processes.children)
            spent_s = cpu_s(*processes.children) - before_s
            closed, head = store.rounds(), store.head(store.run().head).tensors
        # The limit on a device's requests, or any other hiccup, would show as a retry.
        if any("Retrying" in agent.output() for agent in agents):
            raise click.ClickException("An agent had to retry, so these are not the times of plain rounds.")
    assert all(each.accepted == devices for each in closed)
    return Timing(
        gaps_ms([each.closed_at for each in closed]),
        1000 * spent_s / (rounds - first),
        workload.accuracy([head["weight"], head["bias"]]),
    )


def time_flower(venv: Path, api: str, rounds: int, devices: int = DEVICES) -> Timing:
    command = venv.absolute() / "bin/python", "-m", "benchmarks.peers.flower_live", api
    stamps = read_stamps(run_confined(*command, rounds, devices, LABELS, timeout_s=3600))
    return Timing(
        gaps_ms([stamp.wall_s for stamp in stamps]),
        1000 * (stamps[-1].cpu_s - stamps[0].cpu_s) / (rounds - 1),
        stamps[-1].accuracy,
    )


@click.command(help=__doc__)
@click.argument("bundle", type=Bundle.open)
@click.option("--flower", type=click.Path(exists=True, path_type=Path), help="A venv that has Flower.")
@click.option("--rounds", type=click.IntRange(20), default=200, help="Rounds of each of the quick fleets.")
def main(bundle: Bundle, flower: Path | None, rounds: int) -> None:
    timings = {
        "Edgewit": time_edgewit(bundle, rounds, **SAME_WORK),
        "Edgewit, with the default validation": time_edgewit(bundle, rounds),
    }
    if flower:
        timings["Flower's deprecated API"] = time_flower(flower, "deprecated", rounds)
        timings["Flower"] = time_flower(flower, "current", FLOWER_ROUNDS)
    ours = timings["Edgewit"].median_ms
    rows = []
    for name, timing in timings.items():
        slow_ms = statistics.quantiles(timing.rounds_ms, n=20, method="inclusive")[-1]
        figures = timing.median_ms, slow_ms, timing.cpu_ms, timing.median_ms / ours, timing.accuracy
        rows.append((name, *(f"{figure:.1f}" for figure in figures)))
    print(table(("", "median ms", "p95 ms", "CPU ms", "over Edgewit", "accuracy"), rows))
    met = {"Every run learnt the rule": all(each.accuracy > _LEAST_ACCURACY for each in timings.values())}
    if flower:
        met[f"At most 1/{LEAST_OVER_EDGEWIT} of Flower's"] = (
            LEAST_OVER_EDGEWIT * ours <= timings["Flower"].median_ms
        )
    judge(met)


if __name__ == "__main__":
    main()
