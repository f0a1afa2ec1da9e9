"""What the reproductions of the papers share: the two splits, the choice of settings, seeds and tables."""

import statistics
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from msgspec.structs import replace

from edgewit.models.bundle import Bundle
from edgewit.models.personal.anchors import Source
from edgewit.protocol.settings import Settings
from edgewit.simulation import Layout, Result, simulate
from edgewit.simulation.data import Data
from edgewit.simulation.features import encode_texts

SEEDS = (0, 1, 2)


@dataclass(frozen=True, eq=False)
class Encoded:
    """A public set's training examples and one scored split, with their features."""

    bundle: Bundle
    data: Data
    features: np.ndarray

    @classmethod
    def of(cls, bundle: Bundle, data: Data) -> "Encoded":
        return cls(bundle, data, encode_texts(bundle, data.texts))

    @property
    def source(self) -> Source:
        return Source(self.features.__getitem__, lambda rows: [self.data.texts[row] for row in rows])

    def run(self, settings: Settings, layout: Layout, **options: Any) -> Result:
        return simulate(self.data, self.bundle, settings, layout, features=self.features, **options)


def seeded(settings: Settings) -> list[Settings]:
    return [replace(settings, seed=seed) for seed in SEEDS]


def choose(base: Settings, measure: Callable[[Settings], float], **candidates: Sequence[Any]) -> Settings:
    """The combination of `candidates` that `measure` scores highest. Every trial goes to standard error."""
    scored = []
    for values in product(*candidates.values()):
        changes = dict(zip(candidates, values, strict=True))
        scored.append((measure(replace(base, **changes)), changes))
        print(f"validation {scored[-1][0]:.2f} with {changes}", file=sys.stderr, flush=True)
    return replace(base, **max(scored, key=lambda trial: trial[0])[1])


def spread(values: Iterable[float], places: int = 1) -> str:
    """The mean and the sample standard deviation."""
    values = list(values)
    return f"{statistics.mean(values):.{places}f} ± {statistics.stdev(values):.{places}f}"


def spreads(figures: Sequence[object], *names: str) -> list[str]:
    return [spread(getattr(each, name) for each in figures) for name in names]


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row at a time as they are computed."""
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{' --- |' * len(columns)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
