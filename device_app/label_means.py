"""Label means on a device: its own, for a survey, and the fleet's, to train and to spot strange texts."""

from ..models.head import Head
from ..models.survey import LabelMeans
from ..protocol.settings import Settings
from .store import Store
from .store.facts import FleetMeans, FleetMeansName


def own_means(store: Store, head: Head, settings: Settings) -> tuple[int, LabelMeans] | None:
    """How many examples the device trains on, and their means."""
    with store.snapshot():
        shard = store.shard(head.feature_id, head.labels).trained_on(settings)
        blocks = store.features(head.feature_id, shard.rows.tolist())
        return (len(shard), LabelMeans.of(blocks, shard.labels, head)) if len(shard) else None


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
