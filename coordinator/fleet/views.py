"""Serving an agent that cannot follow a change of labels its heads in the labels that it knows."""

import threading

from ...federation.relabelling import relabelled
from ...federation.run import Run
from ..store import Store

_VIEWS_KEPT = 16


class HeadViews:
    """Heads under earlier labels. One that is no longer here is made again at the device's next check-in."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._views: dict[tuple[str, tuple[str, ...]], tuple[str, bytes]] = {}

    def digest_for(self, store: Store, device: int, run: Run, head: str) -> str:
        """The hash of `head` in the labels that the device knows."""
        known = store.attendance.label_changes(device) if run.earlier_labels else 0
        return (
            self._view(store, head, run.earlier_labels[known])[0] if known < len(run.earlier_labels) else head
        )

    def data(self, store: Store, digest: str, run: Run) -> bytes | None:
        """Another process may have named it, so those of the run's present heads are made if need be."""
        with self._lock:
            found = dict(self._views.values()).get(digest)
        heads = dict.fromkeys([run.served, run.head])
        made = (self._view(store, head, labels) for labels in run.earlier_labels for head in heads)
        return found or next((data for name, data in made if name == digest), None)

    def _view(self, store: Store, head: str, labels: tuple[str, ...]) -> tuple[str, bytes]:
        key = head, labels
        view = self._views.get(key)
        if view is None:
            made = relabelled(store.head(head), labels)
            view = made.sha256, made.data
        with self._lock:
            self._views.pop(key, None)
            self._views[key] = view
            if len(self._views) > _VIEWS_KEPT:
                del self._views[next(iter(self._views))]
        return view
