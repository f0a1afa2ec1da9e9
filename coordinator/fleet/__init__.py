"""The coordinator's side of the conversation with enrolled devices: check in, download and upload."""

import logging
import threading
import time
from pathlib import Path

from msgspec.structs import replace

from ...federation.capabilities import can_do, follows_labels
from ...federation.run import Run
from ...models.bundle import MANIFEST, Bundle
from ...models.head import Head
from ...protocol.messages import (
    HEARTBEAT_S,
    MAX_WAIT_S,
    Bench,
    CheckIn,
    Orders,
    Receipt,
    as_line,
)
from .. import tokens
from ..errors import NotFound, Unable
from ..runner import Runner
from ..store import Store
from ..store.devices import Presence
from .answers import judge_upload, record_report
from .copies import Copies
from .orders import is_news, orders_for, pace_s, pause_s, why_left_out
from .views import HeadViews

log = logging.getLogger(__name__)

MAX_HELD = 48
"""Check-ins that may be held open at once. Each takes a server thread."""

_GRACE_S = 10.0
_SILENCE_S = 2 * HEARTBEAT_S + _GRACE_S
_LONGEST_SILENCE_S = 2 * MAX_WAIT_S
"""After this, an agent that shares an enrolment is taken to have stopped."""

_COPIED = (
    "A copy of its home is running too, and gets no tasks. "
    "Run `edgewit device join` on the copy to make it a device of its own."
)


class Fleet:
    """Threads share it. It keeps nothing that matters in memory: the store is the run."""

    def __init__(self, store: Store) -> None:
        self.store, self._runner = store, Runner(store)
        self._holds = threading.Semaphore(MAX_HELD)
        self._news = threading.Condition()
        self._announced: Run | None = None
        self._closing = False
        self._holders: dict[int | None, CheckIn] = {}  # each device's one held check-in
        self._head: Head | None = None
        self._copies, self._views = Copies(), HeadViews(store)

    def tick(self) -> None:
        """Act on deadlines, on new devices, and on what commands have written to the store."""
        with self.store.turn:  # the time is read once it is this thread's turn, so it never runs backwards
            self._runner.advance(time.time())
        self._announce()

    def close(self) -> None:
        """Let go of the check-ins that are being held."""
        with self._news:
            self._closing = True
            self._news.notify_all()

    def check_in(self, holder: tokens.Holder, message: CheckIn) -> Orders:
        device, now = holder.device, time.time()
        assert device is not None
        sharing, changed = self._copies.hear(device, message, now, now + _LONGEST_SILENCE_S)
        if sharing == "copy":  # it gets heads, and leaves no mark on the original's record
            return replace(
                orders_for(self.store, self._views, device, message, MAX_WAIT_S),
                task=None,
                wait_s=MAX_WAIT_S,
                sharing=sharing,
            )
        if sharing:
            message = replace(message, reason=as_line(f"{_COPIED} {message.reason}"))
        if sharing and changed:
            log.warning(
                "Several agents are using the enrolment of %s. %s", self.store.devices.name(device), _COPIED
            )
        orders = self._hold_check_in(holder, replace(message, hold=False) if changed else message)
        return replace(orders, sharing=sharing)

    def _hold_check_in(self, holder: tokens.Holder, message: CheckIn) -> Orders:
        held = message.hold and self._holds.acquire(blocking=False)
        with self._news:
            if self._holders.pop(holder.device, None):  # the device has given up on that one, so let it go
                self._news.notify_all()
            if held:
                self._holders[holder.device] = message
        try:
            orders = self._check_in(holder, message, held)
            if holder.device is not None and orders.task and orders.task.kind == "train":
                beats = "heartbeat" in (message.capabilities or ())
                self._note_training(holder.device, _SILENCE_S if beats else orders.task.settings.deadline_s)
            return orders
        finally:
            if held:
                with self._news:
                    if self._holders.get(holder.device) is message:
                        del self._holders[holder.device]
                self._holds.release()

    def heartbeat(self, device: int, task: str) -> Receipt:
        """It changes how the device is shown, and never who is asked or waited for."""
        if self.store.tasks.state(task, device) is None:
            raise NotFound("This device has no task with that id. Check in for new work.")
        self._note_training(device, _SILENCE_S)
        return Receipt("accepted")

    def _note_training(self, device: int, trusted_s: float) -> None:
        with self.store.transaction(durable=False):
            self.store.devices.note_training(device, time.time(), trusted_s)

    def keep_bench(self, device: int, bench: Bench) -> Receipt:
        """Keep a device's latest benchmark, in place of any earlier one."""
        with self.store.transaction():
            self.store.devices.save_report(device, "bench", bench)
        return Receipt("accepted")

    def download(self, digest: str) -> bytes | Path:
        """A head, the label means, or a file of the run's bundle, by its hash."""
        if (
            stored := self.store.head_data(digest)
            or self.store.label_means_data(digest)
            or self._views.data(digest)
        ):
            return stored
        bundle = self.store.run().bundle
        folder = self.store.bundle_path(bundle)
        names = {info.sha256: name for name, info in Bundle.open(folder, verify=False).manifest.files.items()}
        name = MANIFEST if digest == bundle else names.get(digest)
        if name is None:
            raise NotFound("No head or bundle file has that hash. Check in for the current ones.")
        return folder / name

    def upload(self, device: int, task_id: str, examples: int | None, body: bytes) -> Receipt:
        """Check an update and put it on the disk. Only a task's first upload counts.

        A masked one comes with no count of `examples`.
        """
        store = self.store
        with store.transaction():
            task, now = store.tasks.state(task_id, device), time.time()
            run, masked = store.run(), examples is None
            kinds = ("survey", "train", "evaluate") if masked else ("survey", "train")
            if task is None or task.kind not in kinds or masked != run.settings.secure_aggregation:
                raise NotFound("This device has no training task with that id. Check in for new work.")
            if task.status in ("accepted", "refused"):
                return Receipt(task.status, task.reason)
            if task.status != "pending":
                store.tasks.note_late_answer(task_id, now)
                return Receipt("late", f"Round {task.round} went on without it. Check in for new work.")
            assert run.phase
            if self._head is None or self._head.sha256 != run.head:
                self._head = store.head(run.head)
            receipt, credited = judge_upload(run, run.phase, self._head, examples, body)
            store.tasks.save_upload(task_id, receipt, credited, body, now)
            if task.kind == "train":
                store.devices.note_upload(device, receipt, credited, Presence(now, now, now + _GRACE_S))
            if self._runner.may_be_over(run.phase):
                self._runner.advance(now)
        self._announce()
        return receipt

    def _check_in(self, holder: tokens.Holder, message: CheckIn, held: bool) -> Orders:
        store, device, now = self.store, holder.device, time.time()
        assert device is not None
        # Not durable: a report that a power cut undoes is asked for again.
        with store.transaction(durable=False):
            tokens.renew(store, holder)
            run = store.run()
            unable = why_left_out(run, message)
            wait_s = 0.0 if held or not message.hold else pace_s(store, run, device)
            away_s = MAX_WAIT_S if held or (unable and not wait_s) else wait_s
            paused_s = max(pause_s(run, message, now) - wait_s, 0) if message.hold else 0.0
            if unable and (known := store.devices.status(device, now)) and known.reason != unable:
                log.warning("The device %s is left out. %s", known.name, unable)
            self._note_attendance(device, message, run)
            presence = Presence(now, now + wait_s + paused_s, now + away_s + paused_s + _GRACE_S)
            store.devices.note_check_in(device, message, unable, presence)
            answered = message.report is not None and record_report(store, run, device, message.report, now)
            is_out = unable or message.state in ("no_examples", "sitting_out")
            if run.phase and is_out and run.phase.kind != "unmask":
                answered |= store.tasks.decline(device, run.phase.round, unable or message.reason, now)
            elif run.phase and message.state == "ready" and not can_do(run.phase.kind, message.capabilities):
                reason = f"Its agent has no {run.phase.kind} task."
                answered |= store.tasks.decline(device, run.phase.round, reason, now)
            over = answered and run.phase and self._runner.may_be_over(run.phase)
        if over:
            self.tick()
        while True:
            seen = self._announced
            orders = orders_for(self.store, self._views, device, message, wait_s)
            if orders.task and not can_do(orders.task.kind, message.capabilities):  # drawn while it was held
                return self._check_in(holder, message, held)
            if orders.task or is_news(orders, message) or orders.unable != unable:
                return orders
            if unable and message.capabilities is None and not orders.done:
                raise Unable(unable)
            remaining_s = now + MAX_WAIT_S - time.time()
            if not held or not 0 < remaining_s <= MAX_WAIT_S:
                return replace(orders, wait_s=wait_s + paused_s) if orders.resting else orders
            with self._news:
                if self._closing or self._holders.get(device) is not message:
                    return orders
                if self._announced is seen:
                    self._news.wait(remaining_s)

    def _note_attendance(self, device: int, message: CheckIn, run: Run) -> None:
        attendance = self.store.attendance
        attendance.note_news(device, None if message.capabilities is None else message.news)
        if run.earlier_labels and follows_labels(message.capabilities):
            attendance.note_label_changes(device, len(run.earlier_labels))
        if message.state == "no_examples":
            attendance.drop_stand_in(device)

    def _announce(self) -> None:
        """Wake the held check-ins if the run has moved."""
        with self._news:
            run = self.store.run()
            if run != self._announced:
                self._announced = run
                self._news.notify_all()
