"""What secure aggregation costs in accuracy, time and bytes.

Usage: python -m benchmarks.fleet.secure accuracy TEXT_SMALL HUMOR_SMALL [--split validation]
       python -m benchmarks.fleet.secure live TEXT_SMALL [--flower VENV]
       python -m benchmarks.fleet.secure cohorts
       python -m benchmarks.fleet.secure jester TEXT_SMALL [--split validation]
"""

import statistics
import time
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import torch
from msgspec.structs import replace

from benchmarks.accuracy.defaults import FLEETS, bundle_argument
from benchmarks.accuracy.jester import PRIVATE
from benchmarks.harness.reproduction import SEEDS, Encoded, print_table, spread
from benchmarks.live_round import SAME_WORK, time_edgewit, time_flower
from edgewit.federation.secure import budget
from edgewit.federation.secure.participant import Participant
from edgewit.federation.secure.transcript import Transcript
from edgewit.models.bundle import Bundle
from edgewit.protocol.messages import LEAST_FLOOR, Sum
from edgewit.protocol.settings import make_settings
from edgewit.simulation import Layout, load_dataset

SECURE = {"secure_aggregation": True}
DEVICES, FLOWER_ROUNDS = 20, 3
WORDS = 385 * 77
NOISY_JESTER = {**PRIVATE, **SECURE, "rounds": 60, "cohort_size": 5000, "server_learning_rate": 0.004}
"""Sampling earns no credit, so large cohorts leave less noise in a mean than many small ones."""

split_option = click.option("--split", type=click.Choice(["test", "validation"]), default="test")


@click.group(help=__doc__)
def main() -> None:
    torch.set_num_threads(1)


@main.command()
@bundle_argument("text")
@bundle_argument("humor")
@split_option
def accuracy(text: Bundle, humor: Bundle, split: str) -> None:
    """Default settings, with and without it."""

    def row(name: str, bundle: Bundle) -> list[str]:
        encoded, cells = Encoded.of(bundle, load_dataset(name, split)), []
        for given in ({}, SECURE):
            runs = [
                encoded.run(make_settings({"seed": s, **given}), FLEETS[name], cryptography=False)
                for s in SEEDS
            ]
            cells += [
                spread((each.pooled or each.shared).macro_f1 for each in runs),
                spread(each.test.macro_f1 for each in runs),
            ]
        return [name, *cells]

    columns = ("Set", "Plain: shared head", "Personal", "Secure: shared head", "Personal")
    print_table("Macro F1", columns, (row(*each) for each in (("banking77", text), ("humicroedit", humor))))


@main.command()
@bundle_argument("text")
@click.option("--flower", type=click.Path(exists=True, path_type=Path), help="A venv that has Flower.")
@click.option("--rounds", type=click.IntRange(10), default=40)
def live(text: Bundle, flower: Path | None, rounds: int) -> None:
    """A round of 20 device processes on loopback, with the workload of benchmarks.live_round."""
    fleets = {
        "Plain": lambda: time_edgewit(text, rounds, DEVICES, **SAME_WORK),
        "Secure": lambda: time_edgewit(text, rounds, DEVICES, **SAME_WORK, **SECURE),
        "Plain, with validation": lambda: time_edgewit(text, rounds, DEVICES),
        "Secure, with validation": lambda: time_edgewit(text, rounds, DEVICES, **SECURE),
    }
    if flower:
        fleets["Flower's SecAgg+"] = lambda: time_flower(flower, "secure", FLOWER_ROUNDS, DEVICES)
    timings = ((name, measure()) for name, measure in fleets.items())
    rows = ((name, f"{t.median_ms:,.0f}", f"{t.cpu_ms:,.0f}", f"{t.accuracy:.1f}") for name, t in timings)
    print_table("A round", ("Fleet", "Median ms", "CPU ms", "Accuracy"), rows)


@main.command()
def cohorts() -> None:
    """The cryptography of one sum of Banking77's size, in which a fifth of a large cohort send no input."""
    columns = ("Cohort", "Holders", "A device: ms", "kB beside its input", "The coordinator: ms")
    print_table("One sum", columns, map(one_sum, (3, 20, 100, 300, 1000)))


def one_sum(cohort: int) -> list[object]:
    device_s, coordinator_s, words = {}, [], np.ones(WORDS, "<u4")

    def by_device(name: str, step: Callable, *arguments: object) -> object:
        started, answer = time.process_time(), step(*arguments)
        device_s[name] = device_s.get(name, 0) + time.process_time() - started
        return answer

    def by_coordinator(step: Callable, *arguments: object) -> object:
        started, answer = time.process_time(), step(*arguments)
        coordinator_s.append(time.process_time() - started)
        return answer

    devices = {str(n): by_device(str(n), Participant, LEAST_FLOOR) for n in range(cohort)}
    staying, told = list(devices)[cohort // 5 :], Sum(1, "train", cohort, LEAST_FLOOR)
    transcript = Transcript.of({name: each.keys for name, each in devices.items()}, cohort)
    sharing = by_coordinator(transcript.neighbours_for_sharing)
    sealed = {name: by_device(name, each.share, told, b"", sharing[name]) for name, each in devices.items()}
    transcript = transcript.with_shares(sealed)
    masking = by_coordinator(transcript.neighbours_for_masking, sealed)
    total = sum(by_device(name, devices[name].mask, b"", masking[name], words) for name in staying)
    transcript = replace(transcript, present=tuple(staying), total=total.tobytes())
    unmasking = by_coordinator(transcript.neighbours_for_unmasking)
    revealed = {name: by_device(name, devices[name].unmask, b"", unmasking[name]) for name in staying}
    if (by_coordinator(transcript.opened, revealed, words.dtype) != len(staying)).any():
        raise click.ClickException("The sum is wrong.")
    last = staying[-1]
    carried = sum(map(len, (sharing[last].keys, sealed[last], masking[last].sealed, revealed[last])))
    median_ms = 1000 * statistics.median(map(device_s.get, staying))
    return [
        cohort,
        transcript.graph.holders.shape[1],
        f"{median_ms:.1f}",
        f"{carried / 1000:.1f}",
        f"{1000 * sum(coordinator_s):,.0f}",
    ]


def noise_for(epsilon: float, sums: int) -> float:
    return next(
        z
        for z in np.arange(0.3, 100, 0.001).round(3)
        if budget.epsilon_of(sums * budget.rho_of(z), 1e-5) <= epsilon
    )


@main.command()
@bundle_argument("text")
@split_option
def jester(text: Bundle, split: str) -> None:
    """Taste with noise from the devices, by the protocol of benchmarks.accuracy.jester."""
    encoded = Encoded.of(text, load_dataset("jester", split))
    people = len(np.unique(encoded.data.train.users))
    sums = -(-NOISY_JESTER["rounds"] // (people // NOISY_JESTER["cohort_size"]))

    def row(epsilon: float) -> list[object]:
        noise = float(noise_for(epsilon, sums))
        settings = make_settings({**NOISY_JESTER, "dp_noise": noise, "dp_epsilon": epsilon})
        result = encoded.run(settings, Layout(), cryptography=False)
        return [f"{result.privacy.epsilon:.2f}", noise, f"{result.test.auc:.4f}", f"{result.shared.auc:.4f}"]

    print_table(
        f"One run each, with {NOISY_JESTER}",
        ("Epsilon", "dp_noise", "Personal AUC", "Shared AUC"),
        map(row, (1, 2, 4, 8)),
    )


if __name__ == "__main__":
    main()
