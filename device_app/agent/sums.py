"""Answering the tasks of sums. An answer is made once, and repeated if its task comes again."""

import logging

from ...federation.secure.forms import Figures
from ...federation.secure.inputs import form_for, survey_input, training_input, validation_input
from ...federation.secure.masks import SumError
from ...federation.secure.participant import Participant, context_of
from ...models.head import Head
from ...models.survey import LabelMeans
from ...protocol.messages import Report, Task, as_line
from ...protocol.tensors import unpack
from ..client import Client
from ..label_means import means_of, unsurveyed
from ..model import Model
from ..protection import charge
from ..store import Store
from ..store.facts import Guard, Revision
from .costs import Costs
from .heads import Heads
from .heartbeat import Heartbeats
from .work import Work

log = logging.getLogger(__name__)


class Sums:
    def __init__(
        self,
        store: Store,
        client: Client,
        model: Model,
        heads: Heads,
        work: Work,
        costs: Costs,
        heartbeats: Heartbeats,
    ) -> None:
        self._store, self._client, self._model = store, client, model
        self._heads, self._work, self._costs, self._heartbeats = heads, work, costs, heartbeats
        self._participant: Participant | None = None
        self._task, self._erasures = "", 0
        self._answer: Report | bytes = b""

    def answer(self, task: Task) -> Report | None:
        """Send a masked input. Anything else is returned, to go with the next check-in."""
        if task.id != self._task:
            self._erasures = self._store.fact(Revision).erasures
            try:
                self._answer = self._make(task)
            except SumError as error:
                log.info("The device has dropped out of a sum, because %s.", error)
                self._answer = Report(task.id, declined=as_line(f"It dropped out, because {error}."))
            self._task = task.id
        if isinstance(self._answer, Report):
            return self._answer
        if self._store.fact(Revision).erasures != self._erasures:
            return Report(task.id, declined="It dropped out, because its examples have changed.")
        receipt = self._client.upload(task.id, None, self._answer)
        log.info("A masked input was %s", f"{receipt.status}. {receipt.reason}".rstrip())
        if task.kind != "train":
            return None
        self._store.outbox.finish(task.id, self._client.url)
        return Report(task.id, cost=self._costs.settle())

    def _make(self, task: Task) -> Report | bytes:
        assert task.sum
        if task.kind == "keys":
            return self._begin(task)
        participant, context, brief = self._participant, context_of(task), task.brief
        if participant is None or brief is None:
            raise SumError("it has restarted since it made its keys")
        if task.kind == "shares":
            return Report(task.id, sealed=participant.share(task.sum, context, brief))
        if task.kind == "unmask":
            return Report(task.id, shares=participant.unmask(context, brief))
        head = self._heads.for_task(task.head, task.bundle)
        form = form_for(task.sum, task.settings, head)
        participant.check_context(context)  # before any work, and any use of its figures
        masked = participant.mask(context, brief, form.noised(form.encode(self._input(task, head))))
        if form.noise:
            charge(self._store, form.noise)
        return form.pack(masked)

    def _begin(self, task: Task) -> Report:
        assert task.sum
        self._participant = None
        if task.sum.purpose == "survey":
            head = self._heads.for_task(task.head, task.bundle)
            if not len(unsurveyed(self._store, head, task.settings)[0]):
                return Report(task.id, declined="It has no news for a survey.")
        self._participant = Participant(self._store.fact(Guard).floor)
        return Report(task.id, keys=self._participant.keys)

    def _input(self, task: Task, head: Head) -> Figures:
        assert task.sum
        store, settings = self._store, task.settings
        if task.sum.purpose == "evaluate":
            return validation_input(self._model.evaluate(head, self._heads.rival_for(task)))
        if task.sum.purpose == "train":
            with self._heartbeats.during(task.id):
                trained = self._work.train(task, head)
            if trained is None:
                raise SumError("it could not train")
            return training_input(trained.examples, unpack(trained.body), settings)
        with store.snapshot():
            shard, surveyed = unsurveyed(store, head, settings)
            if not len(shard):
                raise SumError("its examples have changed")
            means = LabelMeans.parse(means_of(store, head, shard).data, head)
        store.save(surveyed)
        return survey_input(len(shard), means, not surveyed.counted, settings)
