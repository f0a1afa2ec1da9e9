"""What is remembered of each round."""

from collections.abc import Sequence

import msgspec
import numpy as np

from ..models.evaluation.intervals import Interval
from ..models.evaluation.noised import noised_macro_f1
from ..protocol.labels import LabelList
from ..protocol.messages import Metrics

CLEAR_OF_NOISE = 3
"""A figure with noise on it is believed only by so many of the noise's spreads."""


class Spread(msgspec.Struct, frozen=True):
    """A figure over devices: its median, and its 10th and 90th percentiles."""

    low: float
    median: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(*np.percentile(values, (10, 50, 90)).round(4).tolist())


class Pooled(msgspec.Struct, frozen=True):
    """The shared head's macro F1 over devices' held-out `examples` together, with its 90% `interval`.

    If it `is_approximate`, it comes from counts that were noised or rounded.
    """

    macro_f1: float
    interval: Interval
    examples: int
    is_approximate: bool


class LabelCounts(msgspec.Struct, frozen=True):
    """How often the labels with these `ids` were rightly given, were missed, and were given by mistake.

    Each count of `hits` has `noise` of that spread, the others root two times as much, and all may be off by
    a share for `rounding`. Of the `examples`, so many were `right`, and both have noise of `spread`. Surveys
    have found about so many `texts` of each label, if they are known.
    """

    ids: Sequence[str]
    hits: Sequence[float]
    missed: Sequence[float]
    mistaken: Sequence[float]
    examples: float
    right: float = 0.0
    spread: float = 0.0
    noise: float = 0.0
    rounding: float = 0.0
    texts: Sequence[float] = ()

    @property
    def _table(self) -> np.ndarray:
        return np.array([self.hits, self.missed, self.mistaken, self.texts or [0] * len(self.ids)], float)

    @property
    def tally(self) -> np.ndarray:
        """As `models.metrics.tally` gives one."""
        hits, missed, mistaken, _ = self._table
        return np.maximum([hits + missed, hits + mistaken, hits], 0).clip(np.maximum(hits, 0))

    @property
    def variances(self) -> np.ndarray:
        return np.array([[1], [2], [2]]) * self.noise**2 + (self.rounding * self._table[:3]) ** 2

    def pooled(self) -> Pooled | None:
        """None if the examples are lost in the noise."""
        if self.examples < max(CLEAR_OF_NOISE * self.spread, 1) or not self.ids:
            return None
        f1, interval = noised_macro_f1(
            self.tally, self.variances, self.right, self.examples, self.spread, self._table[3]
        )
        return Pooled(round(f1, 2), interval, round(self.examples), bool(self.noise or self.rounding))

    def of_labels(self, labels: LabelList) -> "LabelCounts":
        """For a later list. Merged labels' counts are added up, and a new label has none."""
        known = dict(zip(self.ids, self._table.T, strict=True))
        sums = [
            sum((known[id] for id in (label.id, *label.merged) if id in known), np.zeros(4))
            for label in labels.labels
        ]
        return self._with([label.id for label in labels.labels], np.transpose(sums))

    def without(self, is_out: np.ndarray) -> "LabelCounts":
        return self._with(np.array(self.ids)[~is_out].tolist(), self._table[:, ~is_out])

    def _with(self, ids: Sequence[str], table: np.ndarray) -> "LabelCounts":
        hits, missed, mistaken, texts = table.tolist()
        return msgspec.structs.replace(
            self, ids=ids, hits=hits, missed=missed, mistaken=mistaken, texts=texts
        )


class Validation(msgspec.Struct, frozen=True):
    """How a round's head did on the devices that hold examples out, as shared and as personalised.

    A secure run knows only means. It is `averaged`, and has the mean in all three places of each spread.
    With `text_privacy` the figures have noise, each spread is a 90% interval, and none is personal.

    Validations compare if they have one `basis`: the same labels, and the same devices or many. One that
    `is_partial` had only a few of the fleet's devices.
    """

    devices: int
    loss: Spread
    f1: Spread
    personal_loss: Spread | None
    personal_f1: Spread | None
    averaged: bool = False
    pooled: Pooled | None = None
    basis: str = ""
    is_partial: bool = False

    @property
    def statistic(self) -> str:
        return "mean" if self.averaged else "median"

    @classmethod
    def of(cls, results: Sequence[Metrics | None]) -> "Validation | None":
        figures = [(m.loss, m.f1, m.personal_loss, m.personal_f1) for m in results if m]
        if not figures:
            return None
        loss, f1, personal_loss, personal_f1 = map(Spread.of, zip(*figures, strict=True))
        return cls(len(figures), loss, f1, personal_loss, personal_f1)


class CountedValidation(Validation, frozen=True):
    """As it is stored while its head is kept. Lists of rounds are read without the `counts`."""

    counts: LabelCounts | None = None


class Round(msgspec.Struct, frozen=True, kw_only=True):
    """A closed round. Times are the coordinator's, in seconds since 1970.

    The run was paused for `paused_s` of its time. Its `examples` may be `approximate`: noised, or rounded.
    """

    number: int
    head: str
    started_at: float
    closed_at: float
    invited: int
    accepted: int
    refused: int = 0
    late: int = 0
    examples: int
    validation: Validation | None = None
    paused_s: float = 0.0
    approximate: bool | None = None

    @property
    def took_s(self) -> float:
        return max(self.closed_at - self.started_at - self.paused_s, 0)


def counted(number: int, noun: str) -> str:
    """For telling people of a round, as in "1 update" and "3 updates"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"
