"""Following the run's heads: fetching them, installing the served one, and keeping labels in step."""

import time
from collections.abc import Callable

from ...models.bundle import Manifest
from ...models.head import Head
from ...protocol.errors import EdgewitError
from ...protocol.messages import CheckInReply, Task
from ..client import Client
from ..downloads import drop_other_bundles, fetch_bundle, fetch_head, fetch_label_list, fetch_label_means
from ..label_means import save_fleet_means
from ..model import Model
from ..store import Store
from ..store.facts import FleetMeansName
from ..store.labels import follow_labels

_REMEMBERED = 4
_INSTALL_EVERY_S = 0.5


class Heads:
    """`try_out(bundle)` raises unless the device can run that bundle."""

    def __init__(self, store: Store, model: Model, client: Client, try_out: Callable[[str], None]) -> None:
        self._store, self._model, self._client, self._try_out = store, model, client, try_out
        self._installed_at = float("-inf")
        self._put_off: Head | None = None
        self._fetched: dict[str, Head] = {}
        self._bundle: tuple[str, Manifest] | None = None

    def held(self) -> tuple[str, str]:
        """The bundle and the newest served head that the device has, so that it is not told of them again."""
        bundle, head, _ = self._model.current()
        return bundle, (self._put_off or head).sha256

    def follow(self, reply: CheckInReply) -> None:
        """Predict with what the reply names. The head, its labels and the label means change together."""
        store, (bundle, head, _) = self._store, self._model.current()
        new_bundle = self._bundle is None or reply.bundle != self._bundle[0]
        new_means = reply.label_means != store.fact(FleetMeansName).sha256
        new_labels = reply.label_list != self._model.labels().sha256
        is_more_than_a_head = reply.bundle != bundle or new_means or new_labels
        self._put_off = None
        if not (new_bundle or is_more_than_a_head) and reply.head == head.sha256:
            return
        served = self._fetch(reply.head, reply.bundle)
        labels = fetch_label_list(self._client, reply.label_list, served) if new_labels else None
        if labels is None:
            self._check_labels(served)
        if reply.task and not is_more_than_a_head and not self._is_due():
            self._put_off = served
            return
        new_means |= new_labels or reply.bundle != bundle  # or they would stay marked as of the old features
        means = fetch_label_means(self._client, reply.label_means, served) if new_means else None
        if reply.bundle != bundle:  # before the one that works is given up
            self._try_out(reply.bundle)
        with store.transaction(durable=reply.bundle != bundle):  # the old bundle's files are about to go
            if labels is not None:
                follow_labels(store, labels, head.labels, multi_label=served.multi_label)
            if new_means:
                save_fleet_means(store, means, served)
            self._model.install(reply.bundle, served)
        self._installed_at = time.monotonic()
        drop_other_bundles(store.bundle_path(reply.bundle))

    def install_if_due(self) -> None:
        """Call it while idle, since the coordinator will not speak of a head that was put off again."""
        if self._put_off and self._is_due():
            served, self._put_off = self._put_off, None
            self._model.install(self._model.current().bundle, served)
            self._installed_at = time.monotonic()

    def _is_due(self) -> bool:
        """Each new head means fitting the personal part again, which must not hold up quick rounds."""
        return time.monotonic() >= self._installed_at + _INSTALL_EVERY_S

    def for_task(self, digest: str, bundle: str) -> Head:
        head = self._fetch(digest, bundle)
        self._check_labels(head)
        return head

    def rival_for(self, task: Task) -> Head | None:
        return self.for_task(task.rival, task.bundle) if task.rival else None

    def _check_labels(self, head: Head) -> None:
        """All heads that come with one list of labels have its names, which are the stored examples' too."""
        installed = self._model.current().head
        if (head.labels, head.multi_label) != (installed.labels, installed.multi_label):
            raise EdgewitError("The coordinator's heads differ in their labels. Tell its operator.")

    def _fetch(self, digest: str, bundle: str) -> Head:
        if self._bundle is None or self._bundle[0] != bundle:
            self._bundle = bundle, fetch_bundle(self._client, bundle, self._store.bundle_path(bundle))
        head = self._fetched.pop(digest, None) or fetch_head(self._client, digest, self._bundle[1])
        if head.feature_id != self._bundle[1].feature_id:
            raise EdgewitError("The coordinator's head has other features than this run. Tell its operator.")
        self._fetched[digest] = head
        if len(self._fetched) > _REMEMBERED:
            del self._fetched[next(iter(self._fetched))]
        return head
