"""Fine-tuning an encoder on public labelled text, through the pooling that its bundle will use."""

import hashlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load, save_file

from ..models.bundle import TOKENIZER, Pooling, Prompt
from ..models.tokens import TextReader, Tokens
from ..protocol.errors import EdgewitError
from ..protocol.seeds import generator
from .scaling import fit_scaling
from .source import Source, pool_batch
from .training_set import TrainingSet

_BATCH = 16
_SORTED_TOGETHER = 50 * _BATCH  # batches come from runs of this many texts, sorted by length to save padding
_CHECKS_AN_EPOCH = 2
_SCALING_TEXTS = 256
_WARM_UP_SHARE = 0.06
_TEACHER_SHARE = 0.5
_SAVE_EVERY_S = 60.0


@dataclass(frozen=True)
class WarmStartPlan:
    pooling: Pooling
    max_length: int
    epochs: int
    train_layers: int | None  # the last so many; None is all
    checkpoints: Path
    prompt: Prompt | None = None


def tune(
    student: Source,
    teacher: Source | None,
    training_set: TrainingSet,
    plan: WarmStartPlan,
    progress: Callable[[str], None],
) -> float:
    """Change the student's weights in place, and return their loss on the held-out texts."""
    if teacher:
        its_plan = replace(plan, max_length=min(plan.max_length, teacher.max_length), prompt=None)
        fitted = _Tuner(teacher, training_set, its_plan)
        fitted.run(lambda step: progress(f"Teacher: {step}"))
        targets, taught = training_set.targets.copy(), np.flatnonzero(~training_set.held_out)
        targets[taught] += _TEACHER_SHARE * (fitted.answers(taught) - targets[taught])
        training_set = replace(training_set, targets=targets)
    return _Tuner(student, training_set, plan).run(lambda step: progress(f"Warm start: {step}"))


class _Tuner:
    """One model's training. Dropout stays off, so a step follows from the weights and its number alone."""

    def __init__(self, source: Source, training_set: TrainingSet, plan: WarmStartPlan) -> None:
        self._model, self._training_set, self._plan = source.model, training_set, plan
        self._tokens = _read(source, training_set.texts, plan)
        self._lengths = np.array([tokens.weights.shape[1] for tokens in self._tokens])

        encoder: Any = getattr(self._model, "encoder", None) or self._model.transformer
        layers = encoder.layer[-(plan.train_layers or 0) :]
        self._model.requires_grad_(False)
        layers.requires_grad_(True)
        hidden = self._model.config.hidden_size
        width, outputs = hidden * len(self._tokens[0].weights), training_set.targets.shape[1]
        self._weight = self._tensor(np.zeros((width, outputs), np.float32)).requires_grad_()
        self._bias = self._tensor(np.zeros(outputs, np.float32)).requires_grad_()
        self._trained = [*layers.parameters(), self._weight, self._bias]
        # Adam moves every weight by about the rate, so wider and deeper models need smaller ones.
        self._rates = (0.1 / hidden / math.sqrt(len(layers)), 0.3 / width)
        groups = [{"params": self._trained[:-2]}, {"params": self._trained[-2:]}]
        self._optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)

        self._file = plan.checkpoints / f"{self._identity(len(layers))}.safetensors"
        self._done, self._best_loss, self._best = 0, math.inf, []
        # Devices see standardised features. Raw ones would let a few huge dimensions steer the training.
        drawn = generator("scaling", 0).permutation(len(self._tokens))[:_SCALING_TEXTS]
        with torch.no_grad():
            scaling = fit_scaling(
                torch.cat([self._pool(rows) for rows in self._by_length(drawn)]).cpu().numpy()
            )
        self._mean, self._deviation = self._tensor(scaling["mean"]), self._tensor(scaling["deviation"])

    def run(self, progress: Callable[[str], None]) -> float:
        batches = [rows for epoch in range(self._plan.epochs) for rows in self._epoch(epoch)]
        total, checks = len(batches), _CHECKS_AN_EPOCH * self._plan.epochs
        checked_at = {total * number // checks for number in range(1, checks + 1)}
        progress(f"resuming after step {self._done:,} of {total:,}" if self._resume() else f"{total:,} steps")
        saved = time.monotonic()
        for rows in batches[self._done :]:
            self._step(rows, min((self._done + 1) / (_WARM_UP_SHARE * total), 1 - self._done / total))
            self._done += 1
            note = f", held-out loss {self._check():.4f}" if self._done in checked_at else ""
            if note or time.monotonic() - saved > _SAVE_EVERY_S:
                self._save()
                saved = time.monotonic()
                progress(f"step {self._done:,} of {total:,}{note}")
        if not self._best:
            raise EdgewitError("The warm start's loss is not finite. Check the labels, or try another model.")
        self._assign(self._best)
        self._model.zero_grad()
        self._model.requires_grad_(False)
        return self._best_loss

    @torch.no_grad()
    def answers(self, rows: np.ndarray) -> np.ndarray:
        """Grades or label probabilities, in the form of the targets."""
        answers = np.empty_like(self._training_set.targets)
        for batch in self._by_length(rows):
            outputs = self._outputs(batch)
            answers[batch] = (outputs if self._training_set.graded else outputs.softmax(dim=1)).cpu().numpy()
        return answers[rows]

    def _epoch(self, epoch: int) -> list[np.ndarray]:
        random = generator("warm start", 0, epoch)
        rows = random.permutation(np.flatnonzero(~self._training_set.held_out))
        runs = np.split(rows, range(_SORTED_TOGETHER, len(rows), _SORTED_TOGETHER))
        batches = [batch for run in runs for batch in self._by_length(run)]
        return [batches[place] for place in random.permutation(len(batches))]

    def _by_length(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        rows = rows[np.argsort(self._lengths[rows], kind="stable")]
        return (rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH))

    def _step(self, rows: np.ndarray, pace: float) -> None:
        for group, rate in zip(self._optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * pace
        self._optimiser.zero_grad()
        (self._loss(rows) / _BATCH).backward()
        torch.nn.utils.clip_grad_norm_(self._trained[:-2], 1.0)
        self._optimiser.step()

    @torch.no_grad()
    def _check(self) -> float:
        held = np.flatnonzero(self._training_set.held_out)
        total = sum(float(self._loss(rows)) for rows in self._by_length(held))
        loss = total / float(self._training_set.weights[held].sum())
        if loss < self._best_loss:
            self._best_loss, self._best = loss, [weight.detach().clone() for weight in self._trained]
        return loss

    def _loss(self, rows: np.ndarray) -> torch.Tensor:
        outputs, targets = self._outputs(rows), self._tensor(self._training_set.targets[rows])
        each = (
            (outputs - targets).square()
            if self._training_set.graded
            else -targets * outputs.log_softmax(dim=1)
        )
        return each.sum(dim=1) @ self._tensor(self._training_set.weights[rows])

    def _outputs(self, rows: np.ndarray) -> torch.Tensor:
        return (self._pool(rows) - self._mean) / self._deviation @ self._weight + self._bias

    def _pool(self, rows: np.ndarray) -> torch.Tensor:
        return pool_batch(self._model, [self._tokens[row] for row in rows])

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(array).to(self._model.device)

    @torch.no_grad()
    def _assign(self, values: Sequence[torch.Tensor]) -> None:
        for weight, value in zip(self._trained, values, strict=True):
            weight.copy_(value)

    def _identity(self, layers: int) -> str:
        """A hash of everything that decides the outcome, so that no other training resumes from it."""
        digest = hashlib.sha256(repr((self._plan.epochs, layers, self._rates, _BATCH)).encode())
        for array in (
            *(weight.detach().cpu().numpy() for weight in self._model.parameters()),
            *(part for tokens in self._tokens for part in (tokens.inputs["input_ids"], tokens.weights)),
            self._training_set.targets,
            self._training_set.held_out,
        ):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()[:32]

    def _save(self) -> None:
        tensors = {"reached": torch.tensor([self._done, self._best_loss], dtype=torch.float64)}
        tensors |= {f"best.{number}": weight for number, weight in enumerate(self._best)}
        for number, weight in enumerate(self._trained):
            tensors[f"now.{number}"] = weight.detach()
            tensors |= {f"{name}.{number}": value for name, value in self._optimiser.state[weight].items()}
        self._file.parent.mkdir(parents=True, exist_ok=True)
        partial = self._file.with_suffix(".partial")
        save_file(tensors, partial)
        partial.replace(self._file)

    def _resume(self) -> bool:
        """A damaged checkpoint counts as none, since training again gives the same result."""
        numbers = range(len(self._trained))
        try:
            tensors = load(self._file.read_bytes())
            done, best_loss = tensors["reached"].tolist()
            now = [tensors[f"now.{number}"] for number in numbers]
            best = [tensors[f"best.{number}"] for number in numbers if best_loss < math.inf]
            state = {n: {k: tensors[f"{k}.{n}"] for k in ("step", "exp_avg", "exp_avg_sq")} for n in numbers}
        except (FileNotFoundError, SafetensorError, KeyError):
            return False
        self._assign(now)
        self._optimiser.load_state_dict({**self._optimiser.state_dict(), "state": state})
        self._done, self._best_loss, self._best = int(done), best_loss, best
        return True


def _read(source: Source, texts: Sequence[str], plan: WarmStartPlan) -> list[Tokens]:
    with TemporaryDirectory() as scratch:
        source.tokenizer.save(str(Path(scratch, TOKENIZER)), pretty=False)
        reader = TextReader(Path(scratch, TOKENIZER), plan.pooling, plan.max_length, plan.prompt)
    return [reader.read(text) for text in texts]
