"""Label means on a device: its own, for a survey, and the fleet's, to train and to spot strange texts."""

import numpy as np

from ..federation.secure.repeats import redrawn
from ..models.head import Head
from ..models.shard import Shard
from ..models.survey import LabelMeans
from ..protocol.settings import Settings
from .store import Store
from .store.facts import FleetMeans, FleetMeansName, Surveyed


def unsurveyed(store: Store, head: Head, settings: Settings) -> tuple[Shard, Surveyed]:
    """The examples for a secure survey, and the fact to save before they go into it.

    Each is in one survey only. Else two surveys would differ by exactly the examples of a newcomer. A run
    that has lost its means, as in a rollout, gets a fresh draw of them all.
    """
    known, means = store.fact(Surveyed), store.fact(FleetMeansName).sha256
    counted = known.counted if means == known.means else known.sent
    if means is None or known.feature_id != head.feature_id:
        counted = 0
    shard, newest = store.shards.since(head, counted)
    shard = shard.trained_on(settings)
    if known.sent > counted:
        shard = redrawn(shard, np.random.default_rng())
    return shard, Surveyed(head.feature_id, counted, max(newest, counted), means)


def fleet_means(store: Store, head: Head) -> LabelMeans | None:
    """None unless they are of this head's encoder and labels."""
    with store.snapshot():
        name = store.fact(FleetMeansName)
        if (
            name.sha256 is None
            or name.feature_id != head.feature_id
            or name.labels not in (0, len(head.labels))
        ):
            return None
        return LabelMeans.parse(store.fact(FleetMeans).data, head)


def save_fleet_means(store: Store, means: LabelMeans | None, head: Head) -> None:
    with store.transaction(durable=False):
        store.save(FleetMeans(means.data if means else b""))
        store.save(FleetMeansName(means and means.sha256, head.feature_id, len(head.labels)))
