"""A head's results on a device's held-out examples, alone and with a personal part fitted to the rest.

Every device does this in every round, so that personal part has a smaller budget than the one that predicts.
"""

import numpy as np

from ...protocol.messages import Metrics
from ..head import Head
from ..metrics import cross_entropy, score, tally
from ..shard import Shard
from ..survey import LabelMeans
from .anchors import Source
from .fitting import FitSize, fit_personal

QUICK = FitSize(examples=512, anchors=64)


def validate(
    head: Head, rival: Head | None, shard: Shard, source: Source, fleet: LabelMeans | None
) -> Metrics | None:
    """None unless some examples are held out."""
    if not shard.held_out.any():
        return None
    shard = shard.as_used(len(head.labels))
    held, personal = (
        shard[shard.held_out],
        fit_personal(head, shard[~shard.held_out], source, fleet, size=QUICK),
    )

    def logits(features: np.ndarray) -> np.ndarray:
        own = personal.logits(head.outputs(features), features)
        return np.stack([head.logits(features), own, (rival or head).logits(features)], axis=1)

    shared, own, rivals = source.table(logits, held.rows).swapaxes(0, 1)
    true, said, hits = tally(shared, held.labels)
    return Metrics(
        examples=len(held),
        loss=cross_entropy(shared.astype(np.float32), held.labels),
        f1=score(shared, held.labels).macro_f1,
        personal_loss=cross_entropy(own, held.labels),
        personal_f1=score(own, held.labels).macro_f1,
        rival_loss=rival and cross_entropy(rivals.astype(np.float32), held.labels),
        by_label=tuple(np.column_stack([hits, true - hits, said - hits]).ravel().tolist()),
    )
