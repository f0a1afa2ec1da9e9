"""What a run has found out about its devices' examples. It is stored, so its fields' names are fixed."""

from collections.abc import Sequence

import msgspec

GROWTH = 1.25
"""A fleet, or the examples of a label, that has grown by this factor is no longer what was surveyed."""


class Findings(msgspec.Struct, frozen=True, kw_only=True):
    """What a survey showed. Variances are means over the features.

    `signal` is the variance between labels, less what chance alone would give, and `noise` is that within
    them. `offset` is the mean square of the centre. `weight` is the mean that label weights would have, and
    `imbalance` is the commonest label's share over the rarest's. `distinct` is about what share of the
    examples have a text of their own. Each device's parts of all labels' examples add up to a figure, and
    `concentration` is the greatest of those over their median. `signal` and `noise` are of features with the
    blocks' `scales`.
    """

    label_means: str
    examples_each: float
    distinct: float
    width: int
    signal: float
    noise: float
    offset: float
    imbalance: float
    weight: float
    examples: float = 0.0
    concentration: float = msgspec.field(default=1.0, name="burden")
    scales: tuple[float, ...] = (1.0,)


class Census(msgspec.Struct, frozen=True, kw_only=True):
    """What the surveys of a run with `text_privacy` have counted, on so many `devices`.

    `separation` is the features' variance between labels over that within them, once there are `label_means`.
    `counts` has each label's texts. Of those, the `unsurveyed` were counted with other features.
    """

    label_means: str | None = None
    width: int
    devices: int
    counts: tuple[float, ...]
    unsurveyed: tuple[float, ...]
    separation: float = 0.0

    @classmethod
    def carried(cls, counts: Sequence[float], width: int, devices: int) -> "Census":
        """For a head that stands for so many texts, whose means in these features are not known."""
        return cls(width=width, devices=devices, counts=tuple(counts), unsurveyed=tuple(counts))


class Count(msgspec.Struct, frozen=True):
    """The unlearned `texts` that were there after a wake.

    Their `strength` is how long their parts may be, as a share of a new text's.
    """

    texts: float = 0.0
    strength: float = 0.0


class TuningState(msgspec.Struct, frozen=True, kw_only=True):
    """`devices` were ready at the last survey, which has no `findings` if too few could answer.
    Under `text_privacy` it has a `census` in their place, and steps have had so many `halvings`, each after a
    swing away from the `last_descent`. A period that follows a wake has a `count`, and so many `idle_counts`
    in a row have led to no training. `present` has, by label, the texts that take part in the period, and the
    last survey `asked_all` devices unless they were too many.

    `excess_loss` is the share by which the best head's loss is over the lowest that any has had.
    `stalls` counts the validations in a row that brought no progress, and `slowdowns` and `decay_cuts` the
    times that the step and the decay were then cut. While the last cut of the decay is on trial, `trial_gain`
    is the share by which the loss has fallen since. `last_round` is set once cuts have stopped helping.

    `is_stale` asks for another survey.
    """

    labels: int
    devices: int
    findings: Findings | None = None
    census: Census | None = None
    count: Count | None = None
    idle_counts: int = 0
    present: tuple[float, ...] = ()
    asked_all: bool = False
    halvings: int = 0
    last_descent: tuple[float, ...] = ()
    started_from_means: bool = False
    clip_norm: float | None = None
    excess_loss: float = 0.0
    stalls: int = 0
    slowdowns: int = 0
    decay_cuts: int = 0
    trial_gain: float | None = None
    is_stale: bool = False
    last_round: int | None = None
