"""A correction: what a person's labels on similar texts add to the probabilities of a new one.

It acts on probabilities, not logits, so that it can overturn a head however sure that is.
"""

from typing import NamedTuple

import numpy as np

from ..metrics import softmax
from .kernel import Kernel, cautious_mean, similarities
from .reach import Reach

RIDGES = np.array([0.03, 0.1, 0.3, 1, 3, 10, 30, 300], np.float32)
"""The last is as good as no correction."""

_DISCOUNTS = np.linspace(0, 1, 5, dtype=np.float32)
_HALVES = np.stack([np.ones(len(_DISCOUNTS)), _DISCOUNTS], axis=1)
_CLEAR_SKILL = 0.15
"""A discount is fully allowed once a person's texts alone explain this share of their labels' variance."""

_FEW = 25
"""Up to so many examples, all of a head's skill on them is doubted. With many more, half of it is."""

_FEEDBACK_REACH = Reach(neighbours=1, level=0.55)
_FEEDBACK_RIDGES = np.array([0.1, 1], np.float32)
_OVERSHOOT = 0.5
"""Similar texts get only part of a correction, so it aims further, by this share of the head's error."""

LEAST_TO_JUDGE = 8
_DOUBT = 1.0
"""A ridge is passed over when it hurts by this many standard errors."""

_ROUNDING = 0.2
_LEAST = 1e-30


class Correction(NamedTuple):
    """`coefficients` are [labels, anchors], and `shares` [labels] say how often the person chose each.

    The `discount`, from 0 to 1, is how far the head's choice among the labels that the person uses is set
    aside. What it gives to the other labels is never discounted, so those stay within reach.
    """

    reach: Reach
    coefficients: np.ndarray
    shares: np.ndarray
    discount: float

    def apply(
        self, chances: np.ndarray, cosines: np.ndarray, offsets: np.ndarray | None = None
    ) -> np.ndarray:
        """New `chances` for texts with these cosines to the anchors. Offsets reach as far as it does."""
        change, share = similarities(cosines) @ self.coefficients.T, self.reach.shares(cosines)
        if self.discount:
            change = change - self.discount * _leaning(chances, self.shares)
        odds = _moved(chances, share * change)
        if offsets is not None:
            odds *= np.exp(share * offsets)
        return odds / odds.sum(axis=-1, keepdims=True)


def fit_correction(
    kernel: Kernel, reach: Reach, logits: np.ndarray, labels: np.ndarray, held_out: np.ndarray
) -> tuple[Correction, np.ndarray]:
    """The correction, and the logits that each example would get if it were left out.

    Ridges and discounts are blended by their leave-one-out likelihood. With no discount, the fit is to what
    the head gets wrong. With all of it, the person's labels decide alone.
    """
    weights, count = kernel.weights, logits.shape[1]
    chances, total = softmax(logits).astype(np.float32), float(weights.sum())
    chosen = labels[:, None] == np.arange(count)
    shares = (np.bincount(labels, weights, minlength=count) / total).astype(np.float32)
    leaning = _leaning(chances, shares)
    targets = np.concatenate([(chosen - chances).T, leaning.T]).copy()  # [halves x labels, examples]
    targets -= cautious_mean(targets.T, weights)[:, None]  # how often a label comes is the offsets' business
    # The fit is linear in its targets, so these two halves give the errors under every discount.
    errors = kernel.left_out_errors(targets).reshape(len(RIDGES), 2, count, len(labels))
    # Where one label is nearly all there is, the few other examples are all the evidence.
    evidence = total * min(2 * (1 - float(shares @ shares)), 1.0)
    optimism = evidence * _optimism(leaning, chosen - shares, weights, held_out)
    blend = _blend((errors * np.sqrt(weights)).reshape(len(RIDGES), 2, -1), optimism, evidence)
    discount, (residuals, leanings) = float(blend[:, 1].sum()), targets.reshape(2, count, -1)
    coefficients = kernel.coefficients(residuals, blend[:, 0]) + kernel.coefficients(leanings, blend[:, 1])
    fitted = (
        residuals + discount * leanings - (blend.ravel() @ errors.reshape(blend.size, -1)).reshape(count, -1)
    )
    left_out = as_logits(_moved(chances, fitted.T - discount * leaning))
    return Correction(reach, coefficients, shares, discount), left_out


def fit_to_feedback(
    cosines: np.ndarray, weights: np.ndarray, shared: np.ndarray, chances: np.ndarray, labels: np.ndarray
) -> Correction | None:
    """A correction that takes the owner at their word on nearby texts, however few the labels.

    It weakens, and then goes, if leaving each label out shows that the others mislead about it. `shared` and
    `chances` [examples, labels] are the head's probabilities, and the person's so far.
    """
    kernel, chosen = (
        Kernel.of(cosines, weights, _FEEDBACK_RIDGES),
        labels == np.arange(shared.shape[1])[:, None],
    )
    residuals = (chosen - chances.T).astype(np.float32)
    targets = (residuals + _OVERSHOOT * (chosen - shared.T)).astype(np.float32)
    usable = np.ones(len(_FEEDBACK_RIDGES), bool)
    if len(labels) >= LEAST_TO_JUDGE:
        reached = _FEEDBACK_REACH.shares(cosines - np.eye(len(labels), dtype=np.float32))[:, 0]
        errors = residuals - reached * (targets - kernel.left_out_errors(targets))
        gains = weights * (np.square(residuals).sum(axis=0) - np.square(errors).sum(axis=1))
        usable = gains.mean(axis=1) >= -_DOUBT * gains.std(axis=1) / np.sqrt(len(labels))
    if not usable.any():
        return None
    coefficients = kernel.coefficients(targets, np.eye(len(usable), dtype=np.float32)[usable.argmax()])
    return Correction(_FEEDBACK_REACH, coefficients, np.zeros(len(chosen), np.float32), 0.0)


def as_logits(chances: np.ndarray) -> np.ndarray:
    return np.log(chances + np.finfo(chances.dtype).tiny)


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


def _optimism(leaning: np.ndarray, truth: np.ndarray, weights: np.ndarray, held_out: np.ndarray) -> float:
    """How much lower the head's squared error is here than on new texts, for having been trained on these.

    That is twice the covariance that training made between its answers and the labels. The held-out examples
    show what share of the covariance that is, as far as their number and its noise allow.
    """
    total, held = weights.sum(), weights * held_out
    agreement = ((leaning - weights @ leaning / total) * truth).sum(axis=1)
    apparent = float((weights - held) @ agreement / (total - held.sum() + _LEAST))
    if apparent < 1e-6:
        return 0.0
    prior_examples = 2 + float(weights @ np.square(agreement - apparent) / total) / (apparent / 2) ** 2
    lost = float(held @ (1 - agreement / apparent))
    few = min(_FEW / float(total), 1.0)
    doubted = (1 + few) / 2
    share = (prior_examples * doubted + lost) / (prior_examples + float(held.sum()))
    # A fleet of such small devices is small too, so its head has all but learned their examples by heart.
    return 2 * (1 + few) * apparent * min(max(share, doubted / 2), 1.0)


def _leaning(chances: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """How the chances of the labels in use differ from the person's own shares of them."""
    used = np.sign(shares)
    return chances * used - (chances @ used)[..., None] * shares


def _moved(chances: np.ndarray, change: np.ndarray) -> np.ndarray:
    """In proportion to `chances + change`, with the corner at zero rounded so that order is kept below it."""
    moved = chances + change
    return moved + np.hypot(moved, _ROUNDING * change)
