"""Label means from a survey whose sums have noise, steadied by what the head already knows of each label."""

from dataclasses import replace

import numpy as np

from ...models.head import Head
from ...models.privacy.bounded import Space
from ...models.survey import LabelMeans
from .pooling import tempered

_WITHIN = 0.7
"""About what share of a text's squared length is its own, and not its label's."""

_START_SCALE = 24.0
"""Features are correlated, so naive Bayes is far too sure of itself. A mild start also trains better."""


def likely_counts(counts: np.ndarray, total: float, spread: float) -> np.ndarray:
    """Counts with noise of this `spread`, drawn towards their mean by as much as the noise explains."""
    variance = max(counts.var() - spread**2, 0.1 * total / len(counts))
    likely = total / len(counts) + (counts - counts.mean()) * variance / (variance + spread**2)
    return np.maximum(likely, min(0.5, total / len(counts)))


def likely_means(sums: np.ndarray, counts: np.ndarray, spread: float, guide: np.ndarray) -> np.ndarray:
    """Each label's mean direction, from noisy `sums` [labels, width], by empirical Bayes.

    Each mean is drawn towards its row of the `guide`, and the rest of it is kept mostly where the guide's
    rows vary. How far both go is measured on the sums, so a guide that says nothing counts for nothing.
    """
    (labels, width), shares = sums.shape, counts / counts.sum()
    centre = sums.sum(axis=0) / counts.sum()
    measured, variances = sums / counts[:, None] - centre, (spread / counts) ** 2 + _WITHIN / width / counts
    weights = 1 / (variances + max(shares @ (np.mean(measured**2, axis=1) - variances), 1e-6))
    weights /= weights.sum()
    guide = guide - shares @ guide
    guided = (
        guide
        * max(weights @ (measured * guide).sum(axis=1), 0)
        / max(weights @ (guide**2).sum(axis=1), 1e-30)
    )

    _, singular, axes = np.linalg.svd(guide, full_matrices=False)
    is_spanned = singular > 1e-4 * max(singular[0], 1e-30)
    axes, energies, usual = axes[is_spanned], singular[is_spanned] ** 2, weights @ variances
    inside = (measured - guided) @ axes.T
    outside = measured - guided - inside @ axes
    beyond = weights @ (outside**2).sum(axis=1) / max(width - len(axes), 1) - usual
    beyond = max(beyond, usual / np.sqrt(labels * width))
    excess = float(np.sum(weights @ inside**2 - usual - beyond))
    along = beyond + energies * max(excess, 0) / max(energies.sum(), 1e-30)
    kept = (inside * along / (along + variances[:, None])) @ axes + outside * (beyond / (beyond + variances))[
        :, None
    ]

    centre_noise = width * labels * (spread / counts.sum()) ** 2
    return guided + kept + centre * max(1 - centre_noise / max(centre @ centre, 1e-30), 0)


def separation_of(means: LabelMeans) -> float:
    """The features' variance between labels, weighted as they are in training, over that within them."""
    shares = tempered(means.shares)
    between = shares @ np.mean(np.square(means.means - shares @ means.means), axis=1)
    within = means.power - means.shares @ np.mean(np.square(means.means), axis=1)
    return max(float(between), 1e-9) / max(float(within), 0.05)


def head_of_means(head: Head, means: LabelMeans, is_balanced: bool) -> Head:
    """The head that picks the nearest mean. All count as equally long, or rare labels would lose."""
    space = Space.of(head, means)
    centred = (means.means - means.centre) / space.length
    lengths = np.linalg.norm(centred, axis=1)
    weight = (
        _START_SCALE
        * (centred * (means.shares @ lengths / np.maximum(lengths, 1e-9))[:, None]).T
        / space.length
    )
    bias = np.log(means.shares) / (2 if is_balanced else 1) - space.centre @ weight
    tensors = {"weight": weight.astype(np.float32), "bias": (bias - bias.mean()).astype(np.float32)}
    return replace(head, tensors={**head.tensors, **tensors}, from_names=False)
