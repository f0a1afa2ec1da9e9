"""Latency, energy and bytes by kind of hardware. Figures that were taken in unlike ways stay apart."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from operator import attrgetter

import msgspec

from ...federation.history import Spread
from ...protocol.messages import Bench, Cost, Energy, Hardware
from ..store import Store
from .views import Page, paged

_COST_FIGURES = ("encode_s", "train_s", "transfer_s", "cpu_s", "bytes_up", "bytes_down", "peak_rss_mb")
_BENCH_FIGURES = (
    *("predict_p50_ms", "predict_p95_ms", "predict_p99_ms", "cold_start_s"),
    *("encode_texts_per_s", "train_s", "feedback_ms", "peak_rss_mb"),
)
_MOST_VARIANTS = 8
"""Devices name their own sensors and bundles, so only the commonest are summed up."""


class EnergySpread(msgspec.Struct, frozen=True):
    """Energy over the devices that took it in one way."""

    source: str
    scope: str
    estimated: bool
    devices: int
    energy_j: Spread


class RoundCosts(msgspec.Struct, frozen=True):
    """Over each device's latest round. `figures` has the names of a `Cost`'s numbers.

    `unmeasured` devices gave no energy.
    """

    devices: int
    figures: dict[str, Spread]
    energy: list[EnergySpread]
    unmeasured: int


class Benches(msgspec.Struct, frozen=True):
    """Over the devices that benchmarked one bundle with so many threads."""

    bundle: str
    threads: int
    devices: int
    figures: dict[str, Spread]
    predict_energy: list[EnergySpread]
    round_energy: list[EnergySpread]
    predict_unmeasured: int
    round_unmeasured: int


class HardwareGroup(msgspec.Struct, frozen=True):
    """Devices that differ at most in memory. `hardware` is the first one's."""

    hardware: Hardware
    devices: int
    rounds: RoundCosts | None
    benches: list[Benches]


def hardware_groups(store: Store, page: int) -> Page[HardwareGroup]:
    """Real hardware and then emulated, each from the commonest. Revoked devices are left out."""
    decode = cache(msgspec.json.Decoder(Hardware).decode)
    kinds = defaultdict(list)
    for text, cost, bench in store.devices.hardware_reports():
        kind = decode(text)
        kinds[kind.emulated, kind.system, kind.machine, kind.processor, kind.cores].append(
            (text, cost, bench)
        )
    shown = paged(sorted(kinds, key=lambda kind: (kind[0] is not None, -len(kinds[kind]))), page)
    groups = []
    for kind in shown.items:
        texts, costs, benches = zip(*kinds[kind], strict=True)
        groups.append(
            HardwareGroup(
                decode(texts[0]),
                len(texts),
                _round_costs(msgspec.json.decode(_as_array(costs), type=list[Cost])),
                _benches(msgspec.json.decode(_as_array(benches), type=list[Bench])),
            )
        )
    return Page(groups, shown.page, shown.pages, shown.total)


def _as_array(records: Iterable[str | None]) -> str:
    return f"[{','.join(filter(None, records))}]"


def _round_costs(costs: Sequence[Cost]) -> RoundCosts | None:
    if not costs:
        return None
    readings = [cost.energy for cost in costs]
    return RoundCosts(len(costs), _figures(costs, _COST_FIGURES), _energy(readings), readings.count(None))


def _benches(benches: Sequence[Bench]) -> list[Benches]:
    alike = defaultdict(list)
    for bench in benches:
        alike[bench.bundle, bench.threads].append(bench)
    return [
        Benches(
            bundle,
            threads,
            len(group),
            _figures(group, _BENCH_FIGURES),
            _energy(bench.predict_energy for bench in group),
            _energy(bench.round_energy for bench in group),
            sum(bench.predict_energy is None for bench in group),
            sum(bench.round_energy is None for bench in group),
        )
        for (bundle, threads), group in _commonest(alike)
    ]


def _energy(readings: Iterable[Energy | None]) -> list[EnergySpread]:
    alike = defaultdict(list)
    for energy in filter(None, readings):
        alike[energy.source, energy.scope, energy.estimated].append(energy.energy_j)
    return [
        EnergySpread(source, scope, estimated, len(joules), _spread(joules))
        for (source, scope, estimated), joules in _commonest(alike)
    ]


def _commonest(alike: dict[tuple, list]) -> list[tuple[tuple, list]]:
    return sorted(alike.items(), key=lambda pair: -len(pair[1]))[:_MOST_VARIANTS]


def _figures(records: Sequence[Cost | Bench], names: Sequence[str]) -> dict[str, Spread]:
    columns = {name: [v for v in map(attrgetter(name), records) if v is not None] for name in names}
    return {name: _spread(values) for name, values in columns.items() if values}


def _spread(values: Sequence[float]) -> Spread:
    """Unrounded, since a prediction can take less than a ten-thousandth of a joule."""
    deciles = statistics.quantiles(values, n=10, method="inclusive") if len(values) > 1 else [values[0]] * 9
    return Spread(*deciles[::4])
