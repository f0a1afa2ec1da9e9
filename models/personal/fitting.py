"""Fitting the personal part to a device's examples, within a budget."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..head import Head
from ..metrics import score, softmax
from ..shard import MIN_VALIDATION, Shard
from ..taste import Taste, fit_taste
from .correction import RIDGES, Correction, fit_correction
from .feedback import LEAST_TO_JUDGE, fit_feedback
from .kernel import Anchors, Kernel, Read, blocks, cautious_mean, evenly, unit
from .offsets import fit_offsets
from .part import Anchored, Personal, split, with_taste
from .reach import Reach
from .training_on import trained_on

LATEST_FEEDBACK = 128
"""So many of the newest labels given by feedback get a correction of their own."""

_ALWAYS_REFITTED = 64
_MOST_CELLS = 2**19
"""Of examples x labels, which bounds the memory that a fit takes."""

_F1_MARGIN = 3.0
_LEAST_WEIGHT = 1e-3


class FitSize(NamedTuple):
    """A fit takes about `examples` x `anchors` x (`anchors` + width + labels) steps."""

    examples: int
    anchors: int


FULL = FitSize(examples=4096, anchors=512)


class Sample(NamedTuple):
    """The examples that a fit uses, and all that follows from them whatever the head."""

    shard: Shard
    kernel: Kernel
    reach: Reach


class Fit(NamedTuple):
    taste: Taste | None
    correction: Correction
    offsets: np.ndarray


def prepare(shard: Shard, read: Read, weights: np.ndarray, most: int) -> tuple[Sample, Anchors]:
    """For examples with these weights, and so many anchors at most."""
    places = evenly(len(shard), most)
    features = in_blocks(np.asarray, read, shard.rows[places])
    anchors = Anchors.at(
        shard.rows[places], features, cautious_mean(features, weights[places].astype(np.float32))
    )
    del features
    cosines = in_blocks(anchors.cosines, read, shard.rows)
    reach = Reach.of(cosines[places])
    return Sample(shard, Kernel.of(cosines, weights, RIDGES), reach), anchors


def in_blocks(function: Callable[[np.ndarray], np.ndarray], read: Read, rows: np.ndarray) -> np.ndarray:
    """A function of the rows' features, which are never all in memory."""
    first, *others = blocks(len(rows))
    start = function(read(rows[first]))
    table = np.empty((len(rows), start.shape[1]), start.dtype)
    table[first] = start
    for block in others:
        table[block] = function(read(rows[block]))
    return table


def fit_personal(head: Head, shard: Shard, read: Read, weights: np.ndarray | None = None) -> Personal:
    """Fit to a device's examples. `weights` let some count for less than one."""
    weights = np.ones(len(shard)) if weights is None else weights
    places = np.flatnonzero(weights >= _LEAST_WEIGHT)
    places = places[evenly(len(places), min(FULL.examples, _MOST_CELLS // len(head.labels)))]
    if not len(places):
        return Personal.blank(len(head.labels), head.rank)
    sample, anchors = prepare(shard[places], read, weights[places], FULL.anchors)
    outputs, change = in_blocks(head.outputs, read, sample.shard.rows), None
    if head.is_lone and not head.rank:
        directions = in_blocks(lambda block: unit(block - anchors.centre), read, sample.shard.rows)
        change = trained_on(outputs, directions, sample.shard, weights[places])
        outputs = outputs if change is None else outputs + directions @ change
    fit = fit_to_sample(sample, outputs, head.rank)
    if fit is None:
        return replace(Personal.blank(len(head.labels), head.rank), examples=len(places))
    return Personal(fit.offsets, fit.taste, Anchored(anchors, fit.correction, change), examples=len(places))


def fit_to_sample(sample: Sample, outputs: np.ndarray, rank: int) -> Fit | None:
    """None where the held-out examples show the shared answer to be better."""
    labels, held, weights = sample.shard.labels, sample.shard.held_out, sample.kernel.weights
    shared, projections = split(outputs, rank)
    count, taste = shared.shape[1], None
    if rank:
        residuals = (labels[:, None] == np.arange(count)) - softmax(shared.astype(np.float64))
        taste = fit_taste(projections.astype(np.float64), residuals, weights)
    # The offsets come last, and are fitted as if to new texts. Otherwise the correction would undo them.
    logits = with_taste(outputs, taste)
    correction, left_out = fit_correction(sample.kernel, sample.reach, logits, shared, sample.shard)
    start = correction.calibration.offsets
    if weights[held].sum() >= MIN_VALIDATION:
        ours = left_out[held] + fit_offsets(left_out[~held], labels[~held], weights[~held], start)
        if score(ours, labels[held]).macro_f1 < score(shared[held], labels[held]).macro_f1 - _F1_MARGIN:
            return None
    return Fit(taste, correction, fit_offsets(left_out, labels, weights, start))


def with_feedback(
    personal: Personal, head: Head, latest: Shard, read: Read, weights: np.ndarray | None = None
) -> Personal:
    """Refit the correction for the `latest` feedback, and leave the rest as it is."""
    weights = np.ones(len(latest)) if weights is None else weights
    counted, rest = weights >= _LEAST_WEIGHT, replace(personal, feedback=None)
    if not counted.any():
        return rest
    latest, features = latest[counted], read(latest.rows[counted])
    centre = rest.learned.anchors.centre if rest.learned else np.zeros(head.width, np.float32)
    anchors, outputs = Anchors.at(latest.rows, features, centre), head.outputs(features)
    shared, probabilities = softmax(split(outputs, head.rank)[0]), rest.probabilities(outputs, features)
    feedback = fit_feedback(anchors, weights[counted], shared, probabilities, latest.labels)
    if feedback is None:  # the very newest still count, or a noisy past would silence a new correction
        newest = slice(1 - LEAST_TO_JUDGE, None)
        return with_feedback(rest, head, latest[newest], read, weights[counted][newest])
    return replace(rest, feedback=feedback)


def is_due(personal: Personal) -> bool:
    """Whether feedback calls for a whole fit: always while that is cheap, and then ever more rarely."""
    most_unfitted = min(personal.examples / 8, LATEST_FEEDBACK / 2)
    return personal.examples < _ALWAYS_REFITTED or personal.unfitted >= most_unfitted


def faded(ages_s: np.ndarray, half_life_days: float) -> np.ndarray:
    """Weights that halve with each half-life."""
    return 0.5 ** (ages_s / (86_400 * half_life_days))
