"""Federating a whole network: FedHumor as its paper trains it, and the emoji paper's Bi-LSTM."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from edgewit.export.recipes import Recipe
from edgewit.federation.aggregation.plain import Aggregation
from edgewit.federation.answers import Update
from edgewit.federation.ledger import Candidates
from edgewit.federation.schedules.drawing import draw_cohort
from edgewit.models.metrics import Scores, score
from edgewit.models.personal.calibration import fit_offsets
from edgewit.models.shard import label_prior
from edgewit.protocol.seeds import generator
from edgewit.protocol.settings import Settings
from edgewit.protocol.tensors import Tensors, flatten, pack, unflatten
from edgewit.simulation.data import Data, Pool
from edgewit.simulation.partitions import Layout, deal

from .data import Part, Result, Task
from .networks import Classifier
from .training import Network, Schedule, best_result, epochs, keep_best, outputs, train_epoch

_UNCLIPPED_MEAN = Settings(automatic="none", clip_norm=0)
_WARM_START_EPOCHS = 3


@dataclass(eq=False)
class Fleet:
    """Devices that take turns in one network. The costs are totals over the devices, for training alone."""

    network: Network
    task: Task
    devices: Mapping[str, Part]
    schedule: Schedule
    cohort_size: int | None = None
    beta: float | None = None
    mu: float = 0.0
    uploaded_bytes: int = 0
    cpu_s: float = 0.0

    def rounds(self) -> Iterator[int]:
        """After each round, the network holds the shared weights."""
        names = list(self.devices)
        for number in range(1, self.schedule.steps + 1):
            shared = {
                name: value.detach().cpu().numpy().copy() for name, value in self.network.named_parameters()
            }
            drawing = Settings(
                automatic="none", seed=self.schedule.seed, cohort_size=self.cohort_size or 0, min_devices=1
            )
            cohort, _ = draw_cohort(Candidates.of(names), drawing, number)
            updates = [self._update(name, shared, number) for name in cohort]
            mean, _ = Aggregation(_UNCLIPPED_MEAN).combine(updates, len(flatten(shared)))
            step = unflatten(mean, shared)
            self._load({name: shared[name] + step[name] for name in shared})
            yield number

    def _update(self, device: str, shared: Tensors, round: int) -> Update:
        started, part, schedule = time.process_time(), self.devices[device], self.schedule
        self._load(shared)
        emphasis = (
            None if self.beta is None else label_prior(part.labels, len(self.task.labels)) ** -self.beta
        )
        random, optimiser = (
            generator("batches", schedule.seed, round, device),
            schedule.optimise(self.network),
        )
        train_epoch(self.network, self.task, part, optimiser, schedule.batch_size, random, emphasis, self.mu)
        delta = {
            name: value.detach().cpu().numpy() - shared[name]
            for name, value in self.network.named_parameters()
        }
        self.uploaded_bytes += len(pack(delta))
        self.cpu_s += time.process_time() - started
        return Update(device, len(part.rows), delta)

    def _load(self, tensors: Tensors) -> None:
        with torch.no_grad():
            for name, value in self.network.named_parameters():
                value.copy_(torch.from_numpy(tensors[name]))


def fedprox(
    make: Callable[[], Network],
    task: Task,
    schedule: Schedule,
    layout: Layout,
    participation: float,
    mu: float,
) -> Result:
    """The shared network on the pooled test split. A layout with a public share makes it a CausalFedGSD."""
    train, test = (Pool(*part, np.zeros_like(part.rows)) for part in (task.train, task.test))
    population = deal(Data("the task", task.labels, task.texts, train, test), layout, schedule.seed)
    network = schedule.build(make)
    if public := population.public:
        warm = replace(schedule, steps=_WARM_START_EPOCHS)
        list(epochs(network, task, Part(public.rows, public.labels), warm))
    devices = {shard.device: Part(shard.rows, shard.labels) for shard in population.devices}
    fleet = Fleet(network, task, devices, schedule, max(1, round(participation * len(devices))), mu=mu)
    result = best_result(network, task, fleet.rounds())
    return Result(result.test, result.notes | {"uploaded_bytes": fleet.uploaded_bytes})


def fedhumor(users: Mapping[str, Task], recipe: Recipe, schedule: Schedule, beta: float) -> Result:
    """Users label the same texts, and each trains every weight. The result is their mean, with offsets."""
    task = next(iter(users.values()))
    network = schedule.build(lambda: Classifier(task, recipe))
    fleet = Fleet(network, task, {name: user.train for name, user in users.items()}, schedule, beta=beta)

    def merit() -> float:
        logits = outputs(network, task.validation.rows)
        merits = [user.merit(logits + fit_offsets(logits, user.validation.labels)) for user in users.values()]
        return float(np.mean(merits))

    notes = keep_best(network, (merit() for _ in fleet.rounds()))
    own, test = outputs(network, task.train.rows), outputs(network, task.test.rows)
    personal = {
        name: score(test + fit_offsets(own, user.train.labels), user.test.labels)
        for name, user in users.items()
    }
    shared = {name: score(test, user.test.labels) for name, user in users.items()}
    return Result(
        _mean(list(personal.values())),
        notes
        | {
            "without_offsets": _mean(list(shared.values()))._asdict(),
            "macro_f1_by_user": {name: scores.macro_f1 for name, scores in personal.items()},
            "macro_f1_by_user_without_offsets": {name: scores.macro_f1 for name, scores in shared.items()},
            "uploaded_bytes_a_device": fleet.uploaded_bytes // len(users),
            "cpu_s_a_device": fleet.cpu_s / len(users),
        },
    )


def _mean(scores: Sequence[Scores]) -> Scores:
    return Scores(*np.mean(scores, axis=0).tolist())
