"""Heads and deltas under other labels. A label keeps its place for good, and new ones come at the end."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from ..models.head import NEW_LABELS_LAG, Head
from ..protocol.tensors import Tensors


def relabelled(head: Head, labels: Sequence[str]) -> Head:
    """With these names, and more or fewer labels. A new one scores below the mean, so it is never chosen."""
    if tuple(labels) == head.labels:
        return head
    tensors, prior = resized(head.tensors, len(labels), "mean"), None
    tensors["bias"][len(head.labels) :] -= NEW_LABELS_LAG
    if head.prior:  # a new label counts as a common one, since it may well turn out to be
        shares = np.array([*head.prior, *[max(head.prior)] * len(labels)][: len(labels)])
        prior = tuple((shares / shares.sum()).clip(1e-9).round(9).tolist())
    return replace(head, labels=tuple(labels), tensors=tensors, prior=prior)


def resized(tensors: Tensors, labels: int, fill: Literal["mean", "constant"] = "constant") -> Tensors:
    """A head's tensors or a delta, cut or padded to so many labels. The constant is zero."""
    result = {}
    for name, value in tensors.items():
        axis = min(value.ndim - 1, 1)
        widths = [
            (0, max(labels - size, 0) if place == axis else 0) for place, size in enumerate(value.shape)
        ]
        result[name] = np.pad(value, widths, fill).take(np.arange(labels), axis)
    return result


def along_labels(values: np.ndarray, tensor: np.ndarray) -> np.ndarray:
    """`values` [labels], shaped to multiply one of a head's tensors."""
    return values[:, None] if tensor.ndim == 3 else values
