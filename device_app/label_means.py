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


class FleetMeansCache:
    """Follows the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._means: LabelMeans | None = None

    def name(self) -> str | None:
        return self._store.fact(FleetMeansName).sha256

    def for_head(self, head: Head) -> LabelMeans | None:
        with self._store.snapshot():
            name = self._store.fact(FleetMeansName)
            if name.sha256 is None or name.feature_id != head.feature_id:
                return None
            if self._means is None or self._means.sha256 != name.sha256:
                self._means = LabelMeans.parse(self._store.fact(FleetMeans).data, head)
        return self._means

    def save(self, means: LabelMeans | None, head: Head) -> None:
        with self._store.transaction(durable=False):
            self._store.save(FleetMeans(means.data if means else b""))
            self._store.save(FleetMeansName(means and means.sha256, head.feature_id))
