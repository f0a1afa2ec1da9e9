"""The personal part of a device's model. It is fitted in closed form, without torch, and never sent."""

from dataclasses import dataclass

import numpy as np

from ..protocol.messages import Metrics
from ..protocol.tensors import pack, unpack
from .head import Head
from .metrics import cross_entropy, score, softmax
from .shard import Shard

_HALF_TRUST = 10
"""With this many examples, the offsets move half of the way to the cut that those examples suggest."""


@dataclass(frozen=True, eq=False)
class Personal:
    """`offsets` [labels] are added to the shared head's logits."""

    offsets: np.ndarray

    @classmethod
    def parse(cls, data: bytes, head: Head) -> "Personal":
        """Read what `data` wrote. No bytes at all stand for a person of whom nothing is known."""
        return cls(**unpack(data)) if data else cls(np.zeros(len(head.labels)))

    @property
    def data(self) -> bytes:
        return pack({"offsets": self.offsets})

    def apply(self, logits: np.ndarray) -> np.ndarray:
        return logits + self.offsets


def fit_offsets(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Offsets under which each label is predicted about as often as this person chooses it.

    That cut needs no held-out examples, and beats a search for the best F1 on a small validation share.
    """
    total, count = logits.shape
    if not total:
        return np.zeros(count)
    chosen = np.bincount(labels, minlength=count)
    cautious = np.log((chosen + 2) / (softmax(logits).sum(axis=0) + 2))
    if total > 1 and not np.ptp(logits, axis=0).any():  # a blank head has no order to cut
        return cautious - cautious.mean()
    cut = cautious.copy()
    for _ in range(1 if count == 2 else 4):
        for label in range(count):
            cut[label] = _nearest_cut(logits, cut, label, chosen[label])
    offsets = cautious + (cut - cautious) * total / (total + _HALF_TRUST)
    return offsets - offsets.mean()


def _nearest_cut(logits: np.ndarray, offsets: np.ndarray, label: int, wanted: int) -> float:
    """The offset nearest the present one under which `label` wins for `wanted` of the texts."""
    others = offsets.copy()
    others[label] = -np.inf
    needed = np.sort((logits + others).max(axis=1) - logits[:, label])
    least = needed[wanted - 1] if wanted else -np.inf
    most = needed[wanted] if wanted < len(needed) else np.inf
    return min(max(offsets[label], least), most)


def fit_personal(logits: np.ndarray, shard: Shard) -> Personal:
    """Fit to a device's examples, given the shared head's `logits` for each."""
    return Personal(fit_offsets(logits, shard.labels))


def validate(logits: np.ndarray, shard: Shard, rival_logits: np.ndarray | None = None) -> Metrics | None:
    """A head's results on the held-out examples, alone and with a personal part fitted to the rest."""
    held = shard.held_out
    if not held.any():
        return None
    labels, shared = shard.labels[held], logits[held]
    personal = fit_personal(logits[~held], shard.training).apply(shared)
    return Metrics(
        examples=len(labels),
        loss=cross_entropy(shared, labels),
        f1=score(shared, labels).macro_f1,
        personal_loss=cross_entropy(personal, labels),
        personal_f1=score(personal, labels).macro_f1,
        rival_loss=None if rival_logits is None else cross_entropy(rival_logits[held], labels),
    )
