"""A precision to rely on: the confidence that it takes, found from the owner's examples by leaving out."""

import math

import msgspec
import numpy as np

from ...models.evaluation.folds import Predicted
from ...models.evaluation.precision import Promise, confidence_of, promise_for, promises
from ...models.metrics import are_right
from ...protocol.errors import EdgewitError
from ...protocol.seeds import stable_hash
from ..model import Current, Model
from ..store import Store
from ..store.facts import Promises
from .trials import Trials

_ERRORS_TO_SEE = 3


class Reliance(msgspec.Struct, frozen=True):
    """With the `precision` that was asked for, a share `covered` of texts is not `unsure`. Both are up to 1.

    If none is, the `note` says why. On a file, `reached` is the share of the covered texts that were right.
    """

    precision: float
    covered: float
    note: str = ""
    reached: float | None = None


def checked_precision(precision: object) -> float:
    if not isinstance(precision, int | float) or not 0 < precision < 1:
        raise EdgewitError(f"A precision is a share between 0 and 1, such as 0.95, and not {precision!r}.")
    return precision


def promised(store: Store, model: Model, precision: float) -> tuple[float, Reliance]:
    """The least confidence that a prediction needs. It is found again after each whole fit."""
    known = store.fact(Promises)
    if known.key != _key(model.current()):
        trials = Trials.of(store, model)
        known = keep_promises(store, trials, trials.left_out() if trials.is_whole.any() else None)
    needed = math.ceil(round(_ERRORS_TO_SEE / (1 - precision), 6))
    promise = promise_for(precision, [Promise(*each) for each in known.steps])
    if known.examples < needed:
        why = f"There are too few examples to know: it takes {needed:,}, and there are {known.examples:,}."
    elif promise is None:
        why = f"Its {known.examples:,} examples do not show that even its surest answers are so often right."
    else:
        return promise.confidence, Reliance(precision, round(promise.covered, 4))
    return math.inf, Reliance(precision, 0, f"It cannot promise {100 * precision:g}%. {why}")


def keep_promises(store: Store, trials: Trials, predicted: Predicted | None) -> Promises:
    steps, labels = [], trials.shard.labels[trials.is_whole]
    if predicted:
        logits = predicted.personal[len(predicted.personal) // 2, trials.is_whole]
        confidences = confidence_of(trials.current.head.objective.of_options(logits))
        steps = promises(confidences, are_right(logits, labels))
    known = Promises(_key(trials.current), len(labels), list(steps))
    with store.transaction(durable=False):
        store.save(known)
    return known


def _key(current: Current) -> str:
    personal = current.personal
    fit = personal.examples, personal.discount, personal.sharpness, *np.ravel(personal.shares).tolist()
    return str(stable_hash(current.head.sha256, *current.labels, repr(fit)))
