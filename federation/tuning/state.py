"""What a run has found out about its devices' examples. It is stored, so its fields' names are fixed."""

import msgspec

GROWTH = 1.25
"""A fleet, or the examples of a label, that has grown by this factor is no longer what was surveyed."""


class Findings(msgspec.Struct, frozen=True, kw_only=True):
    """What a survey showed. Variances are means over the features.

    `signal` is the variance between labels, less what chance alone would give, and `noise` is that within
    them. `offset` is the mean square of the centre. `weight` is the mean that label weights would have, and
    `imbalance` is the commonest label's share over the rarest's. `distinct` is about what share of the
    examples have a text of their own. Each device's parts of all labels' examples add up to a figure, and
    `concentration` is the greatest of those over their median.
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


class Census(msgspec.Struct, frozen=True, kw_only=True):
    """What the `surveys` of a run with `text_privacy` have counted, on at most so many `devices` at a time.

    `separation` is the features' variance between labels over that within them, once there are `label_means`.
    `counts` has each label's texts. `unspent` counts each for the least that it may still add to a sum, as a
    share of what a new text may. `unclear` has the counts of the latest surveys, for as long as they cannot
    be told from their noise, which has `unclear_variance`. The last of them is for all labels together.
    """

    label_means: str | None = None
    width: int
    surveys: int = 0
    devices: int
    counts: tuple[float, ...]
    unspent: tuple[float, ...]
    separation: float = 0.0
    unclear: tuple[float, ...] = ()
    unclear_variance: float = 0.0


class TuningState(msgspec.Struct, frozen=True, kw_only=True):
    """`devices` were ready at the last survey, which has no `findings` if too few could answer.
    Under `text_privacy` it has a `census` in their place, and steps have had so many `halvings`, each after a
    swing away from the `last_descent`.

    `excess_loss` is the share by which the best head's loss is over the lowest that any has had.
    `stalls` counts the validations in a row that brought no progress, and `slowdowns` and `decay_cuts` the
    times that the step and the decay were then cut. While the last cut of the decay is on trial, `trial_gain`
    is the share by which the loss has fallen since. `last_round` is set once cuts have stopped helping.

    `is_stale` asks for another survey. `new_since` has, by a label's place, the round in which its examples
    last doubled.
    """

    labels: int
    devices: int
    findings: Findings | None = None
    census: Census | None = None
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
    new_since: dict[int, int] = {}
    last_round: int | None = None
