"""A correction: what a person's labels on similar texts add to the probabilities of a new one.

It acts on probabilities, not logits, so that it can overturn a head however sure that is.
"""

from typing import NamedTuple

import numpy as np

from ..shard import Shard
from .calibration import Calibration
from .kernel import Kernel, cautious_mean, similarities
from .reach import Reach
from .unused import Unused

RIDGES = np.array([0.03, 0.1, 0.3, 1, 3, 10, 30, 300], np.float32)
"""The last is as good as no correction."""

_DISCOUNTS = np.linspace(0, 1, 5, dtype=np.float32)
_HALVES = np.stack([np.ones(len(_DISCOUNTS)), _DISCOUNTS], axis=1)
_CLEAR_SKILL = 0.1
"""A discount is fully allowed once a person's texts alone explain this share of their labels' variance."""

_FEW = 32
"""Up to so many examples, a head may have learned them by heart. Beyond, the risk falls in proportion."""

_LEAST_HELD_OUT = 10

_BY_HEART = 0.17
"""At this product of a head's skill and its doubt, it may be no better than guessing on new texts."""

_NOISE = 0.1
"""A change well under this size scales a small probability, and does not add to it."""

_ROUNDING = 0.2
_LEAST = 1e-30


class Correction(NamedTuple):
    """`coefficients` are [labels, anchors], and `shares` [labels] say how often the person chose each.

    The `discount`, from 0 to 1, is how far the head's choice among the labels that the person uses is set
    aside. What it gives to the other labels is never discounted, so those stay within reach.
    """

    reach: Reach
    calibration: Calibration
    coefficients: np.ndarray
    shares: np.ndarray
    discount: float
    unused: Unused

    def apply(self, logits: np.ndarray, cosines: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        """The probabilities of texts with these cosines to the anchors.

        `offsets` take the place of the calibration's, and reach as far as the correction does.
        """
        kept = self.unused.kept(self.calibration.sharpness * logits, cosines)
        change, share = similarities(cosines) @ self.coefficients.T, self.reach.shares(cosines) * (1 - kept)
        probabilities = self.calibration.probabilities(logits, share)
        odds = _gently_moved(
            probabilities, share * (change - self.discount * _leaning(probabilities, self.shares))
        )
        odds *= np.exp(share * (offsets - self.calibration.offsets))
        return odds / odds.sum(axis=-1, keepdims=True)


def fit_correction(
    kernel: Kernel, reach: Reach, logits: np.ndarray, shared: np.ndarray, shard: Shard
) -> tuple[Correction, np.ndarray]:
    """The correction, and the logits that each example would get, with no offsets, if it were left out.

    Ridges and discounts are blended by their leave-one-out likelihood. With no discount, the fit is to what
    the head gets wrong. With all of it, the person's labels decide alone. The `logits` include the taste
    vector, which was fitted to these very examples, so the head is judged by its `shared` ones.
    """
    weights, count, labels = kernel.weights, logits.shape[1], shard.labels
    calibration = Calibration.of(logits, labels, weights)
    probabilities, total = calibration.probabilities(logits).astype(np.float32), float(weights.sum())
    chosen = labels[:, None] == np.arange(count)
    shares = (np.bincount(labels, weights, minlength=count) / total).astype(np.float32)
    leaning, variance = _leaning(probabilities, shares), max(1 - float(shares @ shares), _LEAST)
    targets = np.concatenate([(chosen - probabilities).T, leaning.T]).copy()  # [halves x labels, examples]
    targets -= cautious_mean(targets.T, weights)[:, None]  # how often a label comes is the offsets' business
    # The fit is linear in its targets, so these two halves give the errors under every discount.
    errors = kernel.left_out_errors(targets).reshape(len(RIDGES), 2, count, len(labels))
    # Where one label is nearly all there is, the few other examples are all the evidence.
    evidence = total * min(2 * variance, 1.0)
    optimism = evidence * _optimism(
        calibration.probabilities(shared), chosen, weights, shard.held_out, variance
    )
    blend = _blend((errors * np.sqrt(weights)).reshape(len(RIDGES), 2, -1), optimism, evidence)
    discount, (residuals, leanings) = float(blend[:, 1].sum()), targets.reshape(2, count, -1)
    coefficients = kernel.coefficients(residuals, blend[:, 0]) + kernel.coefficients(leanings, blend[:, 1])
    fitted = (
        residuals + discount * leanings - (blend.ravel() @ errors.reshape(blend.size, -1)).reshape(count, -1)
    )
    left_out = as_logits(_gently_moved(probabilities, fitted.T - discount * leaning)) - calibration.offsets
    unused = Unused.of(calibration.sharpness * logits, labels, weights)
    return Correction(reach, calibration, coefficients, shares, discount, unused), left_out


def moved(probabilities: np.ndarray, change: np.ndarray) -> np.ndarray:
    """Odds in proportion to `probabilities + change`, rounded off at zero so that their order is kept."""
    total = probabilities + change
    return total + np.hypot(total, _ROUNDING * change)


def as_logits(probabilities: np.ndarray) -> np.ndarray:
    return np.log(probabilities + np.finfo(probabilities.dtype).tiny)


def _blend(errors: np.ndarray, optimism: float, evidence: float) -> np.ndarray:
    """Each fit's share [ridges, halves], from its weighted leave-one-out `errors` [ridges, halves, any]."""
    products = np.einsum("rai,rbi->rab", errors, errors)
    losses = (_HALVES @ products * _HALVES).sum(axis=2).clip(_LEAST)  # [ridges, discounts]
    skill = 1 - float(losses[:, -1].min() / losses[-1, -1])
    allowed = min(skill / _CLEAR_SKILL, 1.0)
    losses += allowed * optimism * (1 - _DISCOUNTS) ** 2
    odds = (losses.min() / losses) ** (evidence / 2)
    odds[:, 1:] *= allowed
    odds[-1, 0] += _LEAST
    return (odds @ _HALVES / odds.sum()).astype(np.float32)


def _optimism(
    probabilities: np.ndarray, chosen: np.ndarray, weights: np.ndarray, held: np.ndarray, variance: float
) -> float:
    """How much lower the head's squared error is here than on new texts, for having been trained on these.

    The examples that were `held` out of training show that, once there are enough. With few there are only
    signs. A head that has learned a few examples by heart gets them right while in doubt of them. One that
    learned from many like them is right and sure, and one that faces noisy labels is often wrong.
    """
    total, errors = float(weights.sum()), np.square(chosen - probabilities).sum(axis=1)
    error, shown = float(weights @ errors) / total, 0.0
    if min(weights[held].sum(), weights[~held].sum()) >= _LEAST_HELD_OUT:
        unseen, seen = (np.average(errors[side], weights=weights[side]) for side in (held, ~held))
        shown = max(float(unseen - seen), 0.0)
    doubt = 1 - float(weights @ np.square(probabilities).sum(axis=1)) / total
    skill, scale = max(1 - error / variance, 0.0), max(variance, 0.5)
    return shown + min(_FEW / total, 1.0) * (skill**1.5 * max(doubt, 0.0) / _BY_HEART) ** 3 / scale**2


def _gently_moved(probabilities: np.ndarray, change: np.ndarray) -> np.ndarray:
    """A fit is a little off for every label. Added as it is, that would flatten a head that is right."""
    weight = probabilities + change * change
    return moved(probabilities, change * weight / (weight + _NOISE**2))


def _leaning(probabilities: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """How the probabilities of the labels in use differ from the person's own shares of them."""
    used = np.sign(shares)
    return probabilities * used - (probabilities @ used)[..., None] * shares
