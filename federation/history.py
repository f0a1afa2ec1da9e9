"""What is remembered of each round."""

from collections.abc import Sequence

import msgspec
import numpy as np

from ..protocol.messages import Metrics


class Spread(msgspec.Struct, frozen=True):
    """A figure over devices: its median, and its 10th and 90th percentiles."""

    low: float
    median: float
    high: float

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(*np.percentile(values, (10, 50, 90)).round(4).tolist())


class Validation(msgspec.Struct, frozen=True):
    """How a round's head did on the devices that hold examples out, as shared and as personalised.

    A secure run knows only means. It is `averaged`, and has the mean in all three places of each spread.
    So is one with `text_privacy`, whose figures have noise. It has no personal ones.
    """

    devices: int
    loss: Spread
    f1: Spread
    personal_loss: Spread | None
    personal_f1: Spread | None
    averaged: bool = False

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


class Round(msgspec.Struct, frozen=True, kw_only=True):
    """A closed round. Times are the coordinator's, in seconds since 1970."""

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


def counted(number: int, noun: str) -> str:
    """For telling people of a round, as in "1 update" and "3 updates"."""
    return f"{number} {noun}{'' if number == 1 else 's'}"
