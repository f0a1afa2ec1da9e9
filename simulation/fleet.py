"""A whole fleet in one process, through the same trainer and round function as a live one."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace

from ..coordinator import privacy
from ..coordinator.aggregate import Update
from ..coordinator.history import Round, Validation
from ..coordinator.rounds import RunState, beats_rival, close_round, device_keys, draw_order, is_evaluated
from ..models.head import Head
from ..models.personal import validate
from ..models.shard import Shard
from ..models.trainer import choose_beta, train
from ..protocol.errors import EdgewitError
from ..protocol.messages import Metrics
from ..protocol.seeds import generator
from ..protocol.settings import Settings
from ..protocol.tensors import Tensors, check_values, decode_delta, encode_delta


class Step(NamedTuple):
    """The run after one more round. `results` are the validations of those who trained, by name."""

    state: RunState
    best: Head | None
    record: Round
    cohort: list[str]
    results: dict[str, Metrics | None]


@dataclass(eq=False)
class Federation:
    """Devices that are always there and always on time."""

    features: np.ndarray
    devices: Sequence[Shard]
    settings: Settings
    torch_device: str = "cpu"

    def __post_init__(self) -> None:
        if len(self.devices) < self.settings.min_devices:
            raise EdgewitError(
                f"A round needs {self.settings.min_devices} devices (min_devices), and this fleet has "
                f"{len(self.devices)}. Lower that setting, or use more devices."
            )
        if not self.settings.rounds:
            raise EdgewitError("A simulation needs a last round. Set rounds above 0.")
        if self.settings.dp_noise and not self.settings.dp_population:
            self.settings = replace(self.settings, dp_population=len(self.devices))
        self.last_round = self.settings.rounds
        if self.settings.dp_noise:
            self.last_round = min(self.last_round, privacy.affordable_rounds(self.settings))
        self.tensor = torch.from_numpy(self.features).to(self.torch_device)
        self._keys = device_keys([device.device for device in self.devices])
        self.refused = 0
        self._betas: dict[str, float] = {}

    def run(self, state: RunState, best: Head | None = None) -> Iterator[Step]:
        """Every round after `state`'s."""
        settings = self.settings
        while state.round < self.last_round:
            started_at, number = time.time(), state.round + 1
            cohort = self.cohort(number)
            updates = self.updates(state.head, cohort, number)
            self.refused += len(cohort) - len(updates)
            state, results = close_round(state, updates, settings), {}
            if cohort and is_evaluated(number, self.last_round, settings):
                results = self._validate(cohort, state.head, best if settings.keep_best else None)
                best = state.head if beats_rival(list(results.values())) else best
            record = Round(
                number=number,
                head=state.head.sha256,
                started_at=started_at,
                closed_at=time.time(),
                invited=len(cohort),
                accepted=len(updates),
                refused=len(cohort) - len(updates),
                examples=sum(update.examples for update in updates),
                validation=Validation.of(list(results.values())),
            )
            yield Step(state, best, record, [device.device for device in cohort], results)

    def cohort(self, round: int) -> list[Shard]:
        if self.settings.dp_noise:
            return [self.devices[place] for place in privacy.sample_cohort(len(self.devices), self.settings)]
        order = draw_order(self._keys, self.settings.seed, round)
        return [self.devices[place] for place in order[: self.settings.cohort_size or None]]

    def updates(self, head: Head, cohort: Sequence[Shard], round: int) -> list[Update]:
        """What the coordinator would hold after the cohort's uploads."""
        betas = [self.beta(head, device) for device in cohort]
        updates = []
        for device, delta in zip(
            cohort, train(self.tensor, head, cohort, betas, self.settings, round), strict=True
        ):
            if sent := self._as_received(delta, device.device, round):
                updates.append(Update(device.device, len(device.trained_on(self.settings)), sent))
        return updates

    def beta(self, head: Head, device: Shard) -> float:
        if device.device not in self._betas:
            self._betas[device.device] = choose_beta(self.tensor, head, device, self.settings)
        return self._betas[device.device]

    def _as_received(self, delta: Tensors, device: str, round: int) -> Tensors | None:
        """A delta after the wire and the coordinator's checks, or None if they refuse it."""
        codec = self.settings.codec
        try:
            if codec == "float32":  # it is lossless, so only the checks matter
                check_values(delta)
                return delta
            return decode_delta(
                encode_delta(delta, codec, generator("rounding", self.settings.seed, round, device)),
                codec,
                delta,
            )
        except EdgewitError:
            return None

    def _validate(self, cohort: Sequence[Shard], head: Head, rival: Head | None) -> dict[str, Metrics | None]:
        ours = outputs_for(head, self.features, cohort)
        theirs = outputs_for(rival, self.features, cohort) if rival else [None] * len(cohort)
        return {
            d.device: validate(new, d, old, head.rank)
            for d, new, old in zip(cohort, ours, theirs, strict=True)
        }


def outputs_for(head: Head, features: np.ndarray, shards: Sequence[Shard]) -> Iterator[np.ndarray]:
    """The head's outputs for each shard's examples. Texts that many devices hold are scored once."""
    if sum(map(len, shards)) < len(features):
        return (head.outputs(features[shard.rows]) for shard in shards)
    outputs = head.outputs(features)
    return (outputs[shard.rows] for shard in shards)
