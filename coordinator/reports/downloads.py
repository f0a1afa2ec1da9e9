"""What an operator takes away: rounds and devices as CSV, and the standalone classifier."""

import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path
from typing import Literal

from ...models.bundle import Bundle
from ...storage.spreadsheets import spreadsheet
from ..actions import find_head
from ..store import Store

Table = Literal["rounds", "devices"]


class _Columns:
    """Some of a record's fields, as cells. They are empty where there is no record."""

    def __init__(self, *names: str) -> None:
        self.names, self._pick, self._empty = names, attrgetter(*names), (None,) * len(names)

    def of(self, record: object) -> tuple[object, ...]:
        return self._empty if record is None else self._pick(record)


def as_csv(store: Store, table: Table) -> bytes:
    return spreadsheet(_round_rows(store) if table == "rounds" else _device_rows(store))


def save_classifier(store: Store, head: str | None, out: Path) -> str:
    """Fill the new folder `out` from a kept head, by default the served one. Returns the head's hash."""
    from ...export.standalone import write_classifier

    with store.snapshot():
        digest = find_head(store, head)
        chosen, bundle = store.head(digest), store.bundle_of(digest)
    write_classifier(Bundle.open(store.bundle_path(bundle)), chosen, out)
    return digest


def _moment(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(int(seconds), UTC).isoformat()


def _round_rows(store: Store) -> Iterator[Sequence[object]]:
    counts = _Columns("invited", "accepted", "refused", "late", "examples")
    figures = ("loss", "f1", "personal_loss", "personal_f1")
    checks = _Columns(
        "devices", *(f"{name}.{part}" for name in figures for part in ("low", "median", "high"))
    )
    spreads = [f"{name}_{part}" for name in figures for part in ("p10", "median", "p90")]
    yield "round", "head", "started_at", "duration_s", *counts.names, "validated", *spreads
    for r in store.rounds():
        times = _moment(r.started_at), round(r.closed_at - r.started_at, 3)
        yield r.number, r.head, *times, *counts.of(r), *checks.of(r.validation)


def _device_rows(store: Store) -> Iterator[Sequence[object]]:
    machine = _Columns("system", "machine", "processor", "cores", "memory_mb", "emulated")
    scores = _Columns("loss", "f1", "personal_loss", "personal_f1")
    spent = _Columns("encode_s", "train_s", "transfer_s", "cpu_s", "bytes_up", "bytes_down", "peak_rss_mb")
    energy = _Columns("energy_j", "source", "scope", "estimated")
    yield (
        *("name", "state", "reason", "examples", "accepted", "refused", "late", "seen_at"),
        *(*machine.names, *scores.names, *spent.names),
        *("energy_j", "energy_source", "energy_scope", "energy_estimated"),
    )
    for d in store.devices.statuses(time.time()):
        own = d.name, d.state, d.reason, d.examples, d.accepted, d.refused, d.late, _moment(d.seen_at)
        reported = *machine.of(d.hardware), *scores.of(d.metrics), *spent.of(d.cost)
        yield *own, *reported, *energy.of(d.cost and d.cost.energy)
