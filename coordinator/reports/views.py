"""What an operator reads: devices, a round's timeline, heads and tokens, a page at a time."""

import sqlite3
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from typing import Generic, Literal, TypeVar

import msgspec

from ...protocol.messages import Bench, Cost, Metrics
from ..fleet import NotFound
from ..history import Round, Validation
from ..store import Store, TaskKind, TaskStatus
from ..tokens import Role
from .status import STATE_SQL, DeviceStatus

PAGE_SIZE = 25

DeviceOrder = Literal["name", "lowest_f1", "slowest", "most_missed"]

_ORDER_SQL: dict[DeviceOrder, str] = {
    "name": "name COLLATE NOCASE",
    "lowest_f1": "json_extract(metrics, '$.personal_f1') NULLS LAST",
    "slowest": "json_extract(cost, '$.train_s') DESC",
    "most_missed": "refused + late DESC",
}
_TROUBLE_FIRST = ("refused", "late", "pending", "declined", "accepted", "cancelled")
_TASKS_SQL = (
    "SELECT tasks.*, name, json_extract(hardware, '$.emulated') AS emulated FROM tasks "
    "JOIN devices ON devices.id = device"
)
_RECENT_TASKS = 200

_Item = TypeVar("_Item")


class Page(msgspec.Struct, Generic[_Item], frozen=True):
    """Part of a list of `total` items. Pages count from 1."""

    items: list[_Item]
    page: int
    pages: int
    total: int


def paged(items: Sequence[_Item], page: int) -> Page[_Item]:
    """A page past the end is the last one, since a live list can shrink under its reader."""
    pages = max(1, -(-len(items) // PAGE_SIZE))
    page = min(page, pages)
    return Page(list(items[(page - 1) * PAGE_SIZE : page * PAGE_SIZE]), page, pages, len(items))


class TaskRecord(msgspec.Struct, frozen=True):
    """A task that went to a device, and what became of it."""

    device: int
    name: str
    emulated: str | None
    round: int
    kind: TaskKind
    status: TaskStatus
    reason: str
    issued_at: float
    answered_at: float | None
    examples: int | None
    cost: Cost | None
    metrics: Metrics | None

    @classmethod
    def of(cls, row: sqlite3.Row) -> "TaskRecord":
        reported = {name: msgspec.json.decode(row[name] or "null") for name in ("cost", "metrics")}
        return msgspec.convert({**row, **reported}, cls)


class DeviceDetail(msgspec.Struct, frozen=True):
    """One device, with its recent tasks from the newest."""

    device: DeviceStatus
    enrolled_at: float
    bench: Bench | None
    tasks: list[TaskRecord]


class Timeline(msgspec.Struct, frozen=True, kw_only=True):
    """A round's training tasks: those in trouble first, and then from the slowest.

    `closed` is null while the round is open, and `ended_at` is then the time now. A straggler is late,
    or took more than `straggler_s`: twice the median, and at least a second more than it.
    """

    number: int
    closed: Round | None
    started_at: float
    ended_at: float
    last_answer_at: float | None
    median_s: float | None
    straggler_s: float | None
    stragglers: int
    counts: dict[TaskStatus, int]
    tasks: Page[TaskRecord]


class KeptHead(msgspec.Struct, frozen=True):
    """A head that can be rolled back to, or downloaded."""

    sha256: str
    round: int
    size_bytes: int
    validation: Validation | None


class TokenRecord(msgspec.Struct, frozen=True):
    """A token's public part."""

    id: str
    role: Role
    expires_at: float


def find_devices(store: Store, search: str, state: str, order: DeviceOrder, page: int) -> Page[DeviceStatus]:
    now, sought = time.time(), search.strip().casefold()
    rows = store.rows(
        f"SELECT id, name FROM devices WHERE ? IN ('', {STATE_SQL}) ORDER BY {_ORDER_SQL[order]}, id",
        *(state, now),
    )
    # SQLite folds the case of ASCII only.
    found = paged([device for device, name in rows if sought in name.casefold()], page)
    devices = [DeviceStatus.of(_device_row(store, device, now)) for device in found.items]
    return Page(devices, found.page, found.pages, found.total)


def device_detail(store: Store, device: int) -> DeviceDetail:
    row = _device_row(store, device, time.time())
    tasks = store.rows(
        f"{_TASKS_SQL} WHERE device = ? ORDER BY round DESC, issued_at DESC LIMIT ?", device, _RECENT_TASKS
    )
    bench = msgspec.json.decode(row["bench"] or "null", type=Bench | None)
    return DeviceDetail(DeviceStatus.of(row), row["enrolled_at"], bench, [TaskRecord.of(t) for t in tasks])


def _device_row(store: Store, device: int, now: float) -> sqlite3.Row:
    row = store.row(f"SELECT *, {STATE_SQL} AS shown_state FROM devices WHERE id = ?", now, device)
    if row is None:
        raise NotFound(f"There is no device {device}. Find it in the list of devices.")
    return row


def timeline(store: Store, number: int, page: int) -> Timeline:
    closed, stage = next(iter(store.rounds(number, number)), None), store.run().stage
    if closed:
        started_at, ended_at = closed.started_at, closed.closed_at
    elif stage and stage.round == number:
        started_at, ended_at = stage.started_at, time.time()
    else:
        raise NotFound(f"Round {number} has not started. Choose one from the list of rounds.")
    # Tasks from before the start are those of a try that was called off.
    rows = store.rows(
        "SELECT id, status, answered_at, answered_at - issued_at AS took_s FROM tasks "
        "WHERE round = ? AND kind = 'train' AND issued_at >= ? ORDER BY took_s DESC NULLS FIRST, device",
        *(number, started_at),
    )
    rows.sort(key=lambda row: _TROUBLE_FIRST.index(row["status"]))
    counts = Counter(row["status"] for row in rows)
    times = [row["took_s"] for row in rows if row["status"] == "accepted"]
    median_s = statistics.median(times) if times else None
    straggler_s = None if median_s is None else max(2 * median_s, median_s + 1)
    shown = paged(rows, page)
    tasks = [TaskRecord.of(store.rows(f"{_TASKS_SQL} WHERE tasks.id = ?", r["id"])[0]) for r in shown.items]
    return Timeline(
        number=number,
        closed=closed,
        started_at=started_at,
        ended_at=ended_at,
        last_answer_at=max(filter(None, (row["answered_at"] for row in rows)), default=None),
        median_s=median_s,
        straggler_s=straggler_s,
        stragglers=counts["late"] + sum(took_s > straggler_s for took_s in times),
        counts=counts,
        tasks=Page(tasks, shown.page, shown.pages, shown.total),
    )


def kept_heads(store: Store, page: int) -> Page[KeptHead]:
    """The served head, and then the others from the newest."""
    sql = "SELECT sha256, round, length(data) FROM heads ORDER BY sha256 = ? DESC, round DESC, rowid DESC"
    shown = paged(store.rows(sql, store.run().served), page)
    heads = []
    for digest, number, size in shown.items:
        validation = next((r.validation for r in store.rounds(number, number) if r.head == digest), None)
        heads.append(KeptHead(digest, number, size, validation))
    return Page(heads, shown.page, shown.pages, shown.total)


def live_tokens(store: Store) -> list[TokenRecord]:
    """Enrolment and operator tokens that still work. A device's goes when the device is revoked."""
    sql = "SELECT id, role, expires_at FROM tokens WHERE device IS NULL AND expires_at > ? ORDER BY rowid"
    return [TokenRecord(*row) for row in store.rows(sql, time.time())]
