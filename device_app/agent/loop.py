"""The agent's conversation with the coordinator: check in, keep the model current, answer tasks."""

import logging
import random
import threading
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from msgspec.structs import replace

from ...federation.capabilities import own_capabilities
from ...models.bundle import Manifest
from ...models.head import Head
from ...protocol.errors import EdgewitError
from ...protocol.messages import CheckIn, Orders, Report, Task
from ...storage.folders import sole_use
from ..client import Client, Refused
from ..downloads import drop_other_bundles, fetch_bundle, fetch_head, fetch_label_means
from ..hardware import describe_hardware
from ..label_means import own_means, save_fleet_means
from ..limits import Limits
from ..model import Model
from ..store import Store, not_joined
from ..store.facts import Activity, FleetMeansName, Link, Revision
from .costs import Costs
from .heartbeat import heartbeat
from .waiting import Interrupted, rest, wait_for
from .work import Work
from .worker_process import without_details

log = logging.getLogger(__name__)

_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S = 0.2, 30.0
_PASSING_REFUSALS = (400, 404)
"""A request that was spoilt on its way, and one for something that the run has moved on from."""

_HEADS_REMEMBERED = 4
_INSTALL_EVERY_S = 0.5
_REPEAT_S = 1.0
"""The least time between answers that tell the device nothing new."""


def run_agent(home: Path, until_done: bool, stop: threading.Event) -> None:
    with Store(home) as store, sole_use(home, "agent"):
        store.check()
        link = store.fact(Link)
        if not link.token:
            raise not_joined(home)
        with (
            closing(Client(link.url, link.token, store.note_sent, link.fingerprint)) as client,
            closing(Agent(store, client, stop)) as agent,
        ):
            agent.run(until_done)


class Agent:
    def __init__(self, store: Store, client: Client, stop: threading.Event) -> None:
        self._store, self._client, self._stop = store, client, stop
        self._model, self._costs = Model(store), Costs(store, client)
        self._work = Work(store, self._model, self._costs, stop)
        self._installed_at = float("-inf")
        self._heads: dict[str, Head] = {}
        self._bundle: tuple[str, Manifest] | None = None
        self._hardware = describe_hardware()
        self._capabilities: tuple[str, ...] | None = (*own_capabilities(), "heartbeat")
        self._report: Report | None = None
        self._told: tuple[str, str] | None = None
        self._done, self._sit_out_reason = False, ""

    def close(self) -> None:
        self._work.close()
        self._costs.close()

    def run(self, until_done: bool) -> None:
        """Work until stopped. Only a refusal that waiting cannot cure ends it with an error."""
        backoff_s, last = _FIRST_BACKOFF_S, None
        while not self._stop.is_set():
            try:
                started = time.monotonic()
                orders, poll = self._turn(until_done)
                if orders.done and until_done:
                    return
                backoff_s = _FIRST_BACKOFF_S
                news = orders.head, orders.done, orders.task, self._told
                least_s, last = started + _REPEAT_S - time.monotonic() if news == last else 0, news
                rest(max(orders.wait_s, least_s), self._stop, poll)
            except Interrupted:
                continue
            except (EdgewitError, OSError) as error:
                if isinstance(error, Refused) and error.status not in _PASSING_REFUSALS:
                    self._note("refused", str(error))
                    raise
                self._note("retrying", f"{self._explain(error)} Trying again.")
                self._work.close_if_idle()
                self._stop.wait(backoff_s * random.uniform(0.5, 1))  # so that a fleet does not stampede
                backoff_s = min(2 * backoff_s, _LONGEST_BACKOFF_S)

    def _explain(self, error: Exception) -> str:
        if not isinstance(error, OSError):
            return str(error)
        return f"Cannot use {self._store.home}: {error.strerror or error}. Check its disk's free space."

    def _turn(self, until_done: bool) -> tuple[Orders, Callable[[], None]]:
        """One check-in and its task. Also returns what to poll while waiting for the next."""
        before = self._owners_facts()
        state, reason = self._work.prepare()
        sit_out_reason = reason if state == "sitting_out" else ""
        poll = self._watch(before, sit_out_reason)
        if (
            sit_out_reason != self._sit_out_reason
        ):  # the owner should not have to wait for a held check-in to learn it
            self._sit_out_reason = sit_out_reason
            self._note(state, reason)
        self._send_outbox()
        bundle, head, _ = self._model.current()
        message = CheckIn(
            state=state,
            reason=without_details(reason),
            bundle=bundle,
            head=head.sha256,
            done=self._done and not until_done,
            # A change of state is answered at once, so that the owner hears how it went.
            hold=state != "preparing" and (state, reason) == self._told,
            report=self._report,
            hardware=self._hardware,
            capabilities=self._capabilities,
        )
        self._told = None
        orders = wait_for(lambda: self._check_in(message), poll)
        self._told = state, reason
        self._report, self._hardware, self._done = None, None, orders.done
        # Each new head means fitting the personal part again, which must not hold up quick rounds.
        can_wait = orders.task is not None and time.monotonic() < self._installed_at + _INSTALL_EVERY_S
        new_bundle = self._bundle is None or orders.bundle != self._bundle[0]
        if new_bundle or (orders.head != head.sha256 and not can_wait):
            served = self._head(orders.head, orders.bundle)
            if orders.bundle != bundle:  # before the one that works is given up
                self._work.try_out(orders.bundle)
            self._model.install(orders.bundle, served)
            self._installed_at = time.monotonic()
            drop_other_bundles(self._store.bundle_path(orders.bundle))
        if orders.label_means != self._store.fact(FleetMeansName).sha256:
            served = self._head(orders.head, orders.bundle)
            save_fleet_means(self._store, fetch_label_means(self._client, orders.label_means, served), served)
        self._work.note_in_step()
        if orders.unable:
            state, reason = "unable", orders.unable
        self._note("done" if orders.done and not orders.unable else state, reason, orders.round)
        # The check-in may have been held for a while. If the device must now sit out, the next one says so.
        if orders.task and state == "ready" and not self._work.sit_out_reason(about_to_work=True):
            self._answer(orders.task)
        # With --until-done, finish encoding first: the personal part should rest on every example.
        return replace(orders, done=False) if state == "preparing" else orders, poll

    def _check_in(self, message: CheckIn) -> Orders:
        try:
            return self._client.post("check-in", message, Orders)
        except Refused as error:
            if message.capabilities is None or "unknown field `capabilities`" not in str(error):
                raise
        self._capabilities = None  # a coordinator of the first release, which asks only what any agent can do
        return self._check_in(replace(message, capabilities=None))

    def _answer(self, task: Task) -> None:
        head = self._head(task.head, task.bundle)
        if task.kind == "evaluate":
            rival = self._head(task.rival, task.bundle) if task.rival else None
            self._report = Report(task.id, metrics=self._model.evaluate(head, rival))
        elif task.kind == "survey":
            # It needs no outbox: if it is lost, the task comes again, and the answer is quick to make.
            if own := own_means(self._store, head, task.settings):
                receipt = self._client.upload(task.id, own[0], own[1].data)
                log.info("Its label means were %s", f"{receipt.status}. {receipt.reason}".rstrip())
        else:
            with heartbeat(self._client, task.id):
                self._work.train(task, head)
            self._send_outbox()

    def _send_outbox(self) -> None:
        while pending := self._store.next_upload():
            try:
                receipt = self._client.upload(*pending)
            except Refused as error:
                if error.status != 404:
                    raise
                log.info("An upload was dropped, because its task no longer exists.")
            else:
                verdict = f"{receipt.status}. {receipt.reason}".rstrip()
                log.info("A delta from %d examples was %s", pending.examples, verdict)
                self._report = Report(pending.task, cost=self._costs.settle())
            self._store.finish_upload(pending.task)

    def _head(self, digest: str, bundle: str) -> Head:
        if self._bundle is None or self._bundle[0] != bundle:
            self._bundle = bundle, fetch_bundle(self._client, bundle, self._store.bundle_path(bundle))
        head = self._heads.pop(digest, None) or fetch_head(self._client, digest, self._bundle[1])
        if head.labels != self._model.current().head.labels or head.feature_id != self._bundle[1].feature_id:
            raise EdgewitError(
                "The coordinator's head has other labels or features than this run. Tell its operator."
            )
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
                log.info("%s", f"{state.replace('_', ' ').capitalize()}. {reason}".rstrip())
            if now != before:
                with self._store.transaction(durable=False):
                    self._store.save(now)
        except EdgewitError as error:
            log.error("%s", error)

    def _owners_facts(self) -> object:
        return self._store.fact(Revision), self._store.fact(Limits)

    def _watch(self, before: object, sit_out_reason: str) -> Callable[[], None]:
        """A function to call while idle. It raises once there is something new to tell the coordinator."""

        def poll() -> None:
            self._work.close_if_idle()
            if self._stop.is_set() or self._owners_facts() != before:
                raise Interrupted
            if sit_out_reason and self._work.sit_out_reason() != sit_out_reason:
                raise Interrupted

        return poll
