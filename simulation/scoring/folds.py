"""Cross-validation, for a file that is too small for one split to say much."""

from dataclasses import replace

import numpy as np

from ...texts.datasets.splits import place_of
from ..data import Data, Pool

FOLDS = 5

_FEW_SCORED = 100


def is_small(data: Data) -> bool:
    return len(data.scored) < _FEW_SCORED


def other_folds(data: Data) -> list[Data]:
    """Splits that between them score each of the training examples once, and train on all the rest."""
    train, scored = data.train, data.scored
    is_by_person = bool(np.isin(scored.rows, train.rows).any())
    keys = [
        f"{user if is_by_person else ''} {data.texts[row]} in a fold"
        for user, row in zip(train.users.tolist(), train.rows.tolist(), strict=True)
    ]
    folds = np.unique(list(map(place_of, keys)), return_inverse=True)[1] % (FOLDS - 1)
    splits = [(_joined(train[folds != fold], scored), train[folds == fold]) for fold in np.unique(folds)]
    return [replace(data, train=rest, scored=some) for rest, some in splits if len(rest)]


def _joined(one: Pool, other: Pool) -> Pool:
    pairs = (one.rows, other.rows), (one.labels, other.labels), (one.users, other.users)
    return Pool(*map(np.concatenate, pairs))
