"""The agent: check in, keep the model current, and do the coordinator's tasks."""

import logging
import random
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from ..models.bundle import Manifest
from ..models.head import Head
from ..protocol.errors import EdgewitError
from ..protocol.messages import CheckIn, DeviceState, Orders, Report, Task
from ..storage.database import StoreError
from ..storage.folders import sole_use
from .client import Client, Refused, Unreachable
from .costs import Costs
from .downloads import drop_other_bundles, fetch_bundle, fetch_head
from .facts import Activity, Link, Revision, Traffic
from .hardware import describe_hardware
from .model import Model
from .store import Store, not_joined
from .training import CannotTrain, Job, Trainer

log = logging.getLogger(__name__)

_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S = 0.2, 30.0
_RETRY_TRAINING_S = 600.0
_ENCODING_SPELL_S = 3.0
_GLANCE_S = 0.25
_HEADS_REMEMBERED = 4

_Result = TypeVar("_Result")


class _Interrupted(Exception):
    """Something on the device changed while the agent was waiting."""


def run_agent(home: Path, until_done: bool, stop: threading.Event) -> None:
    with Store(home) as store, sole_use(home, "agent"):
        store.check()
        link = store.fact(Link)
        if not link.token:
            raise not_joined(home)
        with (
            closing(Client(link.url, link.token, store.note_sent)) as client,
            closing(Trainer(home)) as trainer,
        ):
            Agent(store, client, trainer, stop).run(until_done)


class Agent:
    def __init__(self, store: Store, client: Client, trainer: Trainer, stop: threading.Event) -> None:
        self._store, self._client, self._trainer, self._stop = store, client, trainer, stop
        self._model, self._costs = Model(store), Costs(client)
        self._heads: dict[str, Head] = {}
        self._bundle: tuple[str, Manifest] | None = None
        self._hardware = describe_hardware()
        self._report: Report | None = None
        self._done = False
        self._prepared: tuple[object, bool] = (None, False)
        self._failure: tuple[float, str] = (0.0, "")

    def run(self, until_done: bool) -> None:
        """Work until stopped. Only a refusal that waiting cannot cure ends it with an error."""
        backoff_s = _FIRST_BACKOFF_S
        while not self._stop.is_set():
            try:
                orders = self._turn(until_done)
                if orders.done and until_done:
                    return
                backoff_s = _FIRST_BACKOFF_S
                self._rest(orders.wait_s)
            except _Interrupted:
                continue
            except (Unreachable, Refused, StoreError, OSError) as error:
                if isinstance(error, Refused) and error.status != 404:  # a 404 means that the run moved on
                    self._note("refused", str(error))
                    raise
                self._note("retrying", f"{error} Trying again.")
                self._trainer.close_if_idle()
                self._stop.wait(
                    backoff_s * random.uniform(0.5, 1)
                )  # apart, so that a fleet does not stampede
                backoff_s = min(2 * backoff_s, _LONGEST_BACKOFF_S)

    def _turn(self, until_done: bool) -> Orders:
        state, reason = self._prepare()
        self._send_outbox()
        bundle, head, _ = self._model.current()
        message = CheckIn(
            state=state,
            reason=reason,
            bundle=bundle,
            head=head.sha256,
            done=self._done and not until_done,
            hold=state != "preparing",
            report=self._report,
            hardware=self._hardware,
        )
        orders = self._await(lambda: self._client.post("check-in", message, Orders), self._watch())
        self._report, self._hardware, self._done = None, None, orders.done
        if orders.head != head.sha256 or self._bundle is None or orders.bundle != self._bundle[0]:
            self._model.install(orders.bundle, self._head(orders.head, orders.bundle))
            drop_other_bundles(self._store.bundle_path(orders.bundle))
        self._note("done" if orders.done else state, reason, orders.round)
        if orders.task and state == "ready":
            self._work(orders.task)
        # With --until-done, finish encoding first: the personal part should rest on every example.
        return replace(orders, done=False) if state == "preparing" else orders

    def _prepare(self) -> tuple[DeviceState, str]:
        """Encode new texts for a spell, and say whether the device can train."""
        excuse = self._excuse()
        head = self._model.current().head
        key = self._store.fact(Revision), head.feature_id, head.labels
        if key != self._prepared[0]:
            if not self._encode():
                return "preparing", "It is encoding its texts."
            self._prepared = key, any(label in head.labels for label in self._store.label_counts())
        if not self._prepared[1]:
            return "no_examples", "It has no examples yet."
        return ("sitting_out", excuse) if excuse else ("ready", "")

    def _excuse(self) -> str:
        if find_spec("torch") is None:
            return "It cannot train, because torch is not installed. Install Edgewit's [device] extra."
        return self._failure[1] if time.monotonic() < self._failure[0] else ""

    def _encode(self) -> bool:
        """Returns whether every text now has its features."""
        until = time.monotonic() + _ENCODING_SPELL_S
        with self._costs.spending("encode"):
            while self._model.encode_pending(64):
                if time.monotonic() > until or self._stop.is_set():
                    return False
        self._model.release_encoder()
        self._model.refit()
        return True

    def _work(self, task: Task) -> None:
        head = self._head(task.head, task.bundle)
        if task.kind == "evaluate":
            rival = self._head(task.rival, task.bundle) if task.rival else None
            self._report = Report(task.id, metrics=self._model.evaluate(head, rival))
            return
        erasures = self._store.fact(Revision).erasures
        try:
            with self._costs.spending("train"):
                trained = self._await(lambda: self._trainer.train(Job(task, head.data, 1)), self._check_stop)
        except CannotTrain as error:
            self._failure = time.monotonic() + _RETRY_TRAINING_S, str(error)
            return
        self._costs.note_worker(trained.peak_rss_mb)
        with self._store.transaction():
            if trained.examples and self._store.fact(Revision).erasures == erasures:
                self._store.execute(
                    "INSERT OR IGNORE INTO outbox VALUES (?, ?, ?)", task.id, trained.examples, trained.body
                )
        self._send_outbox()

    def _send_outbox(self) -> None:
        store = self._store
        while pending := store.row("SELECT task, examples, body FROM outbox"):
            try:
                receipt = self._client.upload(*pending)
            except Refused as error:
                if error.status != 404:
                    raise
                log.info("An upload was dropped, because its task no longer exists.")
            else:
                log.info(
                    "An upload of %d examples was %s. %s", pending["examples"], receipt.status, receipt.reason
                )
                self._report = Report(pending["task"], cost=self._costs.settle())
            with store.transaction(durable=False):  # sending it again would do no harm
                store.execute("DELETE FROM outbox WHERE task = ?", pending["task"])
                traffic = store.fact(Traffic)
                store.save(traffic, uploads=traffic.uploads + 1)

    def _head(self, digest: str, bundle: str) -> Head:
        if self._bundle is None or self._bundle[0] != bundle:
            self._bundle = bundle, fetch_bundle(self._client, bundle, self._store.bundle_path(bundle))
        head = self._heads.pop(digest, None) or fetch_head(self._client, digest, self._bundle[1])
        self._heads[digest] = head
        if len(self._heads) > _HEADS_REMEMBERED:
            del self._heads[next(iter(self._heads))]
        return head

    def _note(self, state: str, reason: str, round: int | None = None) -> None:
        """Tell the owner what is going on, in the log and in `status`, when it changes."""
        try:
            before = self._store.fact(Activity)
            now = Activity(state, reason, before.round if round is None else round)
            if (now.state, now.reason) != (before.state, before.reason):
                log.info("%s. %s", state.replace("_", " ").capitalize(), reason)
            if now != before:
                with self._store.transaction(durable=False):
                    self._store.save(now)
        except EdgewitError as error:
            log.error("%s", error)

    def _check_stop(self) -> None:
        if self._stop.is_set():
            raise _Interrupted

    def _watch(self) -> Callable[[], None]:
        """A function to call while idle. It raises once there is something new to tell the coordinator."""
        before = self._store.fact(Revision)

        def glance() -> None:
            self._check_stop()
            self._trainer.close_if_idle()
            if self._store.fact(Revision) != before:
                raise _Interrupted

        return glance

    def _rest(self, wait_s: float) -> None:
        until, glance = time.monotonic() + wait_s, self._watch()
        while (left_s := until - time.monotonic()) > 0:
            self._stop.wait(min(left_s, _GLANCE_S))
            glance()

    def _await(self, work: Callable[[], _Result], glance: Callable[[], None]) -> _Result:
        """Run something that blocks, and leave it to finish alone if `glance` raises meanwhile."""
        future: Future[_Result] = Future()

        def attempt() -> None:
            try:
                future.set_result(work())
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=attempt, daemon=True).start()
        while not wait([future], _GLANCE_S).done:
            glance()
        return future.result()
