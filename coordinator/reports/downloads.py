"""What an operator takes away: tables as CSV, and the standalone classifier."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from functools import reduce
from operator import attrgetter
from pathlib import Path
from typing import Literal

from ...federation.history import Validation
from ...models.bundle import Bundle
from ...storage.spreadsheets import spreadsheet
from ..actions import find_head
from ..store import Store
from ..store.events import CHANGES
from .served import served_head

Table = Literal["rounds", "devices", "costs", "history", "labels"]

_POOLED = (
    "pooled_f1",
    "pooled_f1_low",
    "pooled_f1_high",
    "pooled_examples",
    "pooled_approximate",
    "basis",
    "partial",
)


class _Fields:
    """Some of a record's fields, as cells. They are empty where there is no record."""

    def __init__(self, *names: str) -> None:
        self.names, self._pick, self._empty = names, attrgetter(*names), (None,) * len(names)

    def of(self, record: object) -> tuple[object, ...]:
        try:
            return self._empty if record is None else self._pick(record)
        except AttributeError:  # a part of it is None
            return tuple(
                reduce(lambda part, key: part and getattr(part, key), name.split("."), record)
                for name in self.names
            )


def as_csv(store: Store, table: Table) -> bytes:
    rows = {
        "rounds": _round_rows,
        "devices": _device_rows,
        "costs": _cost_rows,
        "history": _event_rows,
        "labels": _label_rows,
    }
    with store.snapshot():
        return spreadsheet(rows[table](store))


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


def _spread_columns(store: Store) -> dict[str, str]:
    """The title of each part of a spread. A secure run knows only means."""
    if not store.run().aggregation.reveals_answers:
        return {"median": "mean"}
    return {"low": "p10", "median": "median", "high": "p90"}


def _round_rows(store: Store) -> Iterator[Sequence[object]]:
    counts = _Fields("invited", "accepted", "refused", "late", "examples")
    figures, parts = ("loss", "f1", "personal_loss", "personal_f1"), _spread_columns(store)
    checks = _Fields("devices", *(f"{name}.{part}" for name in figures for part in parts))
    spreads = [f"{name}_{title}" for name in figures for title in parts.values()]
    yield (
        "round",
        "head",
        "started_at",
        "duration_s",
        *counts.names,
        "validated",
        *spreads,
        "served",
        "then",
        "examples_approximate",
        *_POOLED,
    )
    served, changes = store.round_that_trained(store.run().served), _changes_by_round(store)
    for r in store.rounds():
        times = _moment(r.started_at), round(r.took_s, 3)
        yield (
            r.number,
            r.head,
            *times,
            *counts.of(r),
            *checks.of(r.validation),
            r == served,
            changes.get(r.number),
            r.approximate,
            *_pooled(r.validation),
        )


def _pooled(validation: Validation | None) -> Sequence[object]:
    if not (validation and (pooled := validation.pooled)):
        return (None,) * len(_POOLED)
    scores = pooled.macro_f1, *pooled.interval, pooled.examples, pooled.is_approximate
    return *scores, validation.basis, validation.is_partial


def _label_rows(store: Store) -> Iterator[Sequence[object]]:
    scores = "precision", "recall", "f1"
    figures = _Fields("taught", "count", "predicted", *scores)
    ends = [f"{score}_{end}" for score in scores for end in ("low", "high")]
    yield "label", *figures.names, *ends, "approximate", "head", "head_round", "validated_round"
    run = store.run()
    served, by_label = served_head(store, run)
    whose = served.scores and served.scores.is_approximate, run.served, served.round, served.validated_round
    for label, each in by_label.items():
        yield (
            label,
            *figures.of(each),
            *each.precision_interval,
            *each.recall_interval,
            *each.f1_interval,
            *whose,
        )


def _changes_by_round(store: Store) -> dict[int, str]:
    told = defaultdict(list)
    for event in store.events.all(CHANGES):
        told[event.round].append(f"{event.kind}: {event.text}")
    return {number: " ".join(texts) for number, texts in told.items()}


def _event_rows(store: Store) -> Iterator[Sequence[object]]:
    yield "at", "after_round", "kind", "text"
    for event in store.events.all():
        yield _moment(event.at), event.round, event.kind, event.text


def _cost_rows(store: Store) -> Iterator[Sequence[object]]:
    scores = _Fields("f1.median", "personal_f1.median", "loss.median", "personal_loss.median")
    middle = _spread_columns(store)["median"]
    spent = _Fields("bytes_up", "bytes_down", "cpu_s", "measured_j", "estimated_j")
    counts = _Fields("updates", "reports", "measured", "estimated", "emulated")
    yield (
        "round",
        *(name.replace(".median", f"_{middle}") for name in scores.names),
        *(f"total_{name}" for name in spent.names),
        "updates",
        "updates_reported",
        "updates_measured",
        "updates_estimated",
        "updates_emulated",
        "then",
        *_POOLED,
    )
    changes = _changes_by_round(store)
    for row in store.costs.by_round():
        yield (
            row.round,
            *scores.of(row.validation),
            *spent.of(row),
            *counts.of(row),
            changes.get(row.round),
            *_pooled(row.validation),
        )


def _device_rows(store: Store) -> Iterator[Sequence[object]]:
    machine = _Fields("system", "machine", "processor", "cores", "memory_mb", "emulated")
    scores = _Fields("loss", "f1", "personal_loss", "personal_f1")
    spent = _Fields("encode_s", "train_s", "transfer_s", "cpu_s", "bytes_up", "bytes_down", "peak_rss_mb")
    energy = _Fields("energy_j", "source", "scope", "estimated")
    scored = _Fields("round", "examples")
    yield (
        "name",
        "state",
        "reason",
        "examples",
        "accepted",
        "refused",
        "late",
        "seen_at",
        *machine.names,
        *scores.names,
        *spent.names,
        "energy_j",
        "energy_source",
        "energy_scope",
        "energy_estimated",
        "scored_round",
        "scored_examples",
    )
    for d in store.devices.each_status(time.time()):
        own = d.name, d.state, d.reason, d.examples, d.accepted, d.refused, d.late, _moment(d.seen_at)
        reported = *machine.of(d.hardware), *scores.of(d.metrics), *spent.of(d.cost)
        yield *own, *reported, *energy.of(d.cost and d.cost.energy), *scored.of(d.metrics)
