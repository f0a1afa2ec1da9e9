"""Predicting each of a person's examples with a classifier that was fitted without it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..head import Head
from ..personal.anchors import Source, blocks
from ..personal.part import Personal
from ..shard import Shard

_GOLDEN = (5**0.5 - 1) / 2
"""Its multiples spread a file evenly over the folds, whether its labels are sorted or take turns."""

Fit = Callable[[np.ndarray], tuple[Head, Personal]]
"""Fits a classifier to the examples in some places of a shard."""


class Predicted(NamedTuple):
    """For each example, the logits of the `personal` classifier, and those of its `head` alone.

    Both are [versions, examples, labels], with a version for each guess at the head's flattery.
    """

    personal: np.ndarray
    head: np.ndarray


def folds_of(rows: np.ndarray) -> list[np.ndarray]:
    """The places in each fold. A text's examples are in one, and more examples need fewer folds."""
    count = 10 if len(rows) <= 300 else 5 if len(rows) <= 3000 else 3
    _, texts = np.unique(rows, return_inverse=True)
    folds = (texts * _GOLDEN % 1 * count).astype(int)
    return [places for fold in range(count) if len(places := np.flatnonzero(folds == fold))]


def predicted(
    head: Head, personal: Personal, rows: np.ndarray, source: Source, flattered: np.ndarray | None = None
) -> Predicted:
    """For the texts in these rows. `flattered` [versions, texts, labels] is taken from the head's logits."""
    count = len(head.labels)
    flattered = np.zeros((1, len(rows), count)) if flattered is None else flattered
    own, shared = [], []
    for block in blocks(len(rows)):
        features, texts = source.features(rows[block]), source.texts and source.texts(rows[block])
        outputs = np.repeat(head.outputs(features)[None], len(flattered), axis=0)
        outputs[..., :count] -= flattered[:, block]
        own.append([personal.logits(each, features, texts) for each in outputs])
        shared.append(head.objective.by_label(personal.by_option(outputs[..., :count])))
    return Predicted(np.concatenate(own, axis=1), np.concatenate(shared, axis=1))


def left_out(fit: Fit, shard: Shard, source: Source, flattered: np.ndarray | None = None) -> Predicted:
    """By cross-validation. The shard must have an example."""
    folds, parts = folds_of(shard.rows), []
    for places in folds:
        head, personal = fit(np.setdiff1d(np.arange(len(shard)), places))
        parts.append(
            predicted(
                head,
                personal,
                shard.rows[places],
                source,
                None if flattered is None else flattered[:, places],
            )
        )
    order = np.argsort(np.concatenate(folds))
    return Predicted(*(np.concatenate(each, axis=1)[:, order] for each in zip(*parts, strict=True)))
