"""Serving an agent that cannot follow a change of labels its heads in the labels that it knows."""

import threading

from ...federation.relabelling import relabelled
from ...federation.run import Run
from ..store import Store

_VIEWS_KEPT = 16


class HeadViews:
    """Heads under earlier labels. One that is no longer here is made again at the device's next check-in."""

    def __init__(self, store: Store) -> None:
        self._store, self._lock = store, threading.Lock()
        self._views: dict[tuple[str, tuple[str, ...]], tuple[str, bytes]] = {}

    def digest_for(self, device: int, run: Run, head: str) -> str:
        """The hash of `head` in the labels that the device knows."""
        known = self._store.attendance.label_changes(device) if run.earlier_labels else 0
        if known >= len(run.earlier_labels):
            return head
        key = head, run.earlier_labels[known]
        view = self._views.get(key)
        if view is None:
            made = relabelled(self._store.head(head), key[1])
            view = made.sha256, made.data
        with self._lock:
            self._views.pop(key, None)
            self._views[key] = view
            if len(self._views) > _VIEWS_KEPT:
                del self._views[next(iter(self._views))]
        return view[0]

    def data(self, digest: str) -> bytes | None:
        with self._lock:
            return dict(self._views.values()).get(digest)
