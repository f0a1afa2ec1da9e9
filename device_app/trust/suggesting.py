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

FeaturesOf = Callable[[np.ndarray], np.ndarray]


def suggest(
    store: Store, model: Model, texts: Sequence[str] | None, count: int, progress: Progress
) -> list[str]:
    """Of the `texts` that are no examples yet, or with None of the stored ones that wait to be rated."""
    if texts is not None:
        texts = list(dict.fromkeys(texts))
        texts, current = [texts[place] for place in store.examples.places_of_unknown(texts)], model.current()
        features_of = model.encoder(current.bundle).encode(texts, progress, side_by_side=True).__getitem__
        order = best_first(store, model, current, _doubts(current, texts, features_of), features_of, count)
        return [texts[place] for place in order[:count]]
    if not store.examples.count_unrated():
        raise EdgewitError("No stored text waits to be rated. Give some texts, or a --file.")
    model.encode_pending(2**62, progress, side_by_side=True)
    with store.snapshot():
        return store.examples.texts(best_stored(store, model, count)[:count])


def best_stored(store: Store, model: Model, count: int) -> np.ndarray:
    """The ids of all encoded texts that wait to be rated, in the order of `best_first`."""
    current = model.current()
    ids = store.examples.unrated(current.head.feature_id)

    def features_of(places: np.ndarray) -> np.ndarray:
        return store.features.table(current.head.feature_id, ids[places])

    doubts = _doubts(current, store.examples.texts(ids), features_of)
    return ids[best_first(store, model, current, doubts, features_of, count)]


def _doubts(current: Current, texts: Sequence[str], features_of: FeaturesOf) -> np.ndarray:
    doubts = np.ones(len(texts))
    for block in blocks(len(texts) if current.labels else 0):
        features = features_of(np.arange(len(texts))[block])
        doubts[block] = doubts_of(current, features, current.options(features, texts[block]))
    return doubts


def doubts_of(current: Current, features: np.ndarray, options: np.ndarray) -> np.ndarray:
    """How much each text's label would tell, from the probabilities of its `options`."""
    if current.personal.shares.size <= 1:
        return np.ones(len(features))
    return current.personal.informativeness(current.head.outputs(features), options)


def best_first(
    store: Store, model: Model, current: Current, doubts: np.ndarray, features_of: FeaturesOf, count: int
) -> list[int]:
    """The places of all texts, of which the first `count` are also unlike each other."""
    head, labelled = current.head, np.empty((0, current.head.width), np.float32)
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
