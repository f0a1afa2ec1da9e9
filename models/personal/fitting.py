"""Fitting the personal part to a device's examples, within a budget."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..arrays.fused import softmax
from ..head import Head
from ..objectives.choices import residuals
from ..shard import Shard
from ..survey import LabelMeans
from ..taste import fit_taste
from .anchors import Metric, Source, evenly
from .calibration import fit_all_offsets, fit_readiness, fit_sharpness, shares_in_use, variety_of
from .correction import Kernel, Prior, Problem, Trial, best_trial, fit_correction, moved
from .part import Personal, split

LATEST_FEEDBACK = 128
"""So many of the newest labels given by feedback get a correction of their own."""

_ALWAYS_REFITTED = 64
_MOST_CELLS = 2**19
"""Of examples x labels, which bounds the memory that a fit takes."""

_LEAST_WEIGHT = 1e-3
_CENTRED_ON = 128

_OWN_WORTH, _LARGE_FLEET = 25, 1500
"""A person's own example counts for so many of a small fleet's, and half as many of one with this many."""

_NAMES_WORTH = 200
"""The examples of a fleet that the labels' names stand for, in a head that a person has fitted alone."""

USUAL_FLEET = 2000
"""The examples that a trained head is taken to stand for, in a run that has not counted them."""


_BROAD, _NEAR = 1.3, 2.0
"""The sharpness of the kernel for all examples, and of that for feedback."""

_FURTHER = 1.2
"""How much further a correction that stands alone aims."""

_DISCOUNT, _FEWER_EACH = 1.15, 0.12
"""The discount of a head that has learned the examples by heart, and its fall with the log of the labels."""

_MOST_DISCOUNT = 0.95
"""What is left of the head tells which examples it gets most wrong, and those become anchors."""


class FitSize(NamedTuple):
    """A fit takes about `examples` x `anchors` x (`anchors` + width + labels) steps."""

    examples: int
    anchors: int


FULL = FitSize(examples=4096, anchors=512)


def fit_personal(
    head: Head,
    shard: Shard,
    source: Source,
    fleet: LabelMeans | None = None,
    weights: np.ndarray | None = None,
    size: FitSize = FULL,
    own_labels: tuple[str, ...] = (),
    *,
    is_alone: bool = False,
) -> Personal:
    """Fit to a device's examples. `weights` let some count for less than one.

    For a person who `is_alone`, the head was fitted to these examples and no others.
    """
    count, personal = len(head.labels) + len(own_labels), Personal.blank(head, own_labels)
    if not count:
        return personal
    weights = np.ones(len(shard)) if weights is None else weights
    total = float(weights.sum())
    others = total + _NAMES_WORTH if is_alone else (fleet and fleet.examples) or USUAL_FLEET
    say = _own_say(total, 0 if head.is_untrained else others)
    places = np.flatnonzero(weights >= _LEAST_WEIGHT)
    places = places[evenly(len(places), min(size.examples, _MOST_CELLS // count))]
    rows, labels, weights = shard.rows[places], shard.labels[places], weights[places]
    shares = shares_in_use(labels, weights, personal.shares.shape[-1])
    if fleet:
        personal = replace(personal, metric=personal.metric._replace(centre=fleet.centre))
    if not len(rows):
        return personal
    some = source.features(rows[evenly(len(rows), _CENTRED_ON)])
    personal = _centred(replace(personal, shares=shares), some, has_centre=fleet is not None)

    outputs = source.table(head.outputs, rows)
    personal = _with_the_head(replace(personal, examples=len(rows)), head, outputs, labels, weights, say)
    given, leaning = personal.heads_verdict(outputs)
    missing, added = _flat(residuals(labels, given)), _flat(leaning)
    problem = Problem(source, rows, weights, missing + _discount(say, count, 0) * added)
    metrics = [personal.metric, *_by_topic(personal.metric, head)] if size == FULL else [personal.metric]
    trial = best_trial(problem, metrics, Prior(_BROAD, say), size.anchors)
    discount = _discount(say, count, _misleading(trial, weights, missing, added))
    before, problem = given - discount * leaning, problem._replace(targets=missing + discount * added)
    learned, changes = fit_correction(problem, trial, size.anchors)
    personal = replace(personal, metric=trial.metric, discount=discount, learned=learned)
    return _calibrated(personal, np.log(moved(before, changes)), rows, labels, weights)


def _flat(by_option: np.ndarray) -> np.ndarray:
    return by_option.reshape(len(by_option), -1)


def _with_the_head(
    personal: Personal, head: Head, outputs: np.ndarray, labels: np.ndarray, weights: np.ndarray, say: float
) -> Personal:
    """With all that acts on the head's `outputs` before any correction does."""
    if head.rank:
        shared, projections = split(outputs.astype(np.float64), head.rank)
        taste = fit_taste(projections, residuals(labels, softmax(shared)), weights)
        personal = replace(personal, taste=taste)
    logits = personal.by_option(outputs[:, : len(head.labels)])
    # A head that is right but timid would be overturned too easily, unless it has learned these by heart.
    boldness = max(fit_sharpness(logits, labels, weights), 1) ** (1 - say)
    readiness = fit_readiness(boldness * logits, labels, weights, personal.shares)
    return replace(personal, boldness=boldness, readiness=readiness)


def _centred(personal: Personal, features: np.ndarray, *, has_centre: bool) -> Personal:
    """What texts of different labels share, such as a notice, says nothing and must not make them alike.

    The mean of one label's texts is what marks them out, so less is taken away the more that one leads.
    """
    metric, variety = personal.metric, variety_of(personal.shares)
    middle = metric.directions(features).mean(axis=0)
    sameness = variety * float(middle @ middle) ** 4
    centre = metric.centre + (sameness if has_centre else variety) * (features.mean(axis=0) - metric.centre)
    return replace(personal, metric=metric._replace(centre=centre.astype(np.float32)), sameness=sameness)


def _by_topic(metric: Metric, head: Head) -> list[Metric]:
    """The fleet's scales suit what people share. One person may go by topic, which is the last block."""
    first = head.width - head.width // len(head.scales)
    return [metric._replace(scales=(np.arange(head.width) >= first).astype(np.float32))] if first else []


def _misleading(trial: Trial, weights: np.ndarray, targets: np.ndarray, leaning: np.ndarray) -> float:
    """The discount with the smallest left-out errors. It is too low for a head that has seen the examples."""
    errors, added, weights = trial.errors(targets), trial.errors(leaning), weights[trial.places]
    return -float(weights @ (errors * added).sum(axis=1) / (weights @ np.square(added).sum(axis=1) + 1e-6))


def _discount(say: float, labels: int, misleading: float) -> float:
    """With many labels a person has few examples of each, so the head keeps more of its say."""
    return min(max(say * (_DISCOUNT - _FEWER_EACH * math.log(labels) + misleading), 0), _MOST_DISCOUNT)


def _calibrated(
    personal: Personal, left_out: np.ndarray, rows: np.ndarray, labels: np.ndarray, weights: np.ndarray
) -> Personal:
    """It is fitted to the `left_out` logits, as if to new texts. Otherwise it would find nothing to mend."""
    sharpness = fit_sharpness(left_out, labels, weights)
    offsets = fit_all_offsets(sharpness * left_out, labels, weights)
    newest = softmax(sharpness * left_out[-LATEST_FEEDBACK:] + offsets).astype(np.float32)
    by_row = dict(zip(rows[-LATEST_FEEDBACK:].tolist(), newest, strict=True))
    return replace(personal, sharpness=sharpness, offsets=offsets, left_out=by_row)


def _own_say(examples: float, others: float) -> float:
    """From 0 to 1. Where it is high, the head has learned these very examples by heart, and few others."""
    return examples / max(examples + others * (1 + others / _LARGE_FLEET) / _OWN_WORTH, _LEAST_WEIGHT)


def with_feedback(
    personal: Personal, head: Head, latest: Shard, source: Source, weights: np.ndarray | None = None
) -> Personal:
    """Refit the correction for the `latest` feedback, and leave the rest as it is."""
    weights = np.ones(len(latest)) if weights is None else weights
    counted, rest = weights >= _LEAST_WEIGHT, replace(personal, feedback=None)
    if not counted.any():
        return rest
    rows, labels = latest.rows[counted], latest.labels[counted]
    features = source.features(rows)
    so_far = rest.of_options(head.outputs(features), features, source.texts and source.texts(rows))
    # The first correction may have learned these very texts and no more, where other examples held it back.
    unseen = np.array([rest.left_out.get(row, seen) for row, seen in zip(rows.tolist(), so_far, strict=True)])
    so_far += (unseen - so_far) * max(1 - len(rows) / max(rest.examples, 1), 0) ** 2
    # Similar texts get only part of a lone correction, so it aims further.
    directions = rest.metric.directions(features)
    company = Kernel(_NEAR, 0).of(directions @ directions.T, 0).clip(0).sum(axis=1, keepdims=True)
    targets = _flat(residuals(labels, so_far)) * (1 + _FURTHER / np.maximum(company, 1) ** 2)
    problem = Problem(source, rows, weights[counted], targets)
    trial = best_trial(problem, [rest.metric], Prior(_NEAR, 1, 1 - rest.sameness), LATEST_FEEDBACK)
    feedback, _ = fit_correction(problem, trial, LATEST_FEEDBACK)
    # How often a label comes is the calibration's business.
    return replace(rest, feedback=feedback._replace(constant=0 * feedback.constant))


def is_due(personal: Personal) -> bool:
    """Whether feedback calls for a whole fit: always while that is cheap, and then ever more rarely."""
    most_unfitted = min(personal.examples / 8, LATEST_FEEDBACK / 2)
    return personal.examples < _ALWAYS_REFITTED or personal.unfitted >= most_unfitted


def faded(ages_s: np.ndarray, half_life_days: float) -> np.ndarray:
    """Weights that halve with each half-life."""
    return 0.5 ** (ages_s / (86_400 * half_life_days))
