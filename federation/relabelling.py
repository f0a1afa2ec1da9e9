"""Heads and deltas under other labels. Labels keep their order, and new ones come at the end."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import msgspec
import numpy as np

from ..models.head import NEW_LABELS_LAG, Head
from ..protocol.tensors import Tensors


class Removal(msgspec.Struct, frozen=True):
    """In a run's change of labels of this `number`, the one in a `place` went, perhaps `into` another."""

    number: int
    place: int
    into: int | None = None

    def of(self, values: Sequence[float] | np.ndarray) -> np.ndarray:
        """Sums by label, such as counts, once it has happened."""
        sums = np.array(values, float)
        if self.into is not None:
            sums[self.into] += sums[self.place]
        return np.delete(sums, self.place, axis=0)


def without_label(head: Head, removal: Removal, means: np.ndarray | None = None) -> Head:
    """A merged label's logit is about the greater of the two.

    Counted from the level of a label that does not apply, that is their mean if they are alike, and else
    their sum, in which one that has learned less counts for less. Of opposite labels little is left in that,
    so the bias makes up for how far they usually lie apart. The level is the mean of all labels' logits, or
    for tags their usual logit at the groups' `means`.
    """
    place, into, tensors = removal.place, removal.into, {}
    pair = [place, into or 0]
    by_label = {
        name: np.moveaxis(value, min(value.ndim - 1, 1), 0).copy() for name, value in head.tensors.items()
    }
    levels = {name: value.mean(axis=0) for name, value in by_label.items()}
    if head.multi_label:
        usual = head.tensors["bias"] if means is None else head.logits(means)[:, pair]
        levels = {"weight": 0 * levels["weight"], "bias": np.median(usual)}
    one, other = by_label["weight"][pair] - levels["weight"]
    sizes = np.linalg.norm([one, other], axis=1) + 1e-12
    says = sizes / sizes.max()
    cosine = float(one @ other / sizes.prod() * says.min())
    for name, value in by_label.items():
        if into is not None:
            value[into] = levels[name] + np.tensordot(says, value[pair] - levels[name], 1) / (
                1 + max(cosine, 0)
            )
            value[into] += (name == "bias") * max(-cosine, 0) * np.linalg.norm(one - other)
        tensors[name] = np.ascontiguousarray(
            np.moveaxis(np.delete(value, place, axis=0), 0, min(value.ndim - 1, 1))
        )
    labels = head.labels[:place] + head.labels[place + 1 :]
    return replace(
        head, labels=labels, tensors=tensors, prior=head.prior and _as_prior(removal.of(head.prior))
    )


def _as_prior(shares: np.ndarray) -> tuple[float, ...]:
    return tuple((shares / shares.sum()).clip(1e-9).round(9).tolist())


def relabelled(head: Head, labels: Sequence[str]) -> Head:
    """With these names, and more or fewer labels. A new one scores too low ever to be chosen."""
    if tuple(labels) == head.labels:
        return head
    tensors, prior = resized(head.tensors, len(labels), "constant" if head.multi_label else "mean"), None
    tensors["bias"][len(head.labels) :] -= NEW_LABELS_LAG
    if head.prior:  # a new label counts as a common one, since it may well turn out to be
        shares = np.array([*head.prior, *[max(head.prior)] * len(labels)][: len(labels)])
        prior = _as_prior(shares)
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
