"""What `device bench` measures, as records."""

from collections.abc import Sequence

import msgspec
import numpy as np

from ...protocol.messages import Bench, Energy, Hardware, as_line

CALLS_FOR_P95, CALLS_FOR_P99 = 20, 100
"""With fewer calls, not even one is expected beyond the percentile."""


class MedianAndRange(msgspec.Struct, frozen=True):
    """The median of some repeats, and their range."""

    median: float
    least: float
    most: float
    repeats: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "MedianAndRange":
        median, least, most = map(_rounded, np.percentile(values, (50, 0, 100)))
        return cls(median, least, most, len(values))


class Percentiles(msgspec.Struct, frozen=True):
    p50: float
    p95: float
    p99: float
    calls: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "Percentiles":
        p50, p95, p99 = map(_rounded, np.percentile(values, (50, 95, 99)))
        return cls(p50, p95, p99, len(values))

    def supported(self) -> dict[str, float]:
        """By name, those that there were enough calls for."""
        needs = (("p50", self.p50, 1), ("p95", self.p95, CALLS_FOR_P95), ("p99", self.p99, CALLS_FOR_P99))
        return {name: value for name, value, calls in needs if self.calls >= calls}


class ByLength(msgspec.Struct, frozen=True):
    words: int
    threads: int
    predict_ms: Percentiles


class EnergyFigures(msgspec.Struct, frozen=True):
    """Joules above idle, for one prediction and one round. With no sensor, every figure is None."""

    source: str | None
    scope: str | None
    estimated: bool
    idle_w: MedianAndRange | None
    predict_j: MedianAndRange | None
    round_j: MedianAndRange | None


class Sizes(msgspec.Struct, frozen=True):
    """The bundle is downloaded once. A round downloads a head and uploads a delta."""

    bundle: int
    head: int
    delta: int | None


class BundleFigures(msgspec.Struct, frozen=True, kw_only=True):
    """One bundle's figures. Those of training are None if it cannot train, and `note` says why.

    `library` is what it trained with: torch or numpy.
    """

    bundle: str
    threads: int
    examples: int
    cold_start_s: MedianAndRange
    predict_ms: Percentiles
    predict_p50_ms: MedianAndRange
    predict_cpu_s: MedianAndRange
    by_length: list[ByLength]
    encode_texts_per_s: MedianAndRange
    feedback_ms: Percentiles
    first_round_s: float | None
    train_s: MedianAndRange | None
    round_cpu_s: MedianAndRange | None
    predict_rss_mb: float
    peak_rss_mb: float
    bytes: Sizes
    energy: EnergyFigures
    note: str
    library: str = "torch"

    def message(self, emulated: str | None) -> Bench:
        def energy(joules: MedianAndRange | None) -> Energy | None:
            source, scope = self.energy.source, self.energy.scope
            return Energy(joules.median, source, scope, estimated) if joules and source and scope else None

        estimated = self.energy.estimated
        return Bench(
            bundle=as_line(self.bundle, 64),
            threads=self.threads,
            cold_start_s=self.cold_start_s.median,
            predict_p50_ms=self.predict_ms.p50,
            predict_p95_ms=self.predict_ms.p95,
            predict_p99_ms=self.predict_ms.p99,
            encode_texts_per_s=self.encode_texts_per_s.median,
            train_s=self.train_s.median if self.train_s else None,
            feedback_ms=self.feedback_ms.p50,
            peak_rss_mb=self.peak_rss_mb,
            predict_energy=energy(self.energy.predict_j),
            round_energy=energy(self.energy.round_j),
            emulated=emulated,
        )


class Results(msgspec.Struct, frozen=True):
    hardware: Hardware
    bundles: list[BundleFigures]

    def as_json(self) -> dict[str, object]:
        """The first bundle's figures stand at the top too, so that one bundle is simple to read."""
        common = {"emulated": self.hardware.emulated, "hardware": self.hardware, "bundles": self.bundles}
        return msgspec.structs.asdict(self.bundles[0]) | common

    def setting(self) -> str:
        """The hardware, in a line that no figure should be shown without."""
        machine, threads = self.hardware, self.bundles[0].threads
        line = f"{machine.processor}, {machine.system} {machine.machine}, {threads} of {machine.cores} cores"
        if machine.emulated:
            return f"EMULATED: these are not the figures of a real {machine.emulated}. Run on {line}."
        return f"{line}."

    def notes(self) -> list[str]:
        energy = self.bundles[0].energy
        if energy.source is None:
            power = "No power sensor was found, so CPU time stands in. See `edgewit device limits --help`."
        elif energy.estimated:
            power = f"Energy is an estimate, not a measurement: CPU time at {energy.scope}."
        elif energy.predict_j is None:
            power = f"The {energy.source} sensor gave no reading. A battery gives one only while unplugged."
        else:
            power = f"Energy is above idle. Source: {energy.source}. Scope: {energy.scope}."
        return [power, *dict.fromkeys(figures.note for figures in self.bundles if figures.note)]


def number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else np.format_float_positional(float(f"{value:.3g}"), trim="-")


def _rounded(value: float) -> float:
    return float(f"{value:.4g}")
