"""The agent's conversation with the coordinator: check in, keep the model current, answer tasks."""

import logging
import random
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from ...federation.strategies import installed
from ...protocol.errors import EdgewitError
from ...protocol.messages import CheckIn, CheckInReply, DeviceState, Report, Task, is_owed
from ...storage.database import StoreError
from ...storage.folders import sole_use
from ..client import Client, Refused
from ..enrolment.identity import has_moved, note_copy, note_place
from ..enrolment.link import client_for
from ..hardware import describe_hardware
from ..limits import Limits, spent_today
from ..model import Model
from ..protection import (
    follow_budget,
    follow_terms,
    public_keys,
    renew_keys,
    why_exposed,
    why_refused,
    why_too_few,
)
from ..store import Store
from ..store.facts import Consent, Contribution, Guard, Link, Revision
from .activity import explain, note
from .answers import Answers, Parts
from .costs import Costs
from .cpu_clock import CpuClock
from .heads import Heads
from .heartbeat import Heartbeats
from .limit_checker import spent_budget
from .waiting import POLL_S, RESTING_POLL_S, Interrupted, Waiter, rest
from .work import Work
from .worker_process import without_details

log = logging.getLogger(__name__)

_FIRST_BACKOFF_S, _LONGEST_BACKOFF_S = 0.2, 30.0
_PASSING_REFUSALS = (400, 404)
"""A request that was spoilt on its way, and one for something that the run has moved on from."""

_NO_EXAMPLES = "It has no examples with this run's labels."
"""The owner's own reason may count examples of other runs, which are not this coordinator's business."""

_SPENT_CPU_SHARE, _LONGEST_THRIFT_S = 0.001, 3600.0
_PATIENCE = 3
"""With `until_done`, it hears so many times in a row that the run waits for others, before it believes it."""

_REPEAT_S = 1.0
"""The least time between answers that tell the device nothing new."""


def run_agent(home: Path, until_done: bool, stop: threading.Event, whole_process: bool) -> None:
    clock = CpuClock(whole_process)
    with Store(home) as store, sole_use(home, "agent"):
        store.check()
        with closing(client_for(store)) as client, closing(Agent(store, client, stop, clock)) as agent:
            note_place(store)
            agent.run(until_done)


class Agent:
    def __init__(self, store: Store, client: Client, stop: threading.Event, clock: CpuClock) -> None:
        self._store, self._client, self._stop, self._clock = store, client, stop, clock
        self._model, self._costs = Model(store), Costs(store, client, clock)
        self._work = Work(store, self._model, self._costs, stop, clock.whole_process)
        self._heads = Heads(store, self._model, client, self._work.try_out)
        self._heartbeats, self._waiter = Heartbeats(client), Waiter()
        self._answers = Answers(
            Parts(store, client, self._model, self._heads, self._work, self._costs, self._heartbeats)
        )
        self._id, self._hardware = secrets.token_hex(16), describe_hardware()
        self._strategies, self._has_moved = installed(), has_moved(store)
        self._report: Report | None = None
        self._told: tuple[str, str] | None = None
        self._done, self._resting, self._sit_out_reason = False, False, ""
        self._too_few, self._declined_at, self._times_told_to_wait = "", Revision(), 0

    def close(self) -> None:
        self._work.close()
        self._heartbeats.close()
        self._waiter.close()
        with suppress(StoreError):
            self._costs.charge(least_s=0)
        self._costs.close()

    def run(self, until_done: bool) -> None:
        """Work until stopped. Only a refusal that waiting cannot cure ends it with an error."""
        backoff_s, last = _FIRST_BACKOFF_S, None
        while not self._stop.is_set():
            if self._has_left():
                return log.info("The device has left its run, so the agent ends.")
            try:
                started, cpu_s = time.monotonic(), self._clock.read_s()
                reply, state, poll = self._turn(until_done)
                if until_done and self._is_over(reply, state):
                    return
                backoff_s = _FIRST_BACKOFF_S
                is_new_head = last is not None and reply.head != last[0]
                thrift_s = self._thrift_s(reply, state, self._clock.read_s() - cpu_s) if is_new_head else 0
                heard = reply.head, reply.done, reply.resting, reply.task, self._told
                least_s, last = started + _REPEAT_S - time.monotonic() if heard == last else 0, heard
                rest(max(reply.wait_s, least_s, thrift_s), self._stop, poll, self._poll_s())
            except Interrupted:
                continue
            except (EdgewitError, OSError) as error:
                if self._has_left():
                    continue
                if isinstance(error, Refused) and error.status not in _PASSING_REFUSALS:
                    note(self._store, "refused", str(error))
                    raise
                note(self._store, "retrying", f"{self._explain(error)} Trying again.")
                self._work.close_if_idle()
                with suppress(Interrupted):  # the pause is random so that a fleet does not stampede
                    rest(backoff_s * random.uniform(0.5, 1), self._stop, self._watch_link, RESTING_POLL_S)
                backoff_s = min(2 * backoff_s, _LONGEST_BACKOFF_S)

    def _is_over(self, reply: CheckInReply, state: DeviceState) -> bool:
        if state == "preparing" or reply.task:  # it has texts to encode, or a report to send
            return False
        if not reply.resting:  # a device that has only just come may be the one that the run waits for
            return reply.done or self._times_told_to_wait > _PATIENCE
        return not (state == "ready" and not reply.unable and reply.sharing != "copy" and self._has_news())

    def _has_news(self) -> bool:
        return not self._stays_out() and self._store.examples.has_news()

    def _stays_out(self) -> bool:
        """News must not wake a run again and again for sums that the device stays out of."""
        return bool(self._too_few) and self._declined_at == self._store.fact(Revision)

    def _thrift_s(self, reply: CheckInReply, state: DeviceState, cpu_s: float) -> float:
        """How long to stay away after a new head, since fitting to each would go on past the day's budget."""
        if state != "sitting_out" or reply.done or reply.resting:
            return 0.0
        is_spent = spent_budget(self._store.fact(Limits), spent_today(self._store))
        return min(cpu_s / _SPENT_CPU_SHARE, _LONGEST_THRIFT_S) if is_spent else 0.0

    def _poll_s(self) -> float:
        return RESTING_POLL_S if self._resting else POLL_S

    def _has_left(self) -> bool:
        try:
            return not self._store.fact(Link).token
        except StoreError:  # the next turn meets it too, and says so
            return False

    def _watch_link(self) -> None:
        if self._stop.is_set() or self._has_left():
            raise Interrupted

    def _explain(self, error: Exception) -> str:
        if not isinstance(error, OSError):
            return str(error)
        return f"Cannot use {self._store.home}: {error.strerror or error}. Check its disk's free space."

    def _turn(self, until_done: bool) -> tuple[CheckInReply, DeviceState, Callable[[], None]]:
        """One check-in and its task. Also returns what to poll while waiting for the next."""
        store, before = self._store, self._owners_facts()
        state, reason = self._work.prepare()
        sit_out_reason = reason if state == "sitting_out" else ""
        reason = reason or self._too_few
        poll = self._watch(before, sit_out_reason)
        if sit_out_reason != self._sit_out_reason:  # the owner should not wait out a held check-in for this
            self._sit_out_reason = sit_out_reason
            note(store, state, reason)
        self._report = self._answers.send_outbox() or self._report
        bundle, head = self._heads.held()
        message = CheckIn(
            state=state,
            reason=_NO_EXAMPLES if state == "no_examples" else without_details(reason),
            bundle=bundle,
            head=head,
            done=self._done and not until_done,
            # A change of state is answered at once, so that the owner hears how it went.
            hold=state != "preparing" and (state, reason) == self._told,
            report=self._report,
            hardware=self._hardware,
            strategies=self._strategies,
            news=self._has_news(),
            period=None if self._stays_out() else store.fact(Contribution).period,
            resting=self._resting,
            waiting=bool(self._times_told_to_wait) and not until_done,
            agent=self._id,
            moved=self._has_moved,
            keys=public_keys(store) if state != "no_examples" else None,
            floor=store.fact(Guard).floor,
        )
        self._told = None
        reply = self._waiter.wait_for(
            lambda: self._clock.count(lambda: self._client.check_in(message)), poll, self._poll_s()
        )
        self._told = state, reason
        self._report, self._hardware = None, None
        self._done, self._resting = reply.done, bool(reply.resting)
        self._times_told_to_wait = (self._times_told_to_wait + 1) * bool(
            reply.waiting and state != "preparing"
        )
        if reply.resting:
            self._work.close()
        if reply.sharing == "copy" and not message.moved:
            note_copy(store)
            self._has_moved = True
        follow_terms(store, reply.secure)
        follow_budget(store, reply.text_privacy)
        renew_keys(store, reply)
        self._heads.follow(reply)
        self._work.note_in_step()
        note(store, *explain(store, reply, state, reason), reply.round)
        if reply.task and self._may_answer(reply.task, state):
            self._answer(reply.task)
        return reply, state, poll

    def _may_answer(self, task: Task, state: DeviceState) -> bool:
        if is_owed(task.kind):
            return True
        # The check-in may have been held for a while. If the device must now sit out, the next one says so.
        return state == "ready" and not self._work.sit_out_reason(about_to_work=True)

    def _answer(self, task: Task) -> None:
        guard = self._store.fact(Guard)
        self._too_few = why_too_few(guard, task)
        exposed = "" if is_owed(task.kind) else why_exposed(self._store.fact(Consent), task.settings.text_mu)
        if reason := why_refused(guard, task) or exposed:
            self._work.refuse(reason)
        elif self._too_few:
            self._report = Report(task.id, declined=self._too_few)
            self._declined_at = self._store.fact(Revision)
        else:
            self._report = self._answers.answer(task)

    def _owners_facts(self) -> object:
        return self._store.fact(Revision), self._store.fact(Limits), self._store.fact(Link).token

    def _watch(self, before: object, sit_out_reason: str) -> Callable[[], None]:
        """A function to call while idle. It raises once there is something new to tell the coordinator."""

        checked: int | None = None

        def poll() -> None:
            nonlocal checked
            self._work.close_if_idle()
            version = self._store.data_version()
            if self._stop.is_set() or (version != checked and self._owners_facts() != before):
                raise Interrupted
            checked = version
            self._heads.install_if_due()
            if sit_out_reason and self._work.sit_out_reason() != sit_out_reason:
                raise Interrupted

        return poll
