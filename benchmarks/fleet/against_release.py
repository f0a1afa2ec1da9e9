"""The time of a live and of a simulated round, in a release and in today's code.

Usage: python -m benchmarks.fleet.against_release BUNDLE

The two sides take turns, so that a busy moment of the machine falls on both alike. A live round has 4 real
agents on loopback, each with 200 examples and 2 labels, and is timed from one round's end to the next one's.
A simulated round has 10 labels and random features of the bundle's width, on one thread, and is `training_s`
over the rounds. Today's code is given each of the release's settings, so that both do the same work.
"""

import json
import os
import statistics
import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack, closing
from functools import cache, partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import click
import msgspec
import numpy as np

from benchmarks.harness.releases import RELEASES, Code, Failed, NoHistory, given_in_full, unpack

AGENTS, EXAMPLES, LABELS = 4, 200, 10
_WORDS = ("the", "cat", "senate", "budget", "meeting", "rain", "coffee", "report", "train", "music", "dragon")

Settings = Mapping[str, object]


class Timing(NamedTuple):
    """A round's time, and every setting of its run."""

    round_ms: float
    settings: Settings


class Workload(NamedTuple):
    name: str
    time: Callable[[Code, Settings], Timing]
    settings: Settings
    turns: int = 1
    """Many short turns see through a machine's drift, but a live one is slow to start."""


def examples_of(device: int) -> list[tuple[str, str]]:
    texts = [" ".join(words) for words in np.random.default_rng(device).choice(_WORDS, (EXAMPLES, 8))]
    return [(text, "funny" if "dragon" in text else "not_funny") for text in texts]


def time_live(bundle: Path, code: Code, settings: Settings) -> Timing:
    with tempfile.TemporaryDirectory() as scratch, ExitStack() as stack:
        run = code.init(Path(scratch, "run"), bundle, **settings)
        coordinator = stack.enter_context(code.serve(run))
        homes = [
            code.join(Path(scratch, f"device-{number}"), coordinator.url, run.token, examples_of(number))
            for number in range(AGENTS)
        ]
        agents = [stack.enter_context(code.agent(home, "--until-done")) for home in homes]
        for agent in agents:
            agent.finish()
        rounds, status = coordinator.get("rounds"), coordinator.get("status")
        if any("Retrying" in agent.log() for agent in agents) or any(r["accepted"] != AGENTS for r in rounds):
            raise Failed(f"{code.name}: an agent retried or missed a round, so these are not plain rounds.")
    gaps_s = [after["closed_at"] - before["closed_at"] for before, after in pairwise(rounds)]
    return Timing(1000 * statistics.median(gaps_s), status["settings"])


def time_simulated(bundle: Path, devices: int, examples: int, code: Code, settings: Settings) -> Timing:
    result = code.call(simulate_fleet, bundle, devices, examples, settings)
    return Timing(1000 * result["training_s"] / result["rounds"], result["settings"])


def simulate_fleet(bundle: str, devices: int, examples: int, settings: Settings) -> dict[str, Any]:
    """Runs in a side's own interpreter."""
    from edgewit.simulation import simulate

    width = json.loads(Path(bundle, "manifest.json").read_bytes())["width"]
    data, features = _fleet(devices, examples, width)
    return msgspec.to_builtins(simulate(data, bundle, settings, features=features, cuda=False))


@cache
def _fleet(devices: int, examples: int, width: int) -> tuple[Any, np.ndarray]:
    """Labels that follow a hidden linear rule. A text is the number of its row of features."""
    from edgewit.simulation import Example, from_examples

    random = np.random.default_rng(0)
    features = random.standard_normal((devices * examples, width), np.float32)
    labels = np.argmax(features @ random.standard_normal((width, LABELS), np.float32), axis=1)
    rows = [Example(str(row), str(label), f"device-{row // examples}") for row, label in enumerate(labels)]
    data = from_examples(rows, test_share=0)
    return data, features[[int(text) for text in data.texts]]


def workloads(bundle: Path, live_rounds: int, simulated_rounds: int) -> list[Workload]:
    live, fleet = partial(time_live, bundle), partial(time_simulated, bundle, 100, EXAMPLES)
    agents = {"rounds": live_rounds, "min_devices": AGENTS}
    cohort = {"rounds": simulated_rounds, "cohort_size": 50}
    return [
        Workload("Live, without validation", live, {**agents, "evaluate_every": 0}),
        Workload("Live, with validation", live, {**agents, "evaluate_every": 1}),
        Workload("Simulated, 50 of 100 devices", fleet, cohort, 5),
        Workload("Simulated, 50 of 100, fedprox", fleet, {**cohort, "strategy": "fedprox"}, 5),
        Workload(
            "Simulated, 10 of 10,000 devices",
            partial(time_simulated, bundle, 10_000, 20),
            {"rounds": 10 * simulated_rounds, "cohort_size": 10},
            5,
        ),
    ]


def compare(workload: Workload, release: Code, today: Code, turns: int, own_defaults: bool) -> list[float]:
    """Each side's median, and that of the turns' ratios. A first turn pays for imports, and is left out."""
    in_full = given_in_full(workload.time(release, workload.settings).settings)
    settings = {release: workload.settings, today: workload.settings if own_defaults else in_full}
    workload.time(today, settings[today])
    times: dict[Code, list[float]] = {release: [], today: []}
    for turn in range(turns):
        for code in (release, today) if turn % 2 else (today, release):
            times[code].append(workload.time(code, settings[code]).round_ms)
    ratios = [new / old for old, new in zip(times[release], times[today], strict=True)]
    return [statistics.median(each) for each in (*times.values(), ratios)]


@click.command(help=__doc__)
@click.argument("bundle", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.option("--release", "commit", default=RELEASES[-1], show_default=True, help="The release's commit.")
@click.option(
    "--turns",
    type=click.IntRange(1),
    default=5,
    show_default=True,
    help="Live runs a side. Simulations get 5x.",
)
@click.option("--live-rounds", type=click.IntRange(3, 2000), default=200, show_default=True)
@click.option("--simulated-rounds", type=click.IntRange(1), default=10, show_default=True)
@click.option("--own-defaults", is_flag=True, help="Let today's code use its own default settings.")
def main(
    bundle: Path, commit: str, turns: int, live_rounds: int, simulated_rounds: int, own_defaults: bool
) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["EDGEWIT_SYS"] = scratch  # no sensors, so that no agent sits out for heat or a battery
        try:
            with closing(unpack(commit, Path(scratch, "release"))) as release, closing(Code()) as today:
                print(f"{'Median ms a round':34}{commit:>10}{'today':>10}{'ratio':>8}")
                for workload in workloads(bundle, live_rounds, simulated_rounds):
                    old_ms, new_ms, ratio = compare(
                        workload, release, today, turns * workload.turns, own_defaults
                    )
                    print(f"{workload.name:34}{old_ms:10.2f}{new_ms:10.2f}{ratio:8.2f}", flush=True)
        except (Failed, NoHistory) as error:
            raise click.ClickException(str(error)) from None


if __name__ == "__main__":
    main()
