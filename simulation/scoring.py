"""Scoring a simulation: each person on their own labels, and the shared head on everyone's."""

from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from ..models.head import Head
from ..models.metrics import Scores, auc, score
from ..models.personal import fit_personal
from .fleet import outputs_for
from .partitions import Trial


class Figures(msgspec.Struct, frozen=True):
    """Means over `devices` people, from 0 to 100. `auc` runs from 0 to 1, for two labels only."""

    devices: int
    accuracy: float
    macro_precision: float
    macro_recall: float
    macro_f1: float
    weighted_precision: float
    weighted_recall: float
    weighted_f1: float
    auc: float | None = None


Outcome = tuple[Scores, float | None]


def outcome(logits: np.ndarray, labels: np.ndarray) -> Outcome:
    return score(logits, labels), auc(logits, labels) if logits.shape[1] == 2 else None


def mean_of(outcomes: Sequence[Outcome]) -> Figures | None:
    """People whose labels are all alike have no AUC, and are left out of that mean alone."""
    if not outcomes:
        return None
    areas = [area for _, area in outcomes if area is not None]
    means = np.mean([scores for scores, _ in outcomes], axis=0).round(4).tolist()
    return Figures(len(outcomes), *means, auc=round(float(np.mean(areas)), 6) if areas else None)


def score_trials(
    head: Head, features: np.ndarray, trials: Sequence[Trial]
) -> Iterable[tuple[Outcome, Outcome]]:
    """Each person's outcome with their personal part, and without it."""
    own_outputs = outputs_for(head, features, [trial.own for trial in trials])
    scored_outputs = outputs_for(head, features, [trial.scored for trial in trials])
    for trial, own, scored in zip(trials, own_outputs, scored_outputs, strict=True):
        personal, shared = (
            fit_personal(own, trial.own, head.rank).apply(scored),
            scored[:, : len(head.labels)],
        )
        yield outcome(personal, trial.scored.labels), outcome(shared, trial.scored.labels)
