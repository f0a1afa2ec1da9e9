"""What a peer reports at the end of each round, from whichever of its processes sees that end."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from .workload import Head, accuracy


class Stamp(NamedTuple):
    wall_s: float
    cpu_s: float
    accuracy: float


def everyones_cpu_s() -> float:
    """The CPU time of all processes in sight, which under `run_confined` are the peer's alone."""
    total = 0.0
    for process in psutil.process_iter():
        with suppress(psutil.NoSuchProcess):
            total += sum(process.cpu_times()[:4])  # with the children that it has waited for
    return total


def stamp(path: Path, head: Head, cpu_s: float) -> None:
    with path.open("a") as file:
        print(json.dumps(Stamp(time.time(), cpu_s, accuracy(head))), file=file)


def read_stamps(lines: str) -> list[Stamp]:
    return [Stamp(*json.loads(line)) for line in lines.splitlines()]
