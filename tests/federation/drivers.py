"""The same steps under both of their drivers, an event at a time. Each delta is one value everywhere."""

import secrets
import time
from typing import NamedTuple

import numpy as np

from edgewit.coordinator import tokens
from edgewit.coordinator.enrolment import enrol
from edgewit.coordinator.fleet import Fleet
from edgewit.federation.answers import Answer
from edgewit.federation.ledger import Checkpoint
from edgewit.federation.memory_ledger import MemoryLedger
from edgewit.federation.queries.validation import tensors_of
from edgewit.federation.rounds import next_step
from edgewit.federation.run import Run
from edgewit.models.head import Head
from edgewit.protocol.messages import CheckIn, Enrolment
from edgewit.protocol.tensors import pack


class Task(NamedTuple):
    device: str
    round: int
    kind: str
    id: str = ""


def filled(head, value):
    return {name: np.full_like(tensor, value) for name, tensor in head.tensors.items()}


class InMemory:
    def __init__(self, settings, devices):
        head = Head.blank(["a", "b"], "f", 1)
        run = Run(id="", settings=settings, labels=head.labels, bundle="", head=head.sha256)
        self._ledger = MemoryLedger(run, Checkpoint(0, head), devices)
        self.tasks, self.records = [], {}

    def run(self):
        return self._ledger.run

    def head(self):
        return self._ledger.latest.head

    def tick(self):
        while step := next_step(self.run(), self._ledger, time.time()):
            self._ledger.apply(step)
            self.tasks += [
                Task(name, phase.round, phase.kind) for phase, names, *_ in step.asked for name in names
            ]
            if step.record:
                self.records[step.record.number] = step.record

    def upload(self, task, value):
        self._take(
            task, "refused" if np.isnan(value) else Answer(task.device, filled(self.head(), value), 10)
        )

    def report(self, task, metrics):
        self._take(task, Answer(task.device, tensors_of(metrics)))

    def _take(self, task, answer):
        if task.round == self.run().round_of(task.kind):
            self._ledger.take(task.kind, task.device, answer)


class InStore:
    def __init__(self, store, devices):
        self._store, self._fleet, self._holders, self.tasks = store, Fleet(store), {}, []
        for name in devices:
            token = enrol(store, Enrolment(name, secrets.token_hex(16)), "").token
            self._holders[name] = tokens.authenticate(store, token, "device")

    @property
    def records(self):
        return {record.number: record for record in self._store.rounds()}

    def run(self):
        return self._store.run()

    def head(self):
        return self._store.head(self.run().head)

    def restart(self):
        self._fleet = Fleet(self._store)

    def check_in(self, name, state="ready", **fields):
        task = (
            self._fleet.check_in(self._holders[name], CheckIn(state, bundle=self.run().bundle, **fields))
            .result()
            .task
        )
        if task and Task(name, task.round, task.kind, task.id) not in self.tasks:
            self.tasks.append(Task(name, task.round, task.kind, task.id))

    def tick(self):
        for _ in range(2):  # devices that missed a deadline are not ready until they have checked in
            self._fleet.tick()
            for name in self._holders:
                self.check_in(name)

    def upload(self, task, value):
        body = pack(filled(self.head(), value))
        return self._fleet.upload(self._holders[task.device].device, task.id, 10, body).result().status

    def report(self, task, metrics):
        self._fleet.upload(
            self._holders[task.device].device, task.id, None, pack(tensors_of(metrics))
        ).result()
