"""What a device minimises: cross-entropy, and FedHumor's diversity adaptation.

FedHumor is Guo et al., "Federated Learning for Personalized Humor Recognition". Labels are the second
axis from the end, so that a softmax runs along memory over the examples: [devices, labels, examples].
"""

import numpy as np

from ..arrays import Array, namespace_of
from ..arrays.fused import softmax, subtract_product

_BOUNDED_BETA, _LEAST_RATIO = 1.0, 0.05


def adapted_logits(logits: Array, emphasis: Array) -> Array:
    """Equation 10, whose softmax is equation 11. `emphasis` is the label prior to the power -beta."""
    return softmax(logits, axis=-2) * emphasis


def loss(logits: Array, targets: Array, weights: Array, emphasis: Array | None) -> Array:
    """Weighted cross-entropy, summed over devices. `targets` is one-hot, and `weights` has one label.

    It is for autograd, and so takes only torch's tensors.
    """
    if emphasis is not None:
        logits = adapted_logits(logits, emphasis)
    return -(logits.log_softmax(dim=-2) * targets * weights).sum()


def adapted_gradient(logits: Array, targets: Array, weights: Array, emphasis: Array) -> Array:
    """The gradient of `loss` in the logits. On tensors this small, autograd would cost more than the sums."""
    plain = softmax(logits, axis=-2)
    adapted = plain * emphasis
    pull = softmax(adapted, axis=-2)
    pull -= targets
    pull *= adapted
    subtract_product(pull, plain, namespace_of(pull).sum(pull, axis=-2, keepdims=True))
    pull *= weights
    return pull


def step_scale(prior: np.ndarray, beta: float) -> float:
    """The factor on the adapted loss that gives a blank head as large a gradient as the plain loss does.

    Without it, a learning rate that suits two labels is some ten times too small for twenty.
    """
    return len(prior) / float((prior ** (1 - beta)).sum())


def adapting_offsets(chosen: np.ndarray, given: np.ndarray, noise: float, beta: float) -> np.ndarray:
    """Diversity adaptation under a budget: what a device adds to the logits while it trains.

    The paper scales predictions by a power of a person's shares of the labels. This scales them by a power of
    how often the person has `chosen` each label, over how often the head has `given` it to the same texts. So
    someone who only meets other texts is left alone, and so is a gap that the `noise` and chance explain.
    """
    given = np.maximum(given, 0) + noise
    doubt = (1 + np.sqrt(np.log(len(given)))) * np.sqrt(2 * noise**2 + given / 2)
    gap = chosen + noise - given
    gap = np.sign(gap) * np.maximum(np.abs(gap) - doubt, 0)
    return (beta if beta >= 0 else _BOUNDED_BETA) * np.log(np.maximum(1 + gap / given, _LEAST_RATIO))
