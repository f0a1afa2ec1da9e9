"""The agent's work on the device itself: encoding and training, within the owner's limits."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Literal

from ...models.head import Head
from ...protocol.errors import EdgewitError
from ...protocol.messages import DeviceState, Task
from ...protocol.seeds import stable_hash
from ...texts.text import listed
from ..limits import Limits
from ..model import Model
from ..protection import why_spent
from ..store import Store
from ..store.facts import Contribution, Fact, Guard, Link, Revision, StrategyMemory
from .costs import Costs
from .dispatch import JobRunner
from .limit_checker import LimitChecker
from .waiting import Interrupted
from .worker_process import CannotTrain, Encode, Job, Trained

_RETRY_S = 600.0
_ENCODING_SLICE_S = 3.0
_ENCODED_AT_ONCE = 64


class Work:
    def __init__(
        self, store: Store, model: Model, costs: Costs, stop: threading.Event, whole_process: bool
    ) -> None:
        self._store, self._model, self._costs, self._stop = store, model, costs, stop
        self._worker = JobRunner(store, whole_process, self._watch_link)
        self._limit_checker = LimitChecker(store)
        self._prepared: tuple[Revision, str, tuple[str, ...]] | None = None
        self._no_examples = ""
        self._failures: dict[str, tuple[float, str]] = {}  # when to try again, and the reason
        self._unrunnable = ""
        self._erasures = store.fact(Revision).erasures

    def close(self) -> None:
        self._worker.close()

    def close_if_idle(self) -> None:
        self._worker.close_if_idle()

    def sit_out_reason(self, *, about_to_work: bool = False) -> str:
        """Why the device will not train now, or nothing."""
        if about_to_work:
            self._costs.charge()
        if reason := self._limit_checker.sit_out_reason(about_to_work=about_to_work) or self._failure(
            "encode"
        ):
            return reason
        return (
            self._failure("train")
            or self._failure("task")
            or self._unrunnable
            or why_spent(self._store.fact(Guard))
        )

    def prepare(self) -> tuple[DeviceState, str]:
        """Encode new texts for a few seconds, and say whether the device can train."""
        self._costs.charge()
        head = self._model.current().head
        revision = self._store.fact(Revision)
        if revision.erasures != self._erasures:  # a failure's reason could quote a forgotten text
            self._erasures, self._failures = revision.erasures, {}
        key = revision, head.feature_id, head.labels
        if key != self._prepared:
            if unfinished := self._encode(head.feature_id):
                return unfinished
            self._prepared, self._no_examples = (
                key,
                _why_no_examples(self._store, head),
            )
        if self._no_examples:
            return "no_examples", self._no_examples
        reason = self.sit_out_reason()
        return ("sitting_out", reason) if reason else ("ready", "")

    def refuse(self, reason: str) -> None:
        """Sit out for a while, rather than hold up one task after another."""
        self._failures["task"] = time.monotonic() + _RETRY_S, reason

    def train(self, task: Task, head: Head) -> tuple[Trained, list[Fact]] | None:
        """The delta, and the facts to save if it is sent. If the worker fails, the device sits out."""
        limits, memory = self._store.fact(Limits), self._store.fact(StrategyMemory)
        key = stable_hash(
            task.run,
            task.resets,
            task.bundle,
            task.settings.strategy,
            len(head.labels),
            *([1] if task.allowance else []),
        )
        remembered = memory.before if memory.round == task.round else memory.tensors
        job = Job(task, head.data, limits.threads, remembered if memory.key == key else b"")
        trained = self._do("train", limits, lambda: self._worker.train(job))
        if trained is None or not trained.examples:
            return None
        facts: list[Fact] = [self.contribution(task)]
        if trained.memory or memory.tensors:
            facts.append(StrategyMemory(key, trained.memory, task.round, job.memory))
        return trained, facts

    def contribution(self, task: Task) -> Contribution:
        """Examples that came after `prepare` may have had no features yet, so they stay news.

        Under `text_privacy`, those that have changed since they were counted have yet to have their say.
        """
        before, revision = (
            self._store.fact(Contribution),
            self._prepared[0].examples if self._prepared else None,
        )
        counted = before.counted if task.allowance and task.kind == "train" else revision
        period = (task.period or before.period) if counted == revision else 0
        return Contribution(revision, before.never and task.kind != "train", counted, period)

    def try_out(self, bundle: str) -> None:
        """Raise unless this device can run the bundle."""
        try:
            tried = self._worker.encode(Encode(0, 1, bundle))
        except CannotTrain as error:
            self._costs.charge(self._worker.take_unreported_cpu_s())
            self._unrunnable = "The new bundle does not run here, so the old one stays."
            raise EdgewitError(f"{self._unrunnable} {error}") from None
        self._worker.drop_encoder()
        self._costs.charge(tried.cpu_s)

    def note_in_step(self) -> None:
        """The device has the run's bundle."""
        self._unrunnable = ""

    def _do(
        self, work: Literal["encode", "train"], limits: Limits, ask: Callable[[], Trained]
    ) -> Trained | None:
        with self._costs.spending(work, limits) as usage:
            try:
                answer = ask()
            except CannotTrain as error:
                self._failures[work] = time.monotonic() + _RETRY_S, str(error)
                return None
            finally:
                usage.cpu_s += self._worker.take_unreported_cpu_s()
            usage.cpu_s += answer.cpu_s
        self._costs.note_worker(answer)
        return answer

    def _failure(self, work: str) -> str:
        retry_at, reason = self._failures.get(work, (0.0, ""))
        return reason if time.monotonic() < retry_at else ""

    def _watch_link(self) -> None:
        if self._stop.is_set() or not self._store.fact(Link).token:
            raise Interrupted

    def _encode(self, feature_id: str) -> tuple[DeviceState, str] | None:
        """Returns the device's state if some text is still without its features."""
        until, reason = time.monotonic() + _ENCODING_SLICE_S, ""
        while self._store.features.unencoded(feature_id, 1):
            if reason := self._limit_checker.sit_out_reason(about_to_work=True) or self._failure("encode"):
                break
            if time.monotonic() > until or self._stop.is_set():
                self._worker.drop_encoder()
                return "preparing", "It is encoding its texts."
            limits = self._store.fact(Limits)
            self._do("encode", limits, partial(self._worker.encode, Encode(_ENCODED_AT_ONCE, limits.threads)))
        self._worker.end_encoding()
        self._model.refit()
        return ("sitting_out", reason) if reason else None


def _why_no_examples(store: Store, head: Head) -> str:
    counts, labels = store.examples.label_counts(), head.labels
    if any(label in labels for label in counts) or (
        head.multi_label and store.examples.count_untagged(labels)
    ):
        return ""
    if not counts:
        return "It has no examples yet."
    return (
        f"Its {sum(counts.values()):,} examples have other labels ({listed(list(counts))}) "
        f"than this run's ({listed(labels)})."
    )
