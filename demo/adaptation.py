"""What diversity adaptation does for one of the demo's people."""

from pathlib import Path

import msgspec
import numpy as np

from ..device_app.model import Model
from ..device_app.store import Store
from ..models.arrays.fused import softmax
from ..models.objectives.adaptation import adapting_offsets


class Adapted(msgspec.Struct, frozen=True):
    """Of a person's texts, the share that they find funny and the share that the shared head does.

    To train that head, their device multiplies its odds of funny by about this `factor`, noise aside.
    """

    own_share: float
    head_share: float
    factor: float


def adaptation_of(home: Path) -> Adapted:
    with Store(home) as store:
        head = Model(store).current().head
        shard = store.shards.whole(head)
        given = softmax(head.logits(store.features.table(head.feature_id, shard.rows))).sum(axis=0)
    chosen = np.bincount(shard.labels, minlength=2)
    [log_factor] = np.diff(adapting_offsets(chosen, given, noise=1, beta=-1))
    figures = chosen[1] / len(shard), given[1] / len(shard), np.exp(log_factor)
    return Adapted(*(round(float(each), 2) for each in figures))
