"""The coordinator's side of the conversation with devices: enrol, check in, download and upload."""

import hmac
import threading
import time
from pathlib import Path

from ..models.bundle import MANIFEST, Bundle
from ..protocol.errors import EdgewitError
from ..protocol.messages import (
    MAX_WAIT_S,
    Admission,
    Bench,
    CheckIn,
    Enrolment,
    Orders,
    Receipt,
    Report,
    Task,
    as_line,
)
from ..protocol.tensors import Tensors, decode_delta
from . import stages, tokens
from .store import Run, Stage, Store, as_json

MAX_HELD = 48
"""Check-ins that may be held open at once. Each takes a server thread."""

_GRACE_S = 10.0
_COHORT_CHECK_INS_PER_S = 200
_FLEET_CHECK_INS_PER_S = 160
"""A large fleet is spread out to this, if the deadline allows. Most check-ins also lead to a download."""


class NotFound(EdgewitError):
    """There is no such thing, or it is not this caller's."""


class Conflict(EdgewitError):
    """The request is sound, but the run's state rules it out."""


class Fleet:
    """Threads share it. It keeps nothing that matters in memory: the store is the run."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self._holds = threading.Semaphore(MAX_HELD)
        self._news = threading.Condition()
        self._announced: Run | None = None
        self._closing = False
        self._holders: dict[int | None, CheckIn] = {}  # each device's one held check-in
        self._layout: tuple[str, Tensors] = ("", {})

    def tick(self) -> None:
        """Act on deadlines, on new devices, and on what commands have written to the store."""
        with self.store.transaction():
            stages.advance(self.store, time.time())
        self._announce()

    def close(self) -> None:
        """Let go of the check-ins that are being held."""
        with self._news:
            self._closing = True
            self._news.notify_all()

    def enrol(self, enrolment: Enrolment) -> Admission:
        store, nonce_hash = self.store, tokens.digest(enrolment.nonce)
        with store.transaction():
            run = store.run()
            if run.simulated:
                raise Conflict("This run is a simulation, so devices cannot join it.")
            store.execute(
                "INSERT OR IGNORE INTO devices (name, nonce_hash, enrolled_at) VALUES (?, ?, ?)",
                *(enrolment.name, nonce_hash, time.time()),
            )
            [device] = store.rows("SELECT * FROM devices WHERE name = ?", enrolment.name)
            if device["id"] > run.settings.max_devices:
                raise Conflict(f"The run is full, with {run.settings.max_devices:,} devices (max_devices).")
            if device["revoked"] or not hmac.compare_digest(device["nonce_hash"], nonce_hash):
                raise Conflict(
                    f"The name {enrolment.name!r} is taken or revoked. Choose another with --name."
                )
            store.execute("DELETE FROM tokens WHERE device = ?", device["id"])
            return Admission(tokens.issue(store, "device", device=device["id"]))

    def check_in(self, holder: tokens.Holder, message: CheckIn) -> Orders:
        held = message.hold and self._holds.acquire(blocking=False)
        with self._news:
            if self._holders.pop(holder.device, None):  # the device has given up on that one, so let it go
                self._news.notify_all()
            if held:
                self._holders[holder.device] = message
        try:
            return self._check_in(holder, message, held)
        finally:
            if held:
                with self._news:
                    if self._holders.get(holder.device) is message:
                        del self._holders[holder.device]
                self._holds.release()

    def keep_bench(self, device: int, bench: Bench) -> Receipt:
        """Keep a device's latest benchmark, in place of any earlier one."""
        with self.store.transaction():
            self.store.execute("UPDATE devices SET bench = ? WHERE id = ?", as_json(bench), device)
        return Receipt("accepted")

    def download(self, digest: str) -> bytes | Path:
        """A head, or a file of the run's bundle, by its hash."""
        if head := self.store.head_data(digest):
            return head
        bundle = self.store.run().bundle
        folder = self.store.bundle_path(bundle)
        names = {info.sha256: name for name, info in Bundle.open(folder, verify=False).manifest.files.items()}
        name = MANIFEST if digest == bundle else names.get(digest)
        if name is None:
            raise NotFound("No head or bundle file has that hash. Check in for the current ones.")
        return folder / name

    def upload(self, device: int, task_id: str, examples: int, body: bytes) -> Receipt:
        """Check an update and put it on the disk. Only a task's first upload counts."""
        store, now = self.store, time.time()
        with store.transaction():
            task = store.row(
                "SELECT * FROM tasks WHERE id = ? AND device = ? AND kind = 'train'", task_id, device
            )
            if task is None:
                raise NotFound("This device has no training task with that id. Check in for new work.")
            if task["status"] in ("accepted", "refused"):
                return Receipt(task["status"], task["reason"])
            run = store.run()
            if task["status"] != "pending" or run.stage is None:
                store.execute(
                    "UPDATE tasks SET answered_at = coalesce(answered_at, ?) WHERE id = ?", now, task_id
                )
                return Receipt("late", f"Round {task['round']} went on without it. Check in for new work.")
            receipt = self._judge(run, run.stage, examples, body)
            credited = (
                min(examples, run.stage.settings.max_examples) if receipt.status == "accepted" else None
            )
            if credited:
                store.execute("INSERT INTO uploads VALUES (?, ?)", task_id, body)
            store.execute(
                "UPDATE tasks SET status = ?, reason = ?, answered_at = ?, examples = ? WHERE id = ?",
                *(receipt.status, receipt.reason, now, credited, task_id),
            )
            store.execute(
                f"UPDATE devices SET {receipt.status} = {receipt.status} + 1, "
                "examples = coalesce(?, examples), seen_at = ?, due_at = ?, gone_at = ? WHERE id = ?",
                *(credited, now, now, now + _GRACE_S, device),
            )
            if stages.may_be_over(store, run.stage):
                stages.advance(store, now)
        self._announce()
        return receipt

    def _judge(self, run: Run, stage: Stage, examples: int, body: bytes) -> Receipt:
        if examples < 1:
            return Receipt("refused", "It claims fewer than one example.")
        if self._layout[0] != run.head:
            self._layout = run.head, self.store.head(run.head).tensors
        try:
            decode_delta(body, stage.settings.codec, self._layout[1])
        except EdgewitError as error:
            return Receipt("refused", as_line(f"The delta cannot be used: {error}."))
        return Receipt("accepted")

    def _check_in(self, holder: tokens.Holder, message: CheckIn, held: bool) -> Orders:
        store, device, now = self.store, holder.device, time.time()
        assert device is not None
        # Not durable: a report that a power cut undoes is asked for again.
        with store.transaction(durable=False):
            tokens.renew(store, holder)
            run = store.run()
            wait_s = 0.0 if held or not message.hold else self._pace(run, device)
            store.execute(
                "UPDATE devices SET state = ?, reason = ?, bundle = ?, hardware = coalesce(?, hardware), "
                "seen_at = ?, due_at = ?, gone_at = ? WHERE id = ?",
                *(message.state, message.reason, message.bundle, as_json(message.hardware)),
                *(now, now + wait_s, now + (MAX_WAIT_S if held else wait_s) + _GRACE_S, device),
            )
            answered = message.report is not None and self._record(device, message.report, now)
            answered |= self._decline(run, device, message, now)
            over = answered and run.stage and stages.may_be_over(store, run.stage)
        if over:
            self.tick()
        while True:
            seen = self._announced
            orders = self._orders(device, message, wait_s)
            remaining_s = now + MAX_WAIT_S - time.time()
            if orders.task or _is_news(orders, message) or not held or not 0 < remaining_s <= MAX_WAIT_S:
                return orders
            with self._news:
                if self._closing or self._holders.get(device) is not message:
                    return orders
                if self._announced is seen:
                    self._news.wait(remaining_s)

    def _pace(self, run: Run, device: int) -> float:
        """When a device that is not held should come back: always in time for any task."""
        spread_s = self.store.value("SELECT max(id) FROM devices") / _FLEET_CHECK_INS_PER_S
        wait_s = min(max(MAX_WAIT_S, spread_s), run.settings.deadline_s / 2)
        if run.done or run.paused:
            return max(MAX_WAIT_S, wait_s)
        sql = "SELECT 1 FROM tasks WHERE device = ? AND round = ?"
        if run.stage and self.store.value(sql, device, run.stage.round):  # it will be asked to evaluate
            return min(wait_s, max(1.0, run.stage.invited / _COHORT_CHECK_INS_PER_S))
        return wait_s

    def _record(self, device: int, report: Report, now: float) -> bool:
        """Keep a report. Returns whether it answered an open task."""
        store, cost, metrics = self.store, as_json(report.cost), as_json(report.metrics)
        mine = "id = ? AND device = ? AND kind ="
        if cost and store.execute(
            f"UPDATE tasks SET cost = ? WHERE {mine} 'train'", cost, report.task, device
        ):
            store.execute("UPDATE devices SET cost = ? WHERE id = ?", cost, device)
        answered = store.execute(
            f"UPDATE tasks SET status = 'accepted', answered_at = ?, metrics = ? "
            f"WHERE {mine} 'evaluate' AND status = 'pending'",
            *(now, metrics, report.task, device),
        )
        if answered:
            store.execute("UPDATE devices SET metrics = ? WHERE id = ?", metrics, device)
        return bool(answered)

    def _decline(self, run: Run, device: int, message: CheckIn, now: float) -> bool:
        """Free the round from waiting on a device that says it will not work."""
        if run.stage is None or message.state not in ("no_examples", "sitting_out"):
            return False
        return (
            self.store.execute(
                "UPDATE tasks SET status = 'declined', reason = ?, answered_at = ? "
                "WHERE device = ? AND round = ? AND status = 'pending'",
                *(message.reason, now, device, run.stage.round),
            )
            > 0
        )

    def _orders(self, device: int, message: CheckIn, wait_s: float) -> Orders:
        with self.store.snapshot():
            run = self.store.run()
            stage, task = run.stage, None
            if stage and not run.paused and message.state == "ready" and message.bundle == run.bundle:
                sql = "SELECT id FROM tasks WHERE device = ? AND round = ? AND status = 'pending'"
                if task_id := self.store.value(sql, device, stage.round):
                    rival = run.best if stage.kind == "evaluate" and run.selects_best else None
                    task = Task(
                        task_id, stage.kind, run.id, stage.round, run.bundle, run.head, stage.settings, rival
                    )
        return Orders(run.bundle, run.served, run.round, run.done, task, 0.0 if task else wait_s)

    def _announce(self) -> None:
        """Wake the held check-ins if the run has moved."""
        with self._news:
            run = self.store.run()
            if run != self._announced:
                self._announced = run
                self._news.notify_all()


def _is_news(orders: Orders, message: CheckIn) -> bool:
    return (orders.bundle, orders.head, orders.done) != (message.bundle, message.head, message.done)
