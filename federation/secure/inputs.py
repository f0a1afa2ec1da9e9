"""What a device puts into each kind of sum. With noise it is less, since every part takes a share of it.

Nothing here may be both exact and the same from sum to sum, or one device's coming would give it away.
"""

import math

import numpy as np

from ...models.head import Head
from ...models.survey import LabelMeans
from ...protocol.messages import Metrics, Sum
from ...protocol.settings import Settings
from ...protocol.tensors import MAX_MAGNITUDE, Tensors, flatten
from ..aggregation.plain import credited_examples
from ..tuning.pooling import POWERS
from ..tuning.progress import gain_of
from .forms import Figures, Form, Part

LENGTHS = 2.0 ** np.arange(-6, 14)
"""The tops of the bins that deltas' lengths are counted in."""

_MOST_LOSS = 20.0
_FAR_WORSE_TIMES, _FAR_WORSE_BY = 1.5, 0.25


def form_for(told: Sum, settings: Settings, head: Head) -> Form:
    noise, most, labels = settings.dp_noise, settings.max_examples, len(head.labels)
    if told.purpose == "survey":
        parts = {
            "features": Part(labels * head.width, most * math.sqrt(head.width * POWERS[1])),
            "examples": Part(labels, most),
            "power": Part(1, most * POWERS[1]),
            "centre_power": Part(1, most * POWERS[1]),
            "newcomers": Part(1, 1),
        }
        return Form(parts, told, noise, is_wide=True)
    if told.purpose == "evaluate":
        loss = Part(1, min(2 * math.log(labels), _MOST_LOSS) if noise else _MOST_LOSS)
        parts = {"loss": loss, "personal_loss": loss, "f1": Part(1, 100), "personal_f1": Part(1, 100)}
        parts |= dict.fromkeys(("judges", "far_worse"), Part(1, 1))
        if not noise:
            parts |= {"worse": Part(1, 1), "gain": Part(1, 1), "examples": Part(1, 2 * most)}
        return Form(parts, told, noise, is_wide=True)
    is_weighted = settings.weighting == "examples"
    parts = {"delta": Part(len(flatten(head.tensors)), settings.clip_norm * (most if is_weighted else 1))}
    if not noise:
        parts |= {"lengths": Part(len(LENGTHS), 1), "examples": Part(1, most)}
    return Form(parts, told, noise, is_wide=is_weighted)


def survey_input(examples: int, means: LabelMeans, is_newcomer: bool, settings: Settings) -> Figures:
    """For examples that have been in no survey before."""
    count = credited_examples(examples, settings)
    return {
        "features": count * means.shares[:, None] * means.means,
        "examples": count * means.shares,
        "power": count * means.power,
        "centre_power": count * float(np.mean(means.centre.astype(np.float64) ** 2)),
        "newcomers": float(is_newcomer),
    }


def training_input(examples: int, delta: Tensors, settings: Settings) -> Figures:
    """A delta that has blown up is left out, and so counts in no bin of lengths."""
    vector = flatten(delta).astype(np.float64)
    if not np.abs(vector).max() <= MAX_MAGNITUDE:
        return {}
    length, count = float(np.linalg.norm(vector)), credited_examples(_rough(examples), settings)
    vector *= settings.clip_norm / max(length, settings.clip_norm)
    return {
        "delta": vector * (count if settings.weighting == "examples" else 1),
        "lengths": np.arange(len(LENGTHS)) == LENGTHS[:-1].searchsorted(length),
        "examples": count,
    }


def validation_input(metrics: Metrics | None) -> Figures:
    if metrics is None:
        return {}
    rival = metrics.loss if metrics.rival_loss is None else metrics.rival_loss
    return {
        "loss": metrics.loss,
        "personal_loss": metrics.personal_loss,
        "f1": metrics.f1,
        "personal_f1": metrics.personal_f1,
        "judges": 1,
        "far_worse": metrics.loss > _FAR_WORSE_TIMES * rival + _FAR_WORSE_BY,
        "worse": metrics.loss > rival,
        "gain": gain_of(metrics.loss, rival),
        "examples": _rough(metrics.examples),
    }


def _rough(count: int) -> int:
    """The nearest power of the square root of two."""
    return round(2 ** (round(2 * math.log2(count)) / 2))
