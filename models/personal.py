"""The personal part of a device's model. It is fitted in closed form, without torch, and never sent.

`outputs` are `Head.outputs`: the shared logits, and after them the projections of a head that has a basis.
"""

from dataclasses import dataclass

import numpy as np

from ..protocol.messages import Metrics
from ..protocol.tensors import pack, unpack
from .head import Head
from .metrics import cross_entropy, score, softmax
from .shard import MIN_VALIDATION, Shard
from .taste import Taste, fit_taste

_HALF_TRUST = 10
"""With this many examples, the offsets move half of the way to the cut that those examples suggest."""

_F1_MARGIN = 3.0


@dataclass(frozen=True, eq=False)
class Personal:
    """`offsets` [labels] move this person's threshold, and `taste` changes their order of texts."""

    offsets: np.ndarray
    taste: Taste | None = None

    @classmethod
    def parse(cls, data: bytes, head: Head) -> "Personal":
        """Read what `data` wrote. No bytes at all stand for a person of whom nothing is known."""
        if not data:
            return cls.blank(len(head.labels), head.rank)
        tensors = unpack(data)
        return cls(tensors.pop("offsets"), Taste(**tensors) if tensors else None)

    @classmethod
    def blank(cls, labels: int, rank: int) -> "Personal":
        return cls(np.zeros(labels), Taste(np.zeros(rank), np.eye(rank)) if rank else None)

    @property
    def data(self) -> bytes:
        return pack({"offsets": self.offsets, **(self.taste._asdict() if self.taste else {})})

    def apply(self, outputs: np.ndarray) -> np.ndarray:
        """This person's logits."""
        if self.taste is None:
            return outputs + self.offsets
        logits, projections = _split(outputs, len(self.taste.vector))
        # Near even odds, a change in probability is a change in logits divided by the number of labels.
        return logits + projections @ self.taste.vector * len(self.offsets) + self.offsets

    def informativeness(self, outputs: np.ndarray) -> np.ndarray:
        """How much each text's label would teach: most where the taste, or else the verdict, is unsure."""
        if self.taste is None:
            return 1 - softmax(self.apply(outputs)).max(axis=-1)
        _, projections = _split(outputs, len(self.taste.vector))
        return (projections @ self.taste.uncertainty * projections).sum(axis=(-2, -1))


def fit_personal(
    outputs: np.ndarray, shard: Shard, rank: int = 0, weights: np.ndarray | None = None
) -> Personal:
    """Fit to a device's examples, or give the shared answer where its held-out ones show that to be better.

    `weights` let some examples count for less than one.
    """
    weights = np.ones(len(shard)) if weights is None else weights
    held = shard.held_out
    if weights[held].sum() >= MIN_VALIDATION:
        trial = _fit(outputs[~held], shard.labels[~held], rank, weights[~held])
        ours, shared = trial.apply(outputs[held]), _split(outputs[held], rank)[0]
        if score(ours, shard.labels[held]).macro_f1 < score(shared, shard.labels[held]).macro_f1 - _F1_MARGIN:
            return Personal.blank(shared.shape[1], rank)
    return _fit(outputs, shard.labels, rank, weights)


def faded(ages_s: np.ndarray, half_life_days: float) -> np.ndarray:
    """Weights that halve with each half-life."""
    return 0.5 ** (ages_s / (86_400 * half_life_days))


def _fit(outputs: np.ndarray, labels: np.ndarray, rank: int, weights: np.ndarray) -> Personal:
    if not rank:
        return Personal(fit_offsets(outputs, labels, weights))
    logits, projections = _split(outputs.astype(np.float64), rank)
    count = logits.shape[1]
    taste = fit_taste(projections, (labels[:, None] == np.arange(count)) - softmax(logits), weights)
    return Personal(fit_offsets(Personal(np.zeros(count), taste).apply(outputs), labels, weights), taste)


def _split(outputs: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    count = outputs.shape[-1] // (1 + rank)
    return outputs[..., :count], outputs[..., count:].reshape(*outputs.shape[:-1], count, rank)


def fit_offsets(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Offsets under which each label is predicted about as often as this person chooses it.

    That cut needs no held-out examples, and beats a search for the best F1 on a small validation share.
    """
    size, count = logits.shape
    if not size:
        return np.zeros(count)
    weights = np.ones(size) if weights is None else weights
    total, chosen = weights.sum(), np.bincount(labels, weights, minlength=count)
    cautious = np.log((chosen + 2) / (weights @ softmax(logits) + 2))
    if size > 1 and (logits == logits[0]).all():  # a blank head has no order to cut
        return cautious - cautious.mean()
    cut, by_label = cautious.copy(), np.ascontiguousarray(logits.T)
    for _ in range(1 if count == 2 else 4):
        for label in range(count):
            cut[label] = _nearest_cut(by_label, cut, label, round(chosen[label] / total * size))
    offsets = cautious + (cut - cautious) * total / (total + _HALF_TRUST)
    return offsets - offsets.mean()


def _nearest_cut(by_label: np.ndarray, offsets: np.ndarray, label: int, wanted: int) -> float:
    """The offset nearest the present one under which `label` wins for `wanted` of the texts."""
    others = offsets.copy()
    others[label] = -np.inf
    needed = np.sort((by_label + others[:, None]).max(axis=0) - by_label[label])
    least = needed[wanted - 1] if wanted else -np.inf
    most = needed[wanted] if wanted < len(needed) else np.inf
    return min(max(offsets[label], least), most)


def validate(
    outputs: np.ndarray, shard: Shard, rival_outputs: np.ndarray | None = None, rank: int = 0
) -> Metrics | None:
    """A head's results on the held-out examples, alone and with a personal part fitted to the rest."""
    held = shard.held_out
    if not held.any():
        return None
    labels, shared = shard.labels[held], _split(outputs[held], rank)[0]
    personal = fit_personal(outputs[~held], shard.training, rank).apply(outputs[held])
    rival = None if rival_outputs is None else _split(rival_outputs[held], rank)[0]
    return Metrics(
        examples=len(labels),
        loss=cross_entropy(shared, labels),
        f1=score(shared, labels).macro_f1,
        personal_loss=cross_entropy(personal, labels),
        personal_f1=score(personal, labels).macro_f1,
        rival_loss=None if rival is None else cross_entropy(rival, labels),
    )
