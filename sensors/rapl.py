"""RAPL, the energy counters of Intel and AMD processors under Linux."""

import logging
import re
from functools import cache
from pathlib import Path

from .sources import Counter
from .system import matching, read_number, read_text

log = logging.getLogger(__name__)

_SAME_COUNTER_UJ = 1e6


class Rapl(Counter):
    source = "rapl"

    def __init__(self, scope: str, zones: list[Path]) -> None:
        self.scope = scope
        self._counters = [zone / "energy_uj" for zone in zones]
        self._ranges_uj = [read_number(zone / "max_energy_range_uj") for zone in zones]
        self._last_uj = [read_number(counter) for counter in self._counters]

    def take_j(self) -> float | None:
        before_uj, self._last_uj = self._last_uj, [read_number(counter) for counter in self._counters]
        total_uj = 0.0
        for before, now, range_uj in zip(before_uj, self._last_uj, self._ranges_uj, strict=True):
            if before is None or now is None:
                return None
            step = now - before if now >= before else now - before + (range_uj or 0)
            if step < 0:  # it wrapped, by an unknown amount
                return None
            total_uj += step
        return total_uj / 1e6


def find() -> Rapl | None:
    """The packages, or else psys. They overlap each other and their sub-zones, so only one scope counts.

    The pattern leaves out `intel-rapl-mmio`, which repeats a package. Packages come first because
    firmware that lists psys does not always count it.
    """
    folders = matching("class/powercap/intel-rapl:*") or matching("class/powercap/intel-rapl/intel-rapl:*")
    zones = {read_text(folder / "name") or "": folder for folder in folders}
    packages = {name: zone for name, zone in zones.items() if re.fullmatch(r"package-\d+(-die-\d+)?", name)}
    chosen = packages or {name: zone for name, zone in zones.items() if name == "psys"}
    if not chosen:
        return None
    distinct: list[tuple[str, float, Path]] = []
    for name, zone in chosen.items():
        count_uj, package = read_number(zone / "energy_uj"), name.partition("-die")[0]
        if count_uj is None:
            _advise(zone.parent)
            return None
        # Some AMD parts show one counter once for each die.
        if not any(package == p and abs(count_uj - seen) < _SAME_COUNTER_UJ for p, seen, _ in distinct):
            distinct.append((package, count_uj, zone))
    return Rapl("CPU package" if packages else "platform (psys)", [zone for *_, zone in distinct])


@cache
def _advise(folder: Path) -> None:
    log.warning(
        "RAPL's energy counters are readable by root only, so they are not used. To allow it until the next "
        "boot: sudo chmod a+r %s/intel-rapl:*/energy_uj",
        folder,
    )
