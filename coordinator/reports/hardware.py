"""Latency, energy and bytes by kind of hardware. Figures that were taken in unlike ways stay apart."""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np

from ...federation.history import Spread
from ...protocol.messages import Bench, Energy, Hardware
from ..store import Store
from ..store.figures import BENCH_FIGURES, COST_FIGURES, Reported
from .views import Page, paged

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
    """Over the devices that benchmarked one bundle with so many threads, and imitated the same or nothing."""

    bundle: str
    threads: int
    devices: int
    figures: dict[str, Spread]
    predict_energy: list[EnergySpread]
    round_energy: list[EnergySpread]
    predict_unmeasured: int
    round_unmeasured: int
    emulated: str | None


class HardwareGroup(msgspec.Struct, frozen=True):
    """Devices that differ at most in memory. `hardware` is the first one's."""

    hardware: Hardware
    devices: int
    rounds: RoundCosts | None
    benches: list[Benches]


def hardware_groups(store: Store, page: int) -> Page[HardwareGroup]:
    """Real hardware and then emulated, each from the commonest. Revoked devices are left out."""
    with store.snapshot(), store.figures.look() as reported:
        kinds = _alike(reported.kind, np.arange(len(reported.kind)))
        shown = paged(sorted(kinds, key=lambda ids: reported.emulated[ids[0]]), page)
        groups = [_group(store, reported, ids) for ids in shown.items]
    return Page(groups, shown.page, shown.pages, shown.total)


def _alike(codes: np.ndarray, ids: np.ndarray) -> list[np.ndarray]:
    """Those of the devices that have a code, parted by it, from the commonest and then from the earliest."""
    ids = ids[codes[ids] != 0]
    ids = ids[np.argsort(codes[ids], kind="stable")]
    parts = np.split(ids, np.flatnonzero(np.diff(codes[ids])) + 1) if len(ids) else []
    return sorted(parts, key=lambda part: (-len(part), part[0]))


def _group(store: Store, reported: Reported, ids: np.ndarray) -> HardwareGroup:
    hardware = store.devices.hardware(int(ids[0]))
    variants = _alike(reported.bench_kind, ids)[:_MOST_VARIANTS]
    costs = _round_costs(store, reported, ids[reported.has_cost[ids]])
    return HardwareGroup(hardware, len(ids), costs, [_benches(store, reported, each) for each in variants])


def _round_costs(store: Store, reported: Reported, ids: np.ndarray) -> RoundCosts | None:
    if not len(ids):
        return None
    energy = _energy(reported.cost_way, reported.cost_j, ids, lambda one: store.devices.cost(one).energy)
    unmeasured = _unmeasured(reported.cost_way, ids)
    return RoundCosts(len(ids), _figures(reported.cost[ids], COST_FIGURES), energy, unmeasured)


def _benches(store: Store, reported: Reported, ids: np.ndarray) -> Benches:
    def bench(device: int) -> Bench:
        found = store.devices.bench(device)
        assert found
        return found

    first = bench(int(ids[0]))
    return Benches(
        first.bundle,
        first.threads,
        len(ids),
        _figures(reported.bench[ids], BENCH_FIGURES),
        _energy(reported.predict_way, reported.predict_j, ids, lambda one: bench(one).predict_energy),
        _energy(reported.round_way, reported.round_j, ids, lambda one: bench(one).round_energy),
        _unmeasured(reported.predict_way, ids),
        _unmeasured(reported.round_way, ids),
        first.emulated,
    )


def _energy(
    ways: np.ndarray, joules: np.ndarray, ids: np.ndarray, reading_of: Callable[[int], Energy | None]
) -> list[EnergySpread]:
    spreads = []
    for alike in _alike(ways, ids)[:_MOST_VARIANTS]:
        way = reading_of(int(alike[0]))
        assert way
        spreads.append(EnergySpread(way.source, way.scope, way.estimated, len(alike), _spread(joules[alike])))
    return spreads


def _unmeasured(ways: np.ndarray, ids: np.ndarray) -> int:
    return len(ids) - int(np.count_nonzero(ways[ids]))


def _figures(rows: np.ndarray, names: Sequence[str]) -> dict[str, Spread]:
    columns = {name: column[~np.isnan(column)] for name, column in zip(names, rows.T, strict=True)}
    return {name: _spread(values) for name, values in columns.items() if len(values)}


def _spread(values: np.ndarray) -> Spread:
    """Unrounded, since a prediction can take less than a ten-thousandth of a joule."""
    last = len(values) - 1  # np.percentile takes far longer to start, and a page has hundreds of these
    places = 0.1 * last, 0.5 * last, 0.9 * last
    return Spread(*np.interp(places, np.arange(last + 1), np.sort(values)).tolist())
