"""Answering tasks. Whatever the query, and masked or not, an answer is made once and leaves by one route."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from ...federation.aggregation.sender import answers_to
from ...federation.answers import Update
from ...federation.queries.interface import OwnExamples
from ...federation.secure.keyring import Keyring
from ...models.head import Head
from ...protocol.messages import Metrics, Report, Task
from ...protocol.tensors import pack, unpack
from ..client import Client, Refused
from ..downloads import fetch_blob
from ..label_means import unsurveyed as unsurveyed_examples
from ..model import Model
from ..protection import charge, public_keys
from ..store import Store
from ..store.facts import Fact, Guard, Keys, Link, Revision
from ..store.outbox import PendingUpload
from .costs import Costs
from .heads import Heads
from .heartbeat import Heartbeats
from .work import Work

log = logging.getLogger(__name__)


class Parts(NamedTuple):
    """What the agent works with."""

    store: Store
    client: Client
    model: Model
    heads: Heads
    work: Work
    costs: Costs
    heartbeats: Heartbeats


class Answers:
    """Its methods return any report that is to go with the next check-in."""

    def __init__(self, parts: Parts) -> None:
        self._parts, self._store = parts, parts.store
        self._last: tuple[PendingUpload, int] | None = None  # with `_erasures` when it was made

    def answer(self, task: Task) -> Report | None:
        """Only a delta waits in the outbox. Any other lost answer is sent when its task comes again."""
        store, erasures = self._store, self._erasures(task)
        if self._last and (self._last[0].task, self._last[1]) == (task.id, erasures):
            return self._send(self._last[0], task.kind)
        self._last, name = None, store.fact(Link).name
        own = _ThisDevice(self._parts, task, [name])
        answer = answers_to(task, own).get(name)
        if answer is None or isinstance(answer, str):
            return Report(task.id, declined=answer) if answer else None
        upload = PendingUpload(task.id, answer.examples, pack(answer.tensors))
        is_delta = task.kind == "train" and task.sum is None
        with store.transaction(durable=bool(own.facts)):
            if self._erasures(task) != erasures or not store.fact(Link).token:
                return None
            for fact in own.facts:
                store.save(fact)
            if is_delta:
                store.outbox.add(upload)
        if is_delta:
            return self.send_outbox()
        self._last = upload, erasures
        return self._send(upload, task.kind)

    def send_outbox(self) -> Report | None:
        report = None
        while pending := self._store.outbox.first():
            report = self._send(pending, "train") or report
        return report

    def _erasures(self, task: Task) -> int:
        """An answer is not sent once this has changed. A member's signature and share hold no examples."""
        return 0 if task.sum and task.kind != task.sum.purpose else self._store.fact(Revision).erasures

    def _send(self, upload: PendingUpload, kind: str) -> Report | None:
        client, receipt = self._parts.client, None
        try:
            receipt = client.upload(*upload)
            log.info("Its answer to the task %s was %s", kind, f"{receipt.status}. {receipt.reason}".rstrip())
        except Refused as error:
            if error.status != 404:
                raise
            log.info("An upload was dropped, because its task no longer exists.")
        if kind != "train":
            return None
        self._store.outbox.finish(upload.task, client.url)
        return receipt and Report(upload.task, cost=self._parts.costs.settle())


@dataclass
class _ThisDevice:
    """A `federation.queries.interface.Cohort` of one. Its `facts` are saved only if its answer leaves."""

    parts: Parts
    task: Task
    names: list[str]
    facts: list[Fact] = field(default_factory=list)
    _surveyed: tuple[Fact, ...] = ()

    @property
    def head(self) -> Head:
        return self.parts.heads.for_task(self.task.head, self.task.bundle)

    @property
    def floor(self) -> int:
        return self.parts.store.fact(Guard).floor

    def examples(self, *, unsurveyed: bool = False) -> Iterator[OwnExamples]:
        store, head, settings, is_first = self.parts.store, self.head, self.task.settings, True
        with store.snapshot():
            if unsurveyed:
                shard, surveyed = unsurveyed_examples(store, head, settings)
                self._surveyed, is_first = (surveyed,), not surveyed.counted
            else:
                shard = store.shards.whole(head.feature_id, head.labels).trained_on(settings)
            if len(shard):
                yield OwnExamples(
                    self.names[0],
                    shard,
                    store.features.blocks(head.feature_id, shard.rows.tolist()),
                    is_first,
                )

    def note_surveyed(self) -> None:
        self.facts += self._surveyed

    def train(self) -> list[Update]:
        with self.parts.heartbeats.during(self.task.id):
            done = self.parts.work.train(self.task, self.head)
        if done is None:
            return []
        trained, facts = done
        self.facts += facts
        return [Update(self.names[0], trained.examples, unpack(trained.body))]

    def validate(self) -> list[tuple[str, Metrics | None]]:
        rival = self.parts.heads.rival_for(self.task)
        return [(self.names[0], self.parts.model.evaluate(self.head, rival))]

    def charge(self, noise: float) -> None:
        charge(self.parts.store, noise)

    def keyring(self, name: str) -> Keyring:
        public_keys(self.parts.store)
        return self.parts.store.fact(Keys).keyring

    def keep(self, name: str, keyring: Keyring) -> None:
        self.parts.store.save(Keys(keyring, used=True))

    def fetch(self, digest: str, cap: int) -> bytes:
        return fetch_blob(self.parts.client, digest, cap)
