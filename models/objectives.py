"""What a device minimises: cross-entropy, and FedHumor's diversity adaptation.

FedHumor is Guo et al., "Federated Learning for Personalized Humor Recognition". Labels are the second
axis from the end, so that a softmax runs along memory over the examples: [devices, labels, examples].
"""

import numpy as np
import torch


def adapted_logits(logits: torch.Tensor, emphasis: torch.Tensor) -> torch.Tensor:
    """Equation 10, whose softmax is equation 11. `emphasis` is the label prior to the power -beta."""
    return logits.softmax(dim=-2) * emphasis


def loss(
    logits: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor, emphasis: torch.Tensor | None
) -> torch.Tensor:
    """Weighted cross-entropy, summed over devices. `targets` is one-hot, and `weights` has one label."""
    if emphasis is not None:
        logits = adapted_logits(logits, emphasis)
    return -(logits.log_softmax(dim=-2) * targets * weights).sum()


def loss_gradient(
    logits: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor, emphasis: torch.Tensor | None
) -> torch.Tensor:
    """The gradient of `loss` in the logits. On tensors this small, autograd would cost more than the sums."""
    plain = logits.softmax(dim=-2)
    if emphasis is None:
        return plain.sub_(targets).mul_(weights)
    adapted = plain * emphasis
    pull = adapted.softmax(dim=-2).sub_(targets).mul_(adapted)
    return pull.addcmul_(plain, pull.sum(dim=-2, keepdim=True), value=-1).mul_(weights)


def step_scale(prior: np.ndarray, beta: float) -> float:
    """The factor on the adapted loss that gives a blank head as large a gradient as the plain loss does.

    Without it, a learning rate that suits two labels is some ten times too small for twenty.
    """
    return len(prior) / float((prior ** (1 - beta)).sum())
