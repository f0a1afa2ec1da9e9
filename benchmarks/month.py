"""A month in the life of a fleet that rests and wakes, on a fast clock, against retraining each day.

Usage: python -m benchmarks.month TEXT_SMALL [--split validation] [--seed N] [--text-privacy MU]

The people are made up, over Banking77's texts. Its intents are filed under 8 labels, and each of 20 people
sees 15 of them. They start with 60 examples and add about 4 a day. Each is there on two days in three, and
then for half of its 4 periods. On day 10 a ninth label is added, and 6 intents move to it. Every third day
one more intent moves to another label, and half of the old examples of a moved intent are corrected.

The run has no settings. Its rival trains from nothing each night, with text_privacy=off, on all devices
whether they are there or not. A second rival does the same with the default privacy, and is given each text's
whole budget again every night. No run may do that, so it shows what the noise alone costs.
Accuracy is the served head's, on the scored split under that day's filing. CPU time is the simulator's, for
the devices' work and the coordinator's together, and bytes are those of heads, deltas and label means.
"""

import argparse
import time
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import mean

import numpy as np
import torch

from benchmarks.harness.lives import DAY_S, Encoding, Life
from benchmarks.harness.reproduction import Encoded, print_table
from benchmarks.lives import encoding_of
from edgewit.coordinator.folder import first_head
from edgewit.federation.ledger import Checkpoint, Step
from edgewit.federation.memory_ledger import MemoryLedger
from edgewit.federation.run import Run
from edgewit.models.bundle import Bundle
from edgewit.models.head import Head
from edgewit.models.shard import Shard
from edgewit.protocol.seeds import generator
from edgewit.simulation import load_dataset

DAYS, PERIODS, PEOPLE, INTENTS_SEEN, LABELS = 30, 4, 20, 15, 8
FIRST_EXAMPLES, DAILY_EXAMPLES = 60, 4
NEW_LABELS_DAY, NEW_LABELS_INTENTS = 10, 6
SMALL_TASK_BYTES = 2000


class People:
    """Who holds which examples, and how intents are filed today."""

    def __init__(self, banking: Encoded, seed: int) -> None:
        self.data, self.random = banking.data, generator("month", seed)
        intents = len(self.data.labels)
        self.filing = self.random.permutation(intents) % LABELS
        self.labels = [f"label {number}" for number in range(LABELS)]
        self.names = [f"person-{number}" for number in range(PEOPLE)]
        self.seen = {name: self.random.choice(intents, INTENTS_SEEN, replace=False) for name in self.names}
        self.unused = np.ones(len(self.data.train), bool)
        self.held: dict[str, dict[int, int]] = {name: {} for name in self.names}  # label by place in `train`
        for name in self.names:
            self.add(name, FIRST_EXAMPLES)

    def add(self, name: str, count: int) -> None:
        intents = self.data.train.labels
        free = np.flatnonzero(self.unused & np.isin(intents, self.seen[name]))
        for place in self.random.permutation(free)[:count]:
            self.held[name][place], self.unused[place] = self.filing[intents[place]], False

    def move(self, intents: np.ndarray, label: int) -> set[str]:
        """Returns who corrected some example."""
        self.filing[intents] = label
        changed = set()
        for name, held in self.held.items():
            for place in held:
                if self.data.train.labels[place] in intents and self.random.random() < 0.5:
                    held[place] = label
                    changed.add(name)
        return changed

    def shards(self) -> list[Shard]:
        rows = {name: self.data.train.rows[list(held)] for name, held in self.held.items()}
        return [
            Shard(name, rows[name], np.array(list(held.values())), self.data.sides[rows[name]])
            for name, held in self.held.items()
        ]

    def accuracy(self, head: Head, features: np.ndarray) -> float:
        scored = self.data.scored[np.isin(self.data.scored.labels, np.concatenate(list(self.seen.values())))]
        return 100 * float(
            np.mean(head.logits(features[scored.rows]).argmax(axis=1) == self.filing[scored.labels])
        )


@dataclass
class Spent:
    """Over all devices. A task moves about a head's bytes, or for a count or a validation far fewer."""

    rounds: int = 0
    bytes: int = 0
    cpu_s: float = 0.0


class MeteredLedger(MemoryLedger):
    spent: Spent

    def apply(self, step: Step, now: float = 0.0) -> None:
        before = self.latest.head.sha256
        super().apply(step, now)
        size, is_new = len(self.latest.head.data), self.latest.head.sha256 != before
        for phase, devices, _ in step.asked:
            uploads = phase.kind in ("survey", "train")
            self.spent.bytes += len(devices) * (SMALL_TASK_BYTES + size * uploads)
        self.spent.bytes += self.count_ready() * (
            size * is_new + len(step.label_means.data if step.label_means else "")
        )


class MeteredLife(Life):
    def __init__(self, encoding: Encoding, people: People, spent: Spent, **given: object) -> None:
        self._spent = spent
        super().__init__([encoding], people.labels, **given)
        self.hold(*people.shards())

    def new_ledger(self, run: Run, first: Checkpoint) -> MemoryLedger:
        ledger = MeteredLedger(run, first, [])
        ledger.spent = self._spent
        return ledger

    def live(self, here: list[str] | None = None) -> Head:
        """For a part of a day. Returns the served head."""
        started = time.process_time()
        self._spent.rounds += len(self.wait(DAY_S / PERIODS, here))
        self._spent.cpu_s += time.process_time() - started
        return self.served[-1][0]


def days(banking: Encoded, seed: int, ours: Spent, theirs: Spent, **given: str) -> Iterator[list[float]]:
    people = People(banking, seed)
    encoding = encoding_of(banking.bundle, banking.data, {})
    life, random, intents = (
        MeteredLife(encoding, people, ours, seed=seed, **given),
        people.random,
        len(people.filing),
    )
    served, blank = life.live(), encoding._replace(first_head=partial(first_head, banking.bundle))
    for day in range(1, DAYS + 1):
        changed: set[str] = set()
        if day == NEW_LABELS_DAY:
            people.labels.append("the new label")
            life.add_labels(people.labels)
            changed = people.move(random.choice(intents, NEW_LABELS_INTENTS, replace=False), LABELS)
        elif day % 3 == 0:
            changed = people.move(random.choice(intents, 1), int(random.integers(LABELS)))
        today = [name for name in people.names if random.random() < 2 / 3]
        for _ in range(PERIODS):
            here = [name for name in today if random.random() < 1 / 2]
            for name in here:
                if count := random.poisson(DAILY_EXAMPLES * 3 / PERIODS):
                    people.add(name, count)
                    changed.add(name)
            life.hold(*(shard for shard in people.shards() if shard.device in changed))
            served, changed = life.live(here), set()
        retrained = MeteredLife(blank, people, theirs, seed=seed, text_privacy="off").live()
        with_noise = MeteredLife(encoding, people, Spent(), seed=seed, **given).live()
        yield [people.accuracy(head, banking.features) for head in (served, retrained, with_noise)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("bundle", type=Path)
    parser.add_argument("--split", choices=("test", "validation"), default="test")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--text-privacy", help="another budget than the default, to see what the noise costs")
    options = parser.parse_args()
    torch.set_num_threads(1)
    banking = Encoded.of(Bundle.open(options.bundle), load_dataset("banking77", options.split))
    ours, theirs = Spent(), Spent()
    given = {"text_privacy": options.text_privacy} if options.text_privacy else {}
    scores = list(days(banking, options.seed, ours, theirs, **given))
    rows = [*enumerate(scores, 1), ("Mean", map(mean, zip(*scores, strict=True)))]
    columns = ("Rests and wakes", "Retrained each day")
    cells = ([day, *(f"{each:.1f}" for each in figures)] for day, figures in rows)
    print_table("Accuracy", ("Day", *columns, "The same with noise, and a new budget"), cells)
    costs = [
        ["Rounds", ours.rounds, theirs.rounds],
        ["MB a device", *(f"{each.bytes / PEOPLE / 1e6:.1f}" for each in (ours, theirs))],
        ["CPU seconds a device", *(f"{each.cpu_s / PEOPLE:.2f}" for each in (ours, theirs))],
    ]
    print_table("The month's cost", ("", *columns), costs)


if __name__ == "__main__":
    main()
