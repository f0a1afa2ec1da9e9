"""The settings that follow from what a run has found out. docs/training.md gives the reasons."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from ...protocol.messages import Metrics
from ...protocol.settings import Settings
from ...protocol.tensors import flatten
from ..aggregation.plain import Update
from ..strategies import strategy_for
from ..strategies.calls import has_device_half
from .state import Findings, Tuning

_DECAYS = (0.002, 0.25)
_STABLE_STEP = 12.0
"""A step times the features' squared length, for a cohort of ten. Larger cohorts average out more noise."""

_DECAY_A_ROUND = 0.12
"""The most of the weights that decay may take in a round. A longer step would add only noise."""

_UNEVEN = 1.25
_MOST_ROUNDS, _MOST_SAMPLED_ROUNDS = 40, 60
_CHANCE = 1.0
_LEAST_GAIN, _PATIENCE = 0.003, 4
_SLOWDOWN = 0.3
_SLOWDOWNS_BY = (0.75, 0.9)
"""The shares of its rounds by which a run has cut its step once and twice, at the latest."""


def wants_survey(settings: Settings) -> bool:
    """A private run never does: nothing that a device reports without noise may shape it."""
    return not settings.dp_noise and bool(
        settings.automatic or settings.centring or settings.start != "first_head"
    )


def tuned(settings: Settings, tuning: Tuning | None) -> Settings:
    """`settings`, with a value for each automatic one that can be chosen yet."""
    if tuning is None or not settings.automatic:
        return settings
    if tuning.findings is None:
        return _with(settings, **_from_labels_alone(tuning.labels))
    found = tuning.findings
    settings = _with(
        settings,
        start="label_means" if tuning.started_from_means else "first_head",
        strategy="nesterov",
        adaptation="none",
        even_batches=True,
        balancing="weights" if found.imbalance > _UNEVEN else "none",
        rounds=tuning.last_round
        or (_MOST_SAMPLED_ROUNDS if 0 < settings.cohort_size < tuning.devices else _MOST_ROUNDS),
        clip_norm=tuning.clip_norm or settings.clip_norm,
    )
    # A device half's memory is in the head's own coordinates, which centring would leave.
    settings = _with(settings, centring=not has_device_half(strategy_for(settings)))
    if is_automatic(settings, "strategy"):
        settings = _with(settings, server_learning_rate=_rounded(_SLOWDOWN**tuning.slowdowns))
    weight = found.weight if settings.balancing == "weights" else 1.0
    # The Gaussian prior under which the weights would be as large as the label means suggest.
    # A second person's label for a text is worth less than a new text, but more than nothing.
    examples = found.examples_each * tuning.devices * math.sqrt(found.distinct)
    decay = found.noise / (found.signal * examples)
    settings = _with(settings, weight_decay=_rounded(weight * float(np.clip(decay, *_DECAYS))))
    return _with(settings, learning_rate=_rounded(_step(settings, found, tuning.devices, weight)))


def chosen(settings: Settings, tuning: Tuning | None) -> dict[str, Any]:
    """What the run has chosen so far, by name."""
    if tuning is None:
        return {}
    known = _from_labels_alone(tuning.labels) if tuning.findings is None else settings.automatic.split()
    return {name: getattr(settings, name) for name in known if is_automatic(settings, name)}


def is_automatic(settings: Settings, name: str) -> bool:
    return name in settings.automatic.split()


def _with(settings: Settings, **values: object) -> Settings:
    """Whatever the user has set stays."""
    return replace(
        settings, **{name: value for name, value in values.items() if is_automatic(settings, name)}
    )


def _rounded(value: float) -> float:
    """To two digits, so that people can read and repeat it, and the last bits of a sum cannot move it."""
    return float(f"{value:.2g}")


def _from_labels_alone(labels: int) -> dict[str, object]:
    """With no survey. Sets with many labels tend to have clean ones, and the adaptation harms them."""
    return {"weight_decay": _rounded(0.4 / labels), "adaptation": "fedhumor" if labels == 2 else "none"}


def _step(settings: Settings, found: Findings, devices: int, weight: float) -> float:
    squared_length = found.width * (found.signal + found.noise + (0 if settings.centring else found.offset))
    cohort = np.clip(min(settings.cohort_size or devices, devices), 3, 100)
    stable = (
        _STABLE_STEP * (cohort / 10) ** 0.4 * min(settings.batch_size / 32, 1) / (squared_length * weight)
    )
    steps = settings.local_epochs * math.ceil(found.examples_each / settings.batch_size)
    carried = 1 / (1 - settings.server_momentum) if settings.strategy in ("nesterov", "fedavgm") else 1
    return min(stable, _DECAY_A_ROUND / max(settings.weight_decay * steps * carried, 1e-9), 100)


def with_clipping(tuning: Tuning, updates: Sequence[Update]) -> Tuning:
    """Clip a little above the usual delta. No one device's sets the norm, however long it is."""
    norms = sorted(float(np.linalg.norm(flatten(update.delta))) for update in updates)
    norm = 3 * statistics.median_low(norms)
    if len(norms) > 2:
        norm = min(norm, 1.5 * norms[-2])
    return replace(tuning, clip_norm=min(max(_rounded(norm), 1e-6), 1e6))


def near_the_end(tuning: Tuning, rounds_done: int, settings: Settings) -> Tuning:
    """The last rounds take short steps whatever validation says, which averages out their noise."""
    due = sum(0 < share * settings.rounds <= rounds_done for share in _SLOWDOWNS_BY)
    return replace(tuning, slowdowns=max(tuning.slowdowns, due))


def after_validation(
    tuning: Tuning, results: Sequence[Metrics | None], asked: int, rounds: int | None
) -> tuple[Tuning, bool]:
    """Also returns whether the new head takes the best one's place.

    A few held-out examples favour some early head by chance, and later ones are as a rule better. So a head's
    loss may be over the lowest so far by about what chance would explain. When the loss stops falling the
    step is cut, and when that has stopped helping, the run ends after `rounds`.
    """
    compared = [m for m in results if m and m.rival_loss is not None]
    if not compared:
        return tuning, True
    gains = [((m.rival_loss or 0) - m.loss) / max(m.rival_loss or 0, m.loss, 1e-9) for m in compared]
    gains += [0.0] * (asked - len(results))  # silence, so that a lone voice does not decide
    gain = statistics.median_low(gains)  # of two devices, the less pleased
    tolerance = _CHANCE / math.sqrt(len(compared) * statistics.median_high(m.examples for m in compared))
    excess = max(tuning.excess_loss - gain, 0)
    won = excess <= max(tolerance, tuning.excess_loss)
    tuning = replace(tuning, excess_loss=excess if won else tuning.excess_loss)
    if gain > _LEAST_GAIN:
        return replace(tuning, stalls=0), won
    if tuning.stalls + 1 < _PATIENCE:
        return replace(tuning, stalls=tuning.stalls + 1), won
    if tuning.slowdowns < len(_SLOWDOWNS_BY):
        return replace(tuning, stalls=0, slowdowns=tuning.slowdowns + 1), won
    return replace(tuning, last_round=rounds or tuning.last_round), won
