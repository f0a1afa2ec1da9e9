"""Ranking the candidates for the owner's page."""

from collections.abc import Mapping, Sequence
from itertools import compress

import msgspec
import numpy as np

from ..model import Model
from ..store import Store
from ..trust.suggesting import best_first, doubts_of
from .candidates import Unrated

_TEACHERS = 4
_VARIED = 20
_NO_CATEGORY = "unknown"


class Pick(msgspec.Struct, frozen=True):
    """`label` is the model's choice, and `label_score` its probability. `score` is the ranked label's.

    `labels` are all that the text is given.
    """

    text: str
    label: str
    label_score: float
    score: float
    unsure: bool
    labels: list[str]


class Picks(msgspec.Struct, frozen=True, kw_only=True):
    """`matching` counts the unrated texts to which the model gives the label that they are ranked by."""

    ranked_by: str
    best: list[Pick] = []
    unrated: int = 0
    matching: int = 0
    teachers: list[Pick] = []
    queue: list[str] = []


def default_label(labels: Sequence[str], counts: Mapping[str, int]) -> str:
    """Of two labels the last is the one to look for. Of more, the owner's commonest is the best guess."""
    named = [label for label in reversed(labels) if label.casefold() != _NO_CATEGORY] or [*labels, ""]
    return named[0] if len(labels) == 2 else max(named, key=lambda label: counts.get(label, 0))


def rank_candidates(store: Store, model: Model, unrated: Unrated, ranked_by: str, listed: int) -> Picks:
    current, texts, features = unrated
    if not texts:
        return Picks(ranked_by=ranked_by)
    options = current.options(features, texts) if current.labels else None
    doubts = np.ones(len(texts)) if options is None else doubts_of(current, features, options)
    order = best_first(store, model, current, doubts, features.__getitem__, _VARIED)
    head, queue = current.head, [texts[row] for row in order]
    if options is None:
        return Picks(ranked_by=ranked_by, unrated=len(texts), queue=queue)
    scores = head.objective.by_label(options)
    column, chosen = current.labels.index(ranked_by), scores.argmax(axis=1)
    reader = model.encoder(current.bundle).reader

    def picked(rows: Sequence[int]) -> list[Pick]:
        return [
            Pick(
                texts[row],
                current.labels[chosen[row]],
                float(scores[row].max()),
                float(scores[row, column]),
                model.is_unsure(options[row], features[row], current)
                or not reader.read(texts[row]).is_legible,
                current.chosen(scores[row]),
            )
            for row in rows
        ]

    return Picks(
        ranked_by=ranked_by,
        best=picked(np.argsort(-scores[:, column], kind="stable")[:listed].tolist()),
        teachers=picked(order[:_TEACHERS]),
        unrated=len(texts),
        matching=int(head.objective.decided(scores)[:, column].sum()),
        queue=queue,
    )


def predicted_labels(unrated: Unrated) -> dict[str, str | list[str]]:
    """Each text's label, or with `multi_label` its tags in the order of the device's."""
    current, texts, features = unrated
    if not (texts and current.labels):
        return {}
    objective = current.head.objective
    decided = objective.decided(objective.by_label(current.options(features, texts)))
    given = (list(compress(current.labels, row)) for row in decided.tolist())
    return {
        text: each if current.head.multi_label else each[0] for text, each in zip(texts, given, strict=True)
    }
