"""A whole fleet in one process. It answers the tasks that `federation.rounds` hands out, as agents would."""

import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from msgspec.structs import replace

from ..federation.aggregation.plain import Update, credited_examples
from ..federation.history import Round
from ..federation.ledger import Checkpoint
from ..federation.memory_ledger import MemoryLedger
from ..federation.rounds import next_step
from ..federation.run import Phase, Run, Sums, with_settings
from ..federation.secure.forms import Figures
from ..federation.secure.inputs import survey_input, training_input, validation_input
from ..federation.secure.repeats import draws_of, is_repeat, redrawn
from ..federation.strategies import strategy_for
from ..federation.strategies.calls import contribution, penalty_of
from ..federation.tuning.choosing import tuned
from ..federation.tuning.pooling import SurveyAnswer
from ..federation.tuning.state import Tuning
from ..models.head import Head
from ..models.personal.validation import Validations
from ..models.shard import Shard
from ..models.survey import LabelMeans
from ..models.trainer import choose_beta, train
from ..protocol.errors import EdgewitError
from ..protocol.messages import LEAST_FLOOR, Metrics
from ..protocol.seeds import generator
from ..protocol.settings import Settings
from ..protocol.tensors import Tensors, check_values, decode_delta, encode_delta
from .sums import SimulatedSums


class RoundResult(NamedTuple):
    """The run after one more round. `results` and `memories` are by the name of a device that trained.

    `charged` names a device once for each noisy sum of the round that it was in. A buffered round validates
    the head before it, so it brings that `earlier` record. `moment` is a timed fleet's, to resume from.
    """

    state: Checkpoint
    best: Head | None
    record: Round
    cohort: Sequence[str]
    refused: Sequence[str]
    results: Mapping[str, Metrics | None]
    memories: Mapping[str, Tensors]
    run: Run
    label_means: LabelMeans | None
    charged: Sequence[str] = ()
    earlier: Sequence[Round] = ()
    moment: bytes | None = None


def check_fleet(settings: Settings, devices: int | None, *, rests: bool = False) -> None:
    """Raise unless so many devices can be simulated. None stands for training without a fleet."""
    if devices is not None and settings.secure_aggregation and devices < LEAST_FLOOR:
        raise EdgewitError(f"secure_aggregation needs {LEAST_FLOOR} devices, and this fleet has {devices}.")
    if devices is not None and devices < settings.min_devices:
        raise EdgewitError(
            f"A round needs {settings.min_devices} devices (min_devices), and this fleet has {devices}. "
            "Lower that setting, or use more devices."
        )
    if not settings.rounds and not rests:
        raise EdgewitError("A simulation needs a last round. Set rounds above 0.")
    strategy_for(settings)


class SimulatedFleet:
    """Devices that are always there and always on time."""

    def __init__(
        self,
        features: np.ndarray,
        devices: Sequence[Shard],
        settings: Settings,
        torch_device: str = "cpu",
        cryptography: bool = True,
    ) -> None:
        check_fleet(settings, len(devices), rests=True)
        if settings.dp_noise and not settings.dp_population:
            settings = replace(settings, dp_population=len(devices))
        self.features, self.tensor = features, torch.from_numpy(features).to(torch_device)
        self.settings = settings
        self.penalty = penalty_of(strategy_for(settings))
        self.memories: dict[str, Tensors] = {}
        self.secrets: dict[str, str] = {}  # real devices' own, to replay their run
        self.tuning: Tuning | None = None
        self.label_means: LabelMeans | None = None
        self.sums, self.charges = Sums(), Counter[str]()
        self._secure, self._surveyed = SimulatedSums(cryptography), Counter[str]()
        self.replace_examples(devices)

    def replace_examples(self, devices: Sequence[Shard]) -> None:
        self.devices = {device.device: device for device in devices}
        self._betas: dict[str, float] = {}
        self._validations = Validations(self.features.__getitem__)

    def run(self, start: Checkpoint, best: Head | None = None) -> Iterator[RoundResult]:
        """Every round after `start`'s."""
        ledger = MemoryLedger(self.run_at(start, best), start, list(self.devices))
        ledger.best, ledger.means, ledger.charges = best, self.label_means, self.charges
        return self.play(ledger, time.time)

    def play(self, ledger: MemoryLedger, clock: Callable[[], float]) -> Iterator[RoundResult]:
        """Take steps and answer their tasks, until the run has to wait."""
        cohort, refused, results, charged, skip = [], [], {}, [], None
        while step := skip or next_step(ledger.run, ledger, clock()):
            ledger.apply(step)
            charged, skip = [*charged, *step.charged], None
            run, head, best = ledger.run, ledger.latest.head, ledger.best
            self.follow(ledger)
            if run.phase is None:
                if step.record:
                    memories = {name: self.memories[name] for name in cohort if name in self.memories}
                    told = cohort, refused, results, memories, run, self.label_means, charged
                    yield RoundResult(ledger.latest, best, step.record, *told)
                    charged = []
            elif run.phase.sum:
                if run.phase.kind == "train":
                    cohort = step.invited
                    ledger.news -= set(cohort)
                willing = [name for name in step.invited if self._is_willing(run.phase, name)]
                skip = self._secure.answer(ledger, step, willing, partial(self._inputs, ledger), clock())
            elif run.phase.kind == "survey":
                for name in step.invited:
                    ledger.answer_survey(name, run.phase.round, self.survey_answer(head, name))
            elif run.phase.kind == "train":
                cohort, results, number = step.invited, {}, run.phase.round
                updates = {update.device: update for update in self.updates(head, cohort, number)}
                refused = [name for name in cohort if name not in updates]
                for name in cohort:
                    ledger.upload(name, number, updates.get(name))
            else:
                results = self.validate(step.invited, head, best if run.rival else None)
                for name, metrics in results.items():
                    ledger.report(name, run.round, metrics)

    def follow(self, ledger: MemoryLedger) -> None:
        """Take what the run has found and chosen, as devices do from their orders."""
        self.tuning, self.label_means, self.sums = ledger.run.tuning, ledger.means, ledger.run.sums
        self.settings = tuned(self.settings, self.tuning)

    def run_at(self, start: Checkpoint, best: Head | None) -> Run:
        # No device is slow or away, so there is no call to invite more, or to wait for more.
        settings = replace(self.settings, over_selection=0.0, dp_ready_share=0.0)
        run = Run(
            id="",
            settings=settings,
            labels=start.head.labels,
            bundle="",
            head=start.head.sha256,
            best=best and best.sha256,
            round=start.round,
            tuning=self.tuning,
            sums=self.sums,
        )
        return with_settings(run, settings)

    def _is_willing(self, phase: Phase, name: str) -> bool:
        return (phase.purpose, phase.kind) != ("survey", "keys") or len(self._unsurveyed(name)) > 0

    def _unsurveyed(self, name: str) -> Shard:
        return self.devices[name][self._surveyed[name] :].trained_on(self.settings)

    def _inputs(self, ledger: MemoryLedger, names: Sequence[str]) -> dict[str, Figures]:
        """What these devices put into the open sum."""
        phase, head = ledger.run.phase, ledger.latest.head
        assert phase
        if phase.kind == "evaluate":
            results = self.validate(names, head, ledger.best)
            return {name: validation_input(metrics) for name, metrics in results.items()}
        if phase.kind == "train":
            deltas = self.deltas(head, names, phase.round)
            return {name: training_input(examples, delta, self.settings) for name, examples, delta in deltas}
        return {name: self._survey_input(head, name) for name in names}

    def _survey_input(self, head: Head, name: str) -> Figures:
        shard, is_newcomer = self._unsurveyed(name), not self._surveyed[name]
        self._surveyed[name] = len(self.devices[name])
        means = LabelMeans.parse(LabelMeans.of([self.features[shard.rows]], shard.labels, head).data, head)
        return survey_input(len(shard), means, is_newcomer, self.settings)

    def survey_answer(self, head: Head, name: str) -> SurveyAnswer | None:
        """What the coordinator would hold after the device's upload, or None if it refuses that."""
        shard = self.devices[name].trained_on(self.settings)
        sent = LabelMeans.of([self.features[shard.rows]], shard.labels, head).data
        with suppress(EdgewitError):
            return SurveyAnswer(
                name, credited_examples(len(shard), self.settings), LabelMeans.parse(sent, head)
            )

    def updates(self, head: Head, cohort: Sequence[str], round: int) -> list[Update]:
        """What the coordinator would hold after the cohort's uploads."""
        updates = []
        for name, examples, delta in self.deltas(head, cohort, round):
            with suppress(EdgewitError):  # the coordinator refuses it
                received = self._as_received(delta, name, round)
                updates.append(Update(name, credited_examples(examples, self.settings), received))
        return updates

    def deltas(self, head: Head, cohort: Sequence[str], round: int) -> Iterator[tuple[str, int, Tensors]]:
        """Each device's name, the examples that it trains on, and what it contributes."""
        settings, shards = self.settings, [self.devices[name] for name in cohort]
        betas = [self.beta(head, shard) for shard in shards]
        memories = [self.memories.get(name, {}) for name in cohort]
        centre = self.label_means.centre if self.label_means else None
        examples = [shard.trained_on(settings) for shard in shards]
        if is_repeat(head, round, settings):
            examples = [redrawn(each, draws_of(self._secret(each.device), round)) for each in examples]
        deltas = train(self.tensor, head, examples, betas, settings, round, self.penalty, memories, centre)
        strategy = strategy_for(settings)
        for shard, delta, memory in zip(shards, deltas, memories, strict=True):
            delta, memory = contribution(strategy, delta, memory)
            if memory:
                self.memories[shard.device] = memory
            yield shard.device, len(shard.trained_on(settings)), delta

    def _secret(self, device: str) -> str:
        return self.secrets.get(device, f"{self.settings.seed} {device}")

    def beta(self, head: Head, device: Shard) -> float:
        if device.device not in self._betas:
            self._betas[device.device] = choose_beta(self.tensor, head, device, self.settings, self.penalty)
        return self._betas[device.device]

    def _as_received(self, delta: Tensors, device: str, round: int) -> Tensors:
        """A delta after the wire and the coordinator's checks."""
        codec = self.settings.codec
        if codec == "float32":  # it is lossless, so only the checks matter
            check_values(delta)
            return delta
        rounding = generator("rounding", self.settings.seed, round, device)
        return decode_delta(encode_delta(delta, codec, rounding), codec, delta)

    def validate(self, names: Sequence[str], head: Head, rival: Head | None) -> dict[str, Metrics | None]:
        shards = [self.devices[name] for name in names]
        ours = outputs_for(head, self.features, shards)
        theirs = outputs_for(rival, self.features, shards) if rival else [None] * len(shards)
        return {
            shard.device: self._validations.metrics(shard, new, old, head.rank)
            for shard, new, old in zip(shards, ours, theirs, strict=True)
        }


def outputs_for(head: Head, features: np.ndarray, shards: Sequence[Shard]) -> Iterator[np.ndarray]:
    """The head's outputs for each shard's examples. Texts that many devices hold are scored once."""
    if sum(map(len, shards)) < len(features):
        return (head.outputs(features[shard.rows]) for shard in shards)
    outputs = head.outputs(features)
    return (outputs[shard.rows] for shard in shards)
