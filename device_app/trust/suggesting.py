"""The texts that would teach the owner's classifier most, and the labels that it needs examples of."""

from collections.abc import Callable, Sequence

import numpy as np

from ...models.evaluation.teaching import worth_labelling
from ...models.personal.anchors import blocks
from ...models.personal.verdict import leading_option
from ...protocol.errors import EdgewitError
from ..examples.adding import Progress
from ..model import Current, Model
from ..store import Store

_ENOUGH = 5


def suggest(
    store: Store, model: Model, texts: Sequence[str] | None, count: int, progress: Progress
) -> list[str]:
    """Of the `texts` that are no examples yet, or with None of the stored ones that wait to be rated."""
    if texts is not None:
        texts = list(dict.fromkeys(texts))
        texts, current = [texts[place] for place in store.examples.places_of_unknown(texts)], model.current()
        features = model.encoder(current.bundle).encode(texts, progress, side_by_side=True)
        return [
            texts[place]
            for place in best_first(store, model, current, texts, features.__getitem__, count)[:count]
        ]
    if not store.examples.count_unrated():
        raise EdgewitError("No stored text waits to be rated. Give some texts, or a --file.")
    model.encode_pending(2**62, progress, side_by_side=True)
    with store.snapshot():
        current = model.current()
        ids = store.examples.unrated(current.head.feature_id)
        texts = store.examples.texts(ids)
        order = best_first(
            store,
            model,
            current,
            texts,
            lambda some: store.features.table(current.head.feature_id, ids[some]),
            count,
        )
    return [texts[place] for place in order[:count]]


def best_first(
    store: Store,
    model: Model,
    current: Current,
    texts: Sequence[str],
    features_of: Callable[[np.ndarray], np.ndarray],
    count: int,
) -> list[int]:
    """The places of all of the `texts`, of which the first `count` are also unlike each other."""
    head, doubts, labelled = current.head, np.ones(len(texts)), np.empty((0, current.head.width), np.float32)
    has_choice = current.personal.shares.size > 1
    for block in blocks(len(texts) * has_choice):
        features = features_of(np.arange(len(texts))[block])
        options = current.options(features, texts[block])
        doubts[block] = current.personal.informativeness(head.outputs(features), options)
    with store.snapshot():
        _, now, personal = model.current()
        anchors = [each.anchors.rows for each in (personal.learned, personal.feedback) if each]
        if anchors and now.feature_id == head.feature_id:
            labelled = store.features.table(head.feature_id, np.concatenate(anchors))
    return worth_labelling(doubts, features_of, labelled, head.feature_scales, count).tolist()


def needs_of(store: Store, current: Current) -> dict[str, int]:
    """How many examples each label has, if that is too few and no fleet makes up for it."""
    head, personal, counts = current.head, current.personal, store.examples.label_counts()
    is_unaided = store.is_alone() or head.is_untrained or leading_option(personal) is not None
    labels = current.labels if is_unaided else personal.own_labels
    return {label: counts.get(label, 0) for label in labels if counts.get(label, 0) < _ENOUGH}
