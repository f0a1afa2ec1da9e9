"""A round as pure functions, shared by the live fleet and the simulator.

FedAvg is McMahan et al. 2017, FedAvgM is Hsu et al. 2019, and FedAdam is Reddi et al. 2021.
FedProx differs from FedAvg only on the device.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ..models.head import Head
from ..protocol.messages import Metrics
from ..protocol.seeds import stable_hash
from ..protocol.settings import Settings
from ..protocol.tensors import Tensors
from .aggregate import Update, aggregate, clipped, flatten, unflatten
from .privacy import noisy_mean

_ADAM_RATE = 0.003
_ADAM_DECAY = 0.99
_ADAM_FLOOR = 1e-6
_LEAST_STEP = 0.02  # so that rounds added after the last still learn


@dataclass(frozen=True, eq=False)
class RunState:
    """What one round hands to the next. `momentum` holds the strategy's running averages."""

    round: int
    head: Head
    momentum: Tensors = field(default_factory=dict)
    first_round: int = 0
    """The round after which the present bundle came in, where the step's schedule begins."""


def close_round(state: RunState, updates: Sequence[Update], settings: Settings) -> RunState:
    """Apply one round's updates. Their order does not change the result."""
    number = state.round + 1
    ordered = sorted(updates, key=lambda update: update.device)
    if settings.dp_noise:
        nothing = np.zeros(len(flatten(state.head.tensors)))
        delta = noisy_mean(sum((clipped(u.delta, settings.clip_norm) for u in ordered), nothing), settings)
    elif ordered:
        delta = aggregate(ordered, settings)
    else:
        return replace(state, round=number)
    step, momentum = _server_step(delta, state.momentum, settings)
    if settings.server_schedule == "linear" and settings.rounds:
        step *= max(1 - (state.round - state.first_round) / settings.rounds, _LEAST_STEP)
    return replace(
        state,
        round=number,
        momentum=momentum,
        head=state.head.moved(unflatten(step, state.head.tensors), number),
    )


def _server_step(delta: np.ndarray, momentum: Tensors, settings: Settings) -> tuple[np.ndarray, Tensors]:
    keep, rate = settings.server_momentum, settings.server_learning_rate
    if settings.strategy == "fedavgm":
        velocity = keep * momentum.get("velocity", 0.0) + delta
        return (rate or 1.0) * velocity, {"velocity": velocity}
    if settings.strategy == "fedadam":
        mean = keep * momentum.get("mean", 0.0) + (1 - keep) * delta
        square = _ADAM_DECAY * momentum.get("square", 0.0) + (1 - _ADAM_DECAY) * delta**2
        return (rate or _ADAM_RATE) * mean / (np.sqrt(square) + _ADAM_FLOOR), {"mean": mean, "square": square}
    return (rate or 1.0) * delta, {}


def device_keys(names: Sequence[str]) -> np.ndarray:
    """A number for each name, which `draw_order` turns into its place in any round."""
    return np.array([stable_hash("device", name) for name in names], np.uint64)


def draw_order(keys: np.ndarray, seed: int, round: int) -> np.ndarray:
    """Devices in the order that a round invites them. Who else is there never reorders two devices."""
    mixed = keys ^ np.uint64(stable_hash("cohort", seed, round))
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):  # SplitMix64's finaliser
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return np.argsort(mixed ^ (mixed >> np.uint64(31)))


def cohort_sizes(ready: int, settings: Settings) -> tuple[int, int]:
    """How many of the ready devices to invite, and how many of their updates end the round at once."""
    wanted = min(settings.cohort_size or ready, ready)
    return min(math.ceil(wanted * (1 + settings.over_selection) - 1e-9), ready), wanted


def quorum_of(devices: int, settings: Settings) -> int:
    return max(1, math.ceil(devices * settings.quorum - 1e-9))


def is_evaluated(round: int, last_round: int, settings: Settings) -> bool:
    return settings.evaluate_every > 0 and (round % settings.evaluate_every == 0 or round == last_round)


def beats_rival(results: Sequence[Metrics | None]) -> bool:
    """Whether a new head replaces the best so far (FedHumor 5.4), by the median change in loss.

    Each device compares both heads on its own examples, since losses of different cohorts do not
    compare. A device that cannot tell counts as no change, and a tie goes to the newer head.
    """
    changes = [0.0 if m is None or m.rival_loss is None else m.loss - m.rival_loss for m in results]
    return statistics.median_low(changes) <= 0
