"""A live run's life on a clock that the caller moves, with simulated devices that come and go."""

import copy
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from dataclasses import replace as changed
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from edgewit.export.carrying import Carrier
from edgewit.federation.changes import rolled_back, rolled_out
from edgewit.federation.labels import change_labels
from edgewit.federation.ledger import Checkpoint, Ending, Step
from edgewit.federation.memory_ledger import MemoryLedger
from edgewit.federation.relabelling import relabelled
from edgewit.federation.resting import woken
from edgewit.federation.run import Run, with_settings, without_phase
from edgewit.models.head import Head
from edgewit.models.shard import Shard
from edgewit.protocol.seeds import generator
from edgewit.protocol.settings import make_settings
from edgewit.simulation.fleet import SimulatedFleet

HOUR_S, DAY_S = 3600, 86_400


class Encoding(NamedTuple):
    """What one bundle makes of the texts. The functions take the labels' names."""

    features: np.ndarray
    public: Callable[[Sequence[str]], np.ndarray]
    first_head: Callable[[Sequence[str]], Head]


class Life:
    """`served` has each head that has been served, with the place of its encoding."""

    def __init__(self, encodings: Sequence[Encoding], labels: Sequence[str], **given: object) -> None:
        self._encodings, self._given, self.now = encodings, given, 0.0
        settings, head = make_settings(given), encodings[0].first_head(labels)
        nobody = [Shard(str(number), *np.zeros((3, 0), int)) for number in range(3)]
        self.fleet = SimulatedFleet(encodings[0].features, nobody, settings, cryptography=False)
        self.fleet.replace_examples([])
        run = Run(id="", settings=settings, labels=head.labels, bundle="0", head=head.sha256)
        self.ledger = self.new_ledger(with_settings(run, settings), Checkpoint(0, head))
        self.served = [(head, 0)]

    def new_ledger(self, run: Run, first: Checkpoint) -> MemoryLedger:
        return MemoryLedger(run, first, [])

    @property
    def run(self) -> Run:
        return self.ledger.run

    def hold(self, *shards: Shard) -> None:
        """These devices now have these examples. One with none has erased them all."""
        self.fleet.replace_examples(
            list((self.fleet.devices | {each.device: each for each in shards}).values())
        )
        self.ledger.news |= {each.device for each in shards}
        self.ledger.gone = {name for name, shard in self.fleet.devices.items() if not len(shard)}

    def wait(self, seconds: float, here: Iterable[str] | None = None) -> list[Sequence[str]]:
        """Move the clock on, with these devices there or else all. Returns the cohort of each round."""
        ledger, fleet, cohorts = self.ledger, self.fleet, []
        here = [name for name in (fleet.devices if here is None else here) if name not in ledger.gone]
        ledger.attend(here)
        end, before = self.now + seconds, None
        while self.now < end or before is None:
            if self.run.resting:
                ledger.news |= {name for name in here if self.run.has_missed(fleet.periods.get(name, 0))}
            before = self.run
            for result in fleet.play(ledger, lambda: self.now):
                cohorts.append(result.cohort)
                self._note_served()
            self._note_served()
            is_idle = self.run == before and (
                self.run.schedule_state.stalled or (self.run.resting and not ledger.with_news().names)
            )
            self.now = end if is_idle else min(self.now + self.run.settings.deadline_s, end)
        return cohorts

    def add_labels(self, labels: Sequence[str]) -> None:
        named = self._encodings[int(self._call_off().bundle)].first_head(labels)
        self.ledger.apply(change_labels(self.run, self.ledger, labels, named))
        self._note_served()

    def change_settings(self, **values: object) -> None:
        self._given = self._given | values
        self.ledger.apply(Step(woken(with_settings(self.run, make_settings(self._given)))))

    def roll_back(self, head: Head, place: int) -> None:
        head = relabelled(head, self.run.labels)
        self._jump(rolled_back(self._call_off(), head, str(place)), head)

    def roll_out(self, place: int) -> None:
        (served, before), new, labels = self.served[-1], self._encodings[place], self.run.labels
        old, head, means = self._encodings[before], new.first_head(labels), None
        carrier = Carrier(old.public(labels), new.public(labels))
        if not served.from_names:
            head = carrier.with_names(served, old.first_head(labels), head)
        head = changed(head, round=self.run.round)
        if self.run.label_means and self.run.settings.text_mu:
            means = self.ledger.means = carrier.means(self.ledger.label_means(served), len(head.scales))
        self._jump(rolled_out(self._call_off(), head, str(place), means), head)

    def back_up(self) -> MemoryLedger:
        self.ledger.public_keys = None
        return copy.deepcopy(self.ledger)

    def restore(self, backup: MemoryLedger) -> None:
        """Devices keep what they know of themselves."""
        backup.news, backup.gone, self.ledger = self.ledger.news, self.ledger.gone, backup
        self.fleet.use_features(self._encodings[int(self.run.bundle)].features)
        self._note_served()

    def _call_off(self) -> Run:
        self.ledger.apply(Step(without_phase(self.run), self.run.phase and Ending(self.run.phase)))
        return self.run

    def _jump(self, run: Run, head: Head) -> None:
        self.ledger.apply(Step(replace(run, resets=run.resets + 1), checkpoint=Checkpoint(run.round, head)))
        self.fleet.use_features(self._encodings[int(run.bundle)].features)
        self._note_served()

    def _note_served(self) -> None:
        if self.run.served != self.served[-1][0].sha256:
            self.served.append((self.ledger.head(self.run.served), int(self.run.bundle)))


@dataclass(frozen=True, eq=False)
class World:
    """Texts to share out, and others to score on. `held_out` says of each text whether it is."""

    encodings: Sequence[Encoding]
    labels: Sequence[str]
    train: Shard
    scored: Shard
    held_out: np.ndarray

    def shard(self, name: str, places: np.ndarray) -> Shard:
        own = self.train[places]
        return Shard(name, own.rows, own.labels, self.held_out[own.rows])

    def accuracy(self, head: Head, place: int = 0, labels: Sequence[int] | None = None) -> float:
        scored = self.scored if labels is None else self.scored[np.isin(self.scored.labels, labels)]
        said = head.logits(self.encodings[place].features[scored.rows]).argmax(axis=1)
        return 100 * float(np.mean(said == scored.labels))


@dataclass
class Outcome:
    """`fall` is the served head's greatest, from its best since the operator last replaced it.

    `gap` is how far it ends below a run that had all the examples from the start.
    """

    seed: int
    fall: float = 0.0
    gap: float = 0.0
    accuracy: float = 0.0
    story: list[str] = field(default_factory=list)

    @property
    def is_good(self) -> bool:
        return self.fall <= 2 and self.gap <= 3


_SETTINGS: Mapping[str, Sequence[object]] = {
    "deadline_s": (60, 300),
    "evaluate_every": (1, 10),
    "quorum": (0.3, 0.8),
    "strategy": ("fedprox", "nesterov"),
    "keep_rounds": (20, 200),
}


class RandomLife:
    """Up to eight devices, of 1 to 5,000 right examples, and twelve days with an event on each.

    With a `founder`, the first device has all the labels, and at least so many examples for each.
    """

    def __init__(self, world: World, seed: int, founder: int, **given: object) -> None:
        self._founder = founder
        self._world, self._random, self._given = world, generator("life", seed), given | {"seed": seed}
        random, count = self._random, len(world.labels)
        self._known = count - int(random.choice([0, 0, 1, 2]))
        self._life = Life(world.encodings, world.labels[: self._known], **self._given)
        self._free, self._held = random.permutation(len(world.train)), {}
        self._topics: dict[str, np.ndarray] = {}
        self._backup, self._jumps_left = None, random.integers(3)
        self._outcome, self._peak, self._scored = Outcome(seed), 0.0, 0

    def play(self) -> Outcome:
        life, world, random, outcome = self._life, self._world, self._random, self._outcome
        for _ in range(3):
            self._join()
        events = (
            self._join,
            self._join,
            self._rate,
            self._rate,
            self._change,
            self._roll_back,
            self._roll_out,
            self._restore,
        )
        for day in range(12):
            here = [name for name in self._held if not day or random.random() < 0.7]
            self._wait(here)
            if day == 1:
                self._backup = life.back_up()
            if day == 6:
                self._add_labels()
            events[random.integers(len(events))]()
        self._add_labels()
        self._wait(list(self._held))
        head, place = life.served[-1]
        rival = Life(world.encodings[place:], world.labels, **self._given)
        rival.hold(*life.fleet.devices.values())
        rival.wait(DAY_S)
        outcome.accuracy = world.accuracy(head, place)
        outcome.gap = world.accuracy(rival.served[-1][0], place) - outcome.accuracy
        return outcome

    def _wait(self, here: Sequence[str]) -> None:
        rounds, outcome = len(self._life.wait(DAY_S, here)), self._outcome
        for head, place in self._life.served[self._scored :]:
            score = self._world.accuracy(head, place)
            self._peak = max(self._peak, score)
            outcome.fall = max(outcome.fall, self._peak - score)
        self._scored = len(self._life.served)
        now = self._world.accuracy(*self._life.served[-1])
        outcome.story.append(f"{''.join(here)}: {rounds} rounds, {now:.1f}")

    def _give(self, name: str, count: int) -> int:
        labels = self._world.train.labels[self._free]
        free = np.flatnonzero(np.isin(labels, self._topics[name]))
        taken = free[: min(count, math.ceil(len(free) / 2))]  # so that some are left for later devices
        self._held[name] = np.append(self._held.get(name, taken[:0]), self._free[taken])
        self._free = np.delete(self._free, taken)
        self._update(name)
        return len(taken)

    def _update(self, name: str) -> None:
        shard = self._world.shard(name, self._held[name])
        self._life.hold(shard[shard.labels < self._known])

    def _join(self) -> None:
        random, count, name = self._random, len(self._world.labels), "abcdefgh"[min(len(self._held), 7)]
        if name not in self._held:
            topics = count if random.random() < 0.5 else random.integers(2, count)
            least = 1
            if self._founder and not self._held:
                topics, least = count, self._founder * count
            self._topics[name] = random.permutation(count)[:topics]
            given = self._give(name, round(least * (5000 / least) ** random.random()))
            self._outcome.story.append(f"{name} joins with {given} of {topics} labels")

    def _rate(self) -> None:
        name = str(self._random.choice(list(self._held)))
        self._outcome.story.append(f"{name} adds {self._give(name, round(300 ** self._random.random()))}")

    def _add_labels(self) -> None:
        if len(self._life.run.labels) < len(self._world.labels):
            self._known = len(self._world.labels)
            self._life.add_labels(self._world.labels)
            for name in self._held:
                self._update(name)
            self._outcome.story.append("labels are added")

    def _change(self) -> None:
        name = str(self._random.choice(list(_SETTINGS)))
        value = _SETTINGS[name][self._random.integers(2)]
        self._life.change_settings(**{name: value})
        self._outcome.story.append(f"{name} is set to {value}")

    def _roll_back(self) -> None:
        served = [each for each in self._life.served[-3:] if each[1] == self._life.served[-1][1]]
        self._life.roll_back(*served[self._random.integers(len(served))])
        self._jumped("a rollback")

    def _roll_out(self) -> None:
        if self._jumps_left:
            self._jumps_left -= 1
            self._life.roll_out((self._life.served[-1][1] + 1) % len(self._world.encodings))
            self._jumped("a rollout")

    def _restore(self) -> None:
        if self._jumps_left and self._backup:
            self._jumps_left -= 1
            self._life.restore(copy.deepcopy(self._backup))
            self._jumped("a restore")
            if self._known == len(self._world.labels):
                self._add_labels()

    def _jumped(self, what: str) -> None:
        self._peak, self._scored = self._world.accuracy(*self._life.served[-1]), len(self._life.served)
        self._outcome.story.append(f"{what}, {self._peak:.1f}")
