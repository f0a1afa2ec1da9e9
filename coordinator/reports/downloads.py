"""What an operator takes away: rounds and devices as CSV, and the standalone classifier."""

import csv
import io
import re
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from operator import attrgetter
from pathlib import Path
from typing import Literal

import msgspec

from ...models.bundle import Bundle
from ...protocol.messages import Cost, Hardware, Metrics
from ..actions import find_head
from ..store import Store
from .status import STATE_SQL

Table = Literal["rounds", "devices"]

_FORMULA = re.compile(r'[\s"]*[=+\-@\uff1d\uff0b\uff0d\uff20]')  # full-width signs count in some locales


class _Columns:
    """Some of a record's fields, as cells. They are empty where there is no record."""

    def __init__(self, *names: str) -> None:
        self.names, self._pick, self._empty = names, attrgetter(*names), (None,) * len(names)

    def of(self, record: object) -> tuple[object, ...]:
        return self._empty if record is None else self._pick(record)


def as_csv(store: Store, table: Table) -> bytes:
    """UTF-8 with the mark that Excel needs. Text that a spreadsheet would run gets an apostrophe first."""
    out = io.StringIO()
    rows = _round_rows(store) if table == "rounds" else _device_rows(store)
    csv.writer(out).writerows([as_cell(c) if type(c) is str else c for c in row] for row in rows)
    return out.getvalue().encode("utf-8-sig")


def save_classifier(store: Store, head: str | None, out: Path) -> str:
    """Fill the new folder `out` from a kept head, by default the served one. Returns the head's hash."""
    from ...export.standalone import write_classifier

    with store.snapshot():
        digest = find_head(store, head)
        chosen, bundle = store.head(digest), store.value("SELECT bundle FROM heads WHERE sha256 = ?", digest)
    write_classifier(Bundle.open(store.bundle_path(bundle)), chosen, out)
    return digest


def as_cell(cell: str) -> str:
    if ";" in cell:  # where a semicolon parts the columns, a formula could start after one
        return ";".join(map(as_cell, cell.split(";")))
    return f"'{cell}" if _FORMULA.match(cell) else cell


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
    decode = msgspec.json.Decoder(tuple[Hardware | None, Metrics | None, Cost | None]).decode
    for *own, seen_at, reports in store.rows(
        f"SELECT name, {STATE_SQL}, reason, examples, accepted, refused, late, seen_at, "
        "printf('[%s,%s,%s]', ifnull(hardware, 'null'), ifnull(metrics, 'null'), ifnull(cost, 'null')) "
        "FROM devices ORDER BY name",
        time.time(),
    ):
        hardware, metrics, cost = decode(reports)
        reported = *machine.of(hardware), *scores.of(metrics), *spent.of(cost)
        yield *own, _moment(seen_at), *reported, *energy.of(cost and cost.energy)
