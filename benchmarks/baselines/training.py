"""Training a whole network, and keeping the epoch or round that validates best."""

import copy
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from torch import nn

from edgewit.models.metrics import score
from edgewit.models.objectives.adaptation import loss
from edgewit.protocol.seeds import generator

from .data import Part, Result, Task

_BATCHES_SORTED_TOGETHER = 20
_OUTPUT_BATCH = 32


class Network(nn.Module):
    """Called with rows of a task's texts. `lengths` has each text's number of tokens."""

    lengths: np.ndarray


@dataclass(frozen=True)
class Schedule:
    """`steps` are epochs, or rounds of one local epoch. SGD has the emoji paper's momentum of 0.5."""

    steps: int
    learning_rate: float
    batch_size: int = 32
    optimiser: Literal["adamw", "sgd"] = "adamw"
    seed: int = 0
    device: str = "cpu"

    def build(self, make: Callable[[], Network]) -> Network:
        torch.manual_seed(self.seed)
        return make().to(self.device)

    def optimise(self, network: Network) -> torch.optim.Optimizer:
        if self.optimiser == "sgd":
            return torch.optim.SGD(network.parameters(), self.learning_rate, momentum=0.5)
        return torch.optim.AdamW(network.parameters(), self.learning_rate, fused=True)


def outputs(network: Network, rows: np.ndarray) -> np.ndarray:
    """The network's output for each row. Texts of like length run together, and a repeat runs once."""
    distinct, places = np.unique(rows, return_inverse=True)
    order = np.argsort(network.lengths[distinct], kind="stable")
    network.eval()
    with torch.inference_mode():
        found = torch.cat([network(distinct[batch]).cpu() for batch in _cut(order, _OUTPUT_BATCH)])
    return found.numpy()[np.argsort(order)[places]]


def train_epoch(
    network: Network,
    task: Task,
    part: Part,
    optimiser: torch.optim.Optimizer,
    batch_size: int,
    random: np.random.Generator,
    emphasis: np.ndarray | None = None,
    mu: float = 0.0,
) -> None:
    """One pass, with FedHumor's `emphasis` [labels] and FedProx's pull `mu` to where the pass began."""
    rows, weights = task.targets(part, random)
    start = [(parameter, parameter.detach().clone()) for parameter in network.parameters()] if mu else []
    network.train()
    for batch in _batches(network.lengths[rows], batch_size, random):
        optimiser.zero_grad()
        logits = network(rows[batch]).T  # [labels, texts]
        loss(
            logits,
            logits.new_tensor(weights[batch].T),
            logits.new_tensor(1 / len(batch)),
            None if emphasis is None else logits.new_tensor(emphasis[:, None]),
        ).backward()
        for parameter, shared in start:
            if parameter.grad is not None:
                parameter.grad += mu * (parameter.detach() - shared)
        optimiser.step()


def epochs(network: Network, task: Task, part: Part, schedule: Schedule) -> Iterator[int]:
    optimiser, random = schedule.optimise(network), generator("batches", schedule.seed)
    for number in range(1, schedule.steps + 1):
        train_epoch(network, task, part, optimiser, schedule.batch_size, random)
        yield number


def central(make: Callable[[], Network], task: Task, schedule: Schedule) -> Result:
    network = schedule.build(make)
    return best_result(network, task, epochs(network, task, task.train, schedule))


def best_result(network: Network, task: Task, steps: Iterable[object]) -> Result:
    """Validate after each step, and test the best alone."""
    notes = keep_best(network, (task.merit(outputs(network, task.validation.rows)) for _ in steps))
    return Result(score(outputs(network, task.test.rows), task.test.labels), notes)


def keep_best(network: Network, merits: Iterable[float]) -> dict[str, object]:
    """Run the steps that yield `merits`, and leave the network as it was after the best of them."""
    seen, best = [], network.state_dict()
    for merit in merits:
        if merit > max(seen, default=-np.inf):
            best = copy.deepcopy(network.state_dict())
        seen.append(merit)
    network.load_state_dict(best)
    return {"best": int(np.argmax(seen)) + 1, "validation": seen}


def _batches(lengths: np.ndarray, size: int, random: np.random.Generator) -> list[np.ndarray]:
    """Random batches of texts of like length, which waste little on padding."""
    batches = []
    for pool in _cut(random.permutation(len(lengths)), size * _BATCHES_SORTED_TOGETHER):
        batches += _cut(pool[np.argsort(lengths[pool], kind="stable")], size)
    return [batches[place] for place in random.permutation(len(batches))]


def _cut(places: np.ndarray, size: int) -> list[np.ndarray]:
    return [places[start : start + size] for start in range(0, len(places), size)]
