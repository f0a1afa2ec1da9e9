"""The coordinator's side of the conversation with enrolled devices: check in, download and upload.

Requests are taken in `groups`, written by the `intake`, and answered by `dispatch` once they are committed.
"""

import logging
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager

from msgspec.structs import replace

from ...federation.run import Run, restarted
from ...protocol.messages import MAX_WAIT_S, Bench, CheckIn, CheckInReply, Receipt, as_line
from ...storage.database import StoreError
from ...storage.peers import Peers
from ..errors import NO_STORE, Unwell
from ..runner import Runner, may_advance
from ..store import Store
from ..tokens import Holder
from .blobs import Blobs
from .copies import Copies
from .dispatch import Dispatcher
from .groups import Groups
from .intake import Intake
from .requests import Arrival, Beat, Outcomes, Request, Upload

log = logging.getLogger(__name__)

MAX_HELD = 40_000
"""Check-ins that one process holds open at once, where it may have that many connections."""

_LONGEST_SILENCE_S = 2 * MAX_WAIT_S
"""After this, an agent that shares an enrolment is taken to have stopped."""

_FAILED = "The coordinator has failed, and its log says how. Try again later."
_COPIED = (
    "A copy of its home is running too, and gets no tasks. "
    "Run `edgewit device join` on the copy to make it a device of its own."
)


class Fleet:
    """Threads share it. It keeps nothing that matters in memory: the store is the run.

    `reader` is a second connection to the store, on which no one waits for a write. `peers` are the other
    processes that serve the run, and `room` is how many connections this one can spare for held check-ins.
    `viewer` is a third connection, for the dashboard.
    """

    def __init__(
        self,
        store: Store,
        reader: Store | None = None,
        peers: Peers | None = None,
        room: int = MAX_HELD,
        viewer: Store | None = None,
    ) -> None:
        self.store, self.reader, self._peers = store, reader or store, peers
        self.viewer = viewer or self.reader
        self._runner: Runner | None = Runner(store)
        self.blobs, self._copies = Blobs(self.reader), Copies()
        self._dispatcher = Dispatcher(store)
        self._intake = Intake(store, self._dispatcher, min(MAX_HELD, room))
        self._groups = Groups(self._take)
        self._told: Run | None = None

    @property
    def processes(self) -> int:
        return self._peers.count() if self._peers else 1

    def tick(self) -> None:
        """Act on deadlines, on new devices, and on what commands and other processes have written."""
        with self._answering([]) as outcomes:
            self.store.roster.catch_up()
            with self.store.transaction():
                self._move_on([], self.store.run(), outcomes, may_step=True)
        self._tell_peers()

    def close(self) -> None:
        """Let go of the check-ins that are being held."""
        self._groups.close()
        with self._answering([]) as outcomes:
            self._intake.most_held = 0
            for arrival in self._dispatcher.holds.release_all():
                outcomes[arrival.future] = Unwell("The coordinator is stopping.")

    def check_in(self, holder: Holder, message: CheckIn) -> Future[CheckInReply]:
        device, now = holder.device, time.time()
        assert device is not None
        sharing, changed = self._copies.hear(device, message, now, now + _LONGEST_SILENCE_S)
        if sharing == "original":
            message = replace(message, reason=as_line(f"{_COPIED} {message.reason}"))
        if sharing == "original" and changed:
            name = self.reader.devices.name(device)
            log.warning("Several agents are using the enrolment of %s. %s", name, _COPIED)
        arrival = Arrival(device, holder, replace(message, hold=False) if changed else message, sharing)
        self._groups.add(arrival)
        return arrival.future

    def upload(self, device: int, task: str, examples: int | None, body: bytes) -> Future[Receipt]:
        """It is on the disk before it has a receipt."""
        upload = Upload(device, task, examples, body)
        self._groups.add(upload)
        return upload.future

    def heartbeat(self, device: int, task: str) -> Future[Receipt]:
        beat = Beat(device, task)
        self._groups.add(beat)
        return beat.future

    def keep_bench(self, device: int, bench: Bench) -> Receipt:
        """Keep a device's latest benchmark, in place of any earlier one."""
        with self.store.transaction():
            self.store.devices.save_report(device, "bench", bench)
        return Receipt("accepted")

    def _take(self, group: list[Request]) -> None:
        store, arrivals = self.store, [each for each in group if isinstance(each, Arrival)]
        # A report that a power cut undoes is asked for again. An upload is not, and nor is a step.
        durable = any(isinstance(request, Upload) for request in group)
        try:
            with self._answering(group) as outcomes:
                with store.transaction(durable=durable):
                    run = store.run()
                    answered = self._intake.take(group, run, time.time(), outcomes)
                    may_step = answered and may_advance(store, run)
                    if durable or not may_step:
                        self._move_on(arrivals, run, outcomes, may_step=may_step)
                if may_step and not durable:
                    with store.transaction():
                        self._move_on(arrivals, store.run(), outcomes, may_step=True)
            self._tell_peers(is_step_due=may_step and self._runner is None)
        except Exception as error:  # each request has been told, and only this logs the cause
            log.error("%s", error, exc_info=not isinstance(error, StoreError))

    def _tell_peers(self, *, is_step_due: bool = False) -> None:
        """The leader says that the run has moved, and the others that it should."""
        run = self._dispatcher.run
        if self._peers and (is_step_due or (self._runner and run is not self._told)):
            self._told = run
            self._peers.ring()

    def _move_on(self, arrivals: list[Arrival], run: Run, outcomes: Outcomes, *, may_step: bool) -> None:
        now = time.time()  # read once it is this thread's turn, so that it never runs backwards
        if may_step and (runner := self._own_runner(now)):
            run = runner.advance(now)
        self._dispatcher.dispatch(arrivals, run, now, outcomes)

    def _own_runner(self, now: float) -> Runner | None:
        """Only the process that leads has one. No one may have been able to answer while it took over."""
        if self._peers and not self._peers.leads():
            self._runner = None
        elif self._runner is None:
            log.info("This process now moves the rounds on.")
            self.store.save_run(restarted(self.store.run(), now))
            self._runner = Runner(self.store)
        return self._runner

    @contextmanager
    def _answering(self, group: list[Request]) -> Iterator[Outcomes]:
        """Give out the outcomes if the block commits them. If it fails, that is everyone's answer."""
        outcomes: Outcomes = {}
        with self.store.turn:
            try:
                yield outcomes
            except Exception as error:
                if self._peers and not self._peers.leads():  # it may lead again before its next step
                    self._runner = None
                overdue = self._dispatcher.holds.ended(time.time(), MAX_WAIT_S)
                for arrival in overdue:
                    self._dispatcher.holds.release(arrival.device)
                # The error itself could pass for a refusal of the request, which would end an agent.
                told = Unwell(NO_STORE if isinstance(error, StoreError) else _FAILED)
                outcomes = dict.fromkeys([*outcomes, *(each.future for each in [*group, *overdue])], told)
                raise
            finally:
                for future, outcome in outcomes.items():
                    if future.done():  # it failed with its group, after it was put on hold
                        continue
                    if isinstance(outcome, Exception):
                        future.set_exception(outcome)
                    else:
                        future.set_result(outcome)
