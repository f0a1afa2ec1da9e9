"""A correction: what a person's labels on similar texts add to the probabilities of a new one.

It acts on probabilities, not logits, so that it can overturn a head however sure that is.
"""

from typing import NamedTuple

import numpy as np

from ..metrics import softmax
from .kernel import Kernel, cautious_mean, similarities
from .reach import Reach

_RIDGES = np.array([0.03, 0.1, 0.3, 1, 3, 10, 30, 300], np.float32)
"""The last is as good as no correction."""

_DISCOUNTS = np.linspace(0, 1, 5, dtype=np.float32)
_HALVES = np.stack([np.ones(len(_DISCOUNTS)), _DISCOUNTS], axis=1)
_CLEAR_SKILL = 0.15
"""A discount is fully allowed once a person's texts alone explain this share of their labels' variance."""

_MEMORISED, _LEAST_MEMORISED = 0.5, 0.25
"""The share of a head's skill on its training examples that is expected not to carry over, and its floor."""

_FEEDBACK_REACH = Reach(neighbours=1, level=0.55)
_FEEDBACK_RIDGES = np.array([0.1, 1], np.float32)
_OVERSHOOT = 0.5
"""Similar texts get only part of a correction, so it aims further, by this share of the head's error."""

LEAST_TO_JUDGE = 8
_DOUBT = 1.0
"""A ridge is passed over when it hurts by this many standard errors."""

_ROUNDING = 0.01
_LEAST = 1e-30


class Correction(NamedTuple):
    """`coefficients` are [anchors, labels], and `shares` [labels] say how often the person chose each.

    The `discount`, from 0 to 1, is how far the head's choice among the labels that the person uses is set
    aside. What it gives to the other labels is never discounted, so those stay within reach.
    """

    reach: Reach
    coefficients: np.ndarray
    shares: np.ndarray
    discount: float

    def apply(self, logits: np.ndarray, cosines: np.ndarray, offsets: np.ndarray | float = 0.0) -> np.ndarray:
        """For texts with these cosines to the anchors. The offsets reach as far as the correction does."""
        chances = softmax(logits)
        change = similarities(cosines) @ self.coefficients
        if self.discount:
            change = change - self.discount * _leaning(chances, self.shares)
        share = self.reach.shares(cosines)
        return _moved(chances, share * change) + share * offsets


def fit_correction(
    kernel: Kernel, reach: Reach, logits: np.ndarray, labels: np.ndarray, held_out: np.ndarray
) -> tuple[Correction, np.ndarray]:
    """The correction, and the logits that each example would get if it were left out.

    Ridges and discounts are blended by their leave-one-out likelihood. With no discount, the fit is to what
    the head gets wrong. With all of it, the person's labels decide alone.
    """
    weights, count = kernel.weights, logits.shape[1]
    chances = softmax(logits).astype(np.float32)
    chosen = labels[:, None] == np.arange(count)
    shares = (np.bincount(labels, weights, minlength=count) / weights.sum()).astype(np.float32)
    leaning = _leaning(chances, shares)
    targets = np.concatenate([chosen - chances, leaning], axis=1)
    targets -= cautious_mean(targets, weights)  # how readily a label is chosen is the offsets' business
    # The fit is linear in its targets, so these two halves give the errors under every discount.
    errors = kernel.left_out_errors(targets, _RIDGES).reshape(len(_RIDGES), len(labels), 2, count)
    losses = np.einsum("da,rab,db->rd", _HALVES, _products(errors, weights), _HALVES)
    skill = 1 - losses[:, -1].min() / (losses[-1, -1] + _LEAST)
    allowed = min(max(float(skill) / _CLEAR_SKILL, 0.0), 1.0)
    optimism = allowed * _optimism(leaning, chosen - shares, weights, held_out)
    losses += weights.sum() * optimism * (1 - _DISCOUNTS) ** 2 + _LEAST
    odds = (losses.min() / losses) ** (weights.sum() / 2)
    odds[:, 1:] *= allowed
    odds[-1, 0] += _LEAST
    odds /= odds.sum()
    blend = (odds @ _HALVES).astype(np.float32)  # [ridges, halves]
    discount = float(blend[:, 1].sum())
    coefficients = kernel.coefficients(targets[:, :count], _RIDGES, blend[:, 0])
    coefficients += kernel.coefficients(targets[:, count:], _RIDGES, blend[:, 1])
    fitted = targets[:, :count] + discount * targets[:, count:] - np.einsum("ra,rnal->nl", blend, errors)
    left_out = _moved(chances, fitted - discount * leaning)
    return Correction(reach, coefficients, shares, discount), left_out


def fit_to_feedback(
    cosines: np.ndarray, weights: np.ndarray, shared: np.ndarray, logits: np.ndarray, labels: np.ndarray
) -> Correction | None:
    """A correction that takes the owner at their word on nearby texts, however few the labels.

    It weakens, and then goes, if leaving each label out shows that the others mislead about it.
    """
    kernel, count = Kernel.of(cosines, weights), logits.shape[1]
    chosen = labels[:, None] == np.arange(count)
    residuals = (chosen - softmax(logits)).astype(np.float32)
    targets = (residuals + _OVERSHOOT * (chosen - softmax(shared))).astype(np.float32)
    ridges = _FEEDBACK_RIDGES
    if len(labels) >= LEAST_TO_JUDGE:
        fitted = targets - kernel.left_out_errors(targets, ridges)
        errors = residuals - _FEEDBACK_REACH.shares(cosines - np.eye(len(labels))) * fitted
        gains = weights * (np.square(residuals).sum(axis=1) - np.square(errors).sum(axis=2))
        ridges = ridges[gains.mean(axis=1) >= -_DOUBT * gains.std(axis=1) / np.sqrt(len(labels))]
    if not len(ridges):
        return None
    coefficients = kernel.coefficients(targets, ridges[:1], np.ones(1, np.float32))
    return Correction(_FEEDBACK_REACH, coefficients, np.zeros(count, np.float32), 0.0)


def _products(errors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """From [ridges, examples, halves, labels] to the halves' weighted products, [ridges, halves, halves]."""
    flat = (errors.transpose(0, 2, 3, 1) * np.sqrt(weights)).reshape(len(errors), 2, -1)
    return np.einsum("rai,rbi->rab", flat, flat).astype(np.float64)


def _optimism(leaning: np.ndarray, truth: np.ndarray, weights: np.ndarray, held_out: np.ndarray) -> float:
    """How much lower the head's squared error is here than on new texts, for having been trained on these.

    That is twice the covariance that training made between its answers and the labels. The
    held-out examples show how much of the covariance that is, as far as their number and its noise allow.
    """
    total, held = weights.sum(), weights * held_out
    agreement = ((leaning - weights @ leaning / total) * truth).sum(axis=1)
    apparent = float((weights - held) @ agreement / (total - held.sum() + _LEAST))
    if apparent < 1e-6:
        return 0.0
    prior_examples = 2 + float(weights @ np.square(agreement - apparent) / total) / (apparent / 2) ** 2
    lost = float(held @ (1 - agreement / apparent))
    share = (prior_examples * _MEMORISED + lost) / (prior_examples + float(held.sum()))
    return 2 * apparent * min(max(share, _LEAST_MEMORISED), 1.0)


def _leaning(chances: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """How the chances of the labels in use differ from the person's own shares of them."""
    used = chances * (shares > 0)
    return used - used.sum(axis=-1, keepdims=True) * shares


def _moved(chances: np.ndarray, change: np.ndarray) -> np.ndarray:
    """The logits of `chances + change`, with the corner at zero rounded so that order is kept below it."""
    moved = (chances + change).astype(np.float64)
    return np.log((moved + np.sqrt(moved * moved + 4 * _ROUNDING * change * change)) / 2 + _LEAST)
