"""The latest figures that every device has reported, in arrays, for the views that sort or sum them up."""

from contextlib import AbstractContextManager
from functools import lru_cache
from math import nan
from typing import NamedTuple

import msgspec
import numpy as np

from ...protocol.messages import Bench, Cost, Energy, Hardware, Metrics
from ...storage.sql import Sql
from .mirror import Mirror, code_of

COST_FIGURES = ("encode_s", "train_s", "transfer_s", "cpu_s", "bytes_up", "bytes_down", "peak_rss_mb")
BENCH_FIGURES = (
    "predict_p50_ms",
    "predict_p95_ms",
    "predict_p99_ms",
    "cold_start_s",
    "encode_texts_per_s",
    "train_s",
    "feedback_ms",
    "peak_rss_mb",
)

_decode_hardware = msgspec.json.Decoder(Hardware).decode
_decode_reports = msgspec.json.Decoder(tuple[Metrics | None, Cost | None, Bench | None]).decode


class Reported(NamedTuple):
    """By device id. A figure that was not reported is NaN.

    A `kind` and a `way` are codes that like devices share: those whose hardware differs at most in memory,
    that benchmarked one bundle with so many threads, or that took energy alike. They are 0 where there is
    none, and a revoked device has no `kind`.
    """

    kind: np.ndarray = np.zeros(0, np.int64)
    emulated: np.ndarray = np.zeros(0, bool)
    personal_f1: np.ndarray = np.zeros(0)
    has_cost: np.ndarray = np.zeros(0, bool)
    cost: np.ndarray = np.zeros((0, len(COST_FIGURES)))
    cost_way: np.ndarray = np.zeros(0, np.int64)
    cost_j: np.ndarray = np.zeros(0)
    bench_kind: np.ndarray = np.zeros(0, np.int64)
    bench: np.ndarray = np.zeros((0, len(BENCH_FIGURES)))
    predict_way: np.ndarray = np.zeros(0, np.int64)
    predict_j: np.ndarray = np.zeros(0)
    round_way: np.ndarray = np.zeros(0, np.int64)
    round_j: np.ndarray = np.zeros(0)


class Figures:
    def __init__(self, database: Sql) -> None:
        selected = "revoked, hardware, metrics, cost, bench"
        self._mirror = Mirror(database, "reported", selected, Reported(), _parse)

    def look(self) -> AbstractContextManager[Reported]:
        return self._mirror.look()


def _parse(revoked: int, hardware: str | None, *reports: str | None) -> tuple:
    metrics, cost, bench = _decode_reports(f"[{','.join(each or 'null' for each in reports)}]")
    return (
        *(_kind(hardware) if hardware and not revoked else (0, False)),
        metrics.personal_f1 if metrics else nan,
        cost is not None,
        [getattr(cost, name, None) for name in COST_FIGURES],
        *_energy(cost and cost.energy),
        code_of(bench and (bench.bundle, bench.threads, bench.emulated)),
        [getattr(bench, name, None) for name in BENCH_FIGURES],
        *_energy(bench and bench.predict_energy),
        *_energy(bench and bench.round_energy),
    )


@lru_cache(maxsize=1024)
def _kind(record: str) -> tuple[int, bool]:
    each = _decode_hardware(record)
    kind = each.emulated, each.system, each.machine, each.processor, each.cores
    return code_of(kind), each.emulated is not None


def _energy(energy: Energy | None) -> tuple[int, float]:
    if energy is None:
        return 0, nan
    return code_of((energy.source, energy.scope, energy.estimated)), energy.energy_j
