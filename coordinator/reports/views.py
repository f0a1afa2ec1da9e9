"""What an operator reads: devices, a round's timeline and heads, a page at a time."""

import heapq
import statistics
import time
from collections import Counter
from collections.abc import Sequence
from typing import Generic, Literal, TypeVar

import msgspec
import numpy as np

from ...federation.history import Round, Validation
from ...federation.ledger import TaskStatus
from ...protocol.messages import Bench
from ..errors import NotFound
from ..store import Store
from ..store.costs import CostSoFar
from ..store.devices import DeviceStatus
from ..store.events import CHANGES, Event
from ..store.figures import COST_FIGURES
from ..store.roster import Listing
from ..store.tasks import TaskRecord
from .labels import lacking

DeviceOrder = Literal["name", "lowest_f1", "slowest", "most_missed"]

PAGE_SIZE = 25

_TROUBLE_FIRST = ("refused", "late", "pending", "declined", "accepted", "cancelled")
_RECENT_TASKS = 200
_MOST_POINTS = 400
_MOST_MARKS = 200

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


class DeviceDetail(msgspec.Struct, frozen=True):
    """One device, with its recent tasks from the newest."""

    device: DeviceStatus
    enrolled_at: float
    bench: Bench | None
    tasks: list[TaskRecord]


class Timeline(msgspec.Struct, frozen=True, kw_only=True):
    """A round's training tasks: those in trouble first, and then from the slowest.

    `closed` is null while the round is open, and `ended_at` is then the time now, or when the run was paused
    or the round's sum was dropped. `paused_s` of the time before that were pauses. A straggler is late,
    or took more than `straggler_s`: twice the median, and at least a second more than it.
    """

    number: int
    closed: Round | None
    started_at: float
    ended_at: float
    paused_s: float
    last_answer_at: float | None
    median_s: float | None
    straggler_s: float | None
    stragglers: int
    counts: dict[TaskStatus, int]
    tasks: Page[TaskRecord]


class KeptHead(msgspec.Struct, frozen=True):
    """A head that can be rolled back to, or downloaded. Unless `trained`, it came in after `round`.

    Its `validation` leaves out the labels that it is `lacking`, which only later heads have been taught.
    """

    sha256: str
    round: int
    size_bytes: int
    validation: Validation | None
    trained: bool
    lacking: list[str]


def find_devices(
    store: Store, search: str, state: str, order: DeviceOrder, page: int, now: float | None = None
) -> Page[DeviceStatus]:
    """Devices that tie are in the order of their enrolment. Only the page's own rows are read."""
    now, sought = now or time.time(), search.strip().casefold()
    listing = store.roster.listing(state, now)
    places = np.arange(len(listing.ids))
    if sought:
        places = np.flatnonzero([sought in name.casefold() for name in listing.names])
    shown = paged(range(len(places)), page)
    if order == "name":
        names = listing.names
        first = heapq.nsmallest(shown.page * PAGE_SIZE, places.tolist(), lambda place: names[place].lower())
    else:
        first = places[np.argsort(_ranks(store, listing, order)[places], kind="stable")]
    devices = [_status(store, int(listing.ids[first[place]]), now) for place in shown.items]
    return Page(devices, shown.page, shown.pages, shown.total)


def _ranks(store: Store, listing: Listing, order: DeviceOrder) -> np.ndarray:
    """The lowest comes first. A device that has reported nothing has NaN, which comes last."""
    if order == "most_missed":
        return -listing.missed
    with store.figures.look() as reported:
        if order == "lowest_f1":
            return reported.personal_f1[listing.ids]
        return -reported.cost[listing.ids, COST_FIGURES.index("train_s")]


def device_detail(store: Store, device: int) -> DeviceDetail:
    status, tasks = _status(store, device, time.time()), store.tasks.latest_of(device, _RECENT_TASKS)
    return DeviceDetail(status, store.devices.enrolled_at(device), store.devices.bench(device), tasks)


def _status(store: Store, device: int, now: float) -> DeviceStatus:
    status = store.devices.status(device, now)
    if status is None:
        raise NotFound(f"There is no device {device}. Find it in the list of devices.")
    return status


def timeline(store: Store, number: int, page: int) -> Timeline:
    closed, run, paused_s = next(iter(store.rounds(number, number)), None), store.run(), 0.0
    phase, retry = run.phase, run.aggregation_state.retry
    if closed:
        started_at, ended_at, paused_s = closed.started_at, closed.closed_at, closed.paused_s
    elif phase and phase.round == number:
        paused = store.events.latest(1, ("pause",)) if run.paused else []
        started_at, paused_s = phase.started_at, phase.paused_s
        ended_at = paused[0].at if paused else time.time()
    elif retry and (issued_at := store.tasks.first_issued(number)):  # its sum was dropped
        started_at, ended_at = issued_at, retry.dropped_at
    elif store.tasks.timings(number, since=0):
        raise NotFound(f"Round {number} was called off, and has not begun again. The history says why.")
    else:
        raise NotFound(f"Round {number} has not started. Choose one from the list of rounds.")
    # Tasks from before the start are those of a try that was called off.
    rows = store.tasks.timings(number, since=started_at)
    rows.sort(key=lambda row: _TROUBLE_FIRST.index(row.status))
    counts = Counter[TaskStatus](row.status for row in rows)
    times = [row.took_s or 0.0 for row in rows if row.status == "accepted"]
    median_s = statistics.median(times) if times else None
    straggler_s = None if median_s is None else max(2 * median_s, median_s + 1)
    shown = paged(rows, page)
    tasks = [store.tasks.record(row.id) for row in shown.items]
    return Timeline(
        number=number,
        closed=closed,
        started_at=started_at,
        ended_at=ended_at,
        paused_s=paused_s,
        last_answer_at=max(filter(None, (row.answered_at for row in rows)), default=None),
        median_s=median_s,
        straggler_s=straggler_s,
        stragglers=counts["late"] + sum(took_s > (straggler_s or 0) for took_s in times),
        counts=counts,
        tasks=Page(tasks, shown.page, shown.pages, shown.total),
    )


def kept_heads(store: Store, page: int) -> Page[KeptHead]:
    """The served head, and then the others from the newest."""
    run, heads = store.run(), []
    shown = paged(store.head_summaries(first=run.served), page)
    for digest, number, size in shown.items:
        made_by = store.round_that_trained(digest)
        heads.append(
            KeptHead(
                digest,
                number,
                size,
                made_by and made_by.validation,
                made_by is not None,
                lacking(run, number),
            )
        )
    return Page(heads, shown.page, shown.pages, shown.total)


def history(store: Store, only_changes: bool, page: int) -> Page[Event]:
    """From the newest."""
    kinds = CHANGES if only_changes else None
    shown = paged(range(store.events.count(kinds)), page)
    events = store.events.latest(PAGE_SIZE, kinds, skip=(shown.page - 1) * PAGE_SIZE)
    return Page(events, shown.page, shown.pages, shown.total)


def marks(store: Store) -> list[Event]:
    """The operator's latest changes, from the oldest, to mark on charts."""
    return store.events.latest(_MOST_MARKS, CHANGES)[::-1]


def cost_curve(store: Store) -> list[CostSoFar]:
    """Few enough rounds to plot. The last one has the run's totals."""
    return store.costs.sampled(step=store.run().round // _MOST_POINTS + 1)
