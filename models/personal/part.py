"""A fitted personal part: what it predicts, and its bytes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...protocol.tensors import Tensors, pack, unpack
from ..head import Head
from ..metrics import softmax
from ..taste import Taste
from .correction import Correction, as_logits
from .kernel import Anchors, Read, unit
from .reach import Reach


class Anchored(NamedTuple):
    """A correction, with the texts that it was fitted around."""

    anchors: Anchors
    correction: Correction


@dataclass(frozen=True, eq=False)
class Personal:
    """`offsets` [labels] move this person's threshold. The rest change their order of texts.

    It was fitted to so many `examples`, and `unfitted` labels have since reached only the `feedback`.
    """

    offsets: np.ndarray
    taste: Taste | None = None
    learned: Anchored | None = None
    feedback: Anchored | None = None
    examples: int = 0
    unfitted: int = 0

    @classmethod
    def blank(cls, labels: int, rank: int) -> "Personal":
        return cls(np.zeros(labels), Taste(np.zeros(rank), np.eye(rank)) if rank else None)

    @classmethod
    def parse(cls, data: bytes, head: Head, read: Read) -> "Personal":
        """Read what `data` wrote. No bytes at all stand for a person of whom nothing is known."""
        if not data:
            return cls.blank(len(head.labels), head.rank)
        tensors = unpack(data)
        return cls(
            tensors["offsets"],
            Taste(tensors["vector"], tensors["uncertainty"]) if "vector" in tensors else None,
            _parsed(tensors, "learned", read),
            _parsed(tensors, "feedback", read),
            *tensors.get("counts", np.empty(0)).tolist(),
        )

    @property
    def data(self) -> bytes:
        """The anchors go by their rows, so this holds no text's features."""
        return pack(
            {
                "offsets": self.offsets,
                "counts": np.array([self.examples, self.unfitted], np.int64),
                **(self.taste._asdict() if self.taste else {}),
                **_tensors(self.learned, "learned"),
                **_tensors(self.feedback, "feedback"),
            }
        )

    def chances(self, outputs: np.ndarray, features: np.ndarray) -> np.ndarray:
        """This person's probabilities, for one text or for many."""
        logits = with_taste(outputs, self.taste).astype(np.float64)
        first = self.learned or self.feedback
        if first is None:
            return softmax(logits + self.offsets)
        direction = unit(features - first.anchors.centre)  # the two corrections have one centre
        if self.learned:
            anchors, correction = self.learned
            chances = correction.apply(softmax(logits), direction @ anchors.directions.T, self.offsets)
        else:
            chances = softmax(logits + self.offsets)
        if self.feedback:
            anchors, correction = self.feedback
            cosines = direction @ anchors.directions.T
            if cosines.ndim > 1 or correction.reach.shares(cosines):
                chances = correction.apply(chances, cosines)
        return chances

    def apply(self, outputs: np.ndarray, features: np.ndarray) -> np.ndarray:
        """The same as logits."""
        return as_logits(self.chances(outputs, features))

    def informativeness(self, outputs: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """How much each text's label would teach: most where the taste, or else the verdict, is unsure."""
        if self.taste is None:
            return 1 - chances.max(axis=-1)
        _, projections = split(outputs, len(self.taste.vector))
        return (projections @ self.taste.uncertainty * projections).sum(axis=(-2, -1))


def split(outputs: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The shared logits [..., labels], and the projections [..., labels, rank]."""
    count = outputs.shape[-1] // (1 + rank)
    return outputs[..., :count], outputs[..., count:].reshape(*outputs.shape[:-1], count, rank)


def with_taste(outputs: np.ndarray, taste: Taste | None) -> np.ndarray:
    if taste is None:
        return outputs
    logits, projections = split(outputs, len(taste.vector))
    # Near even odds, a change in probability is a change in logits divided by the number of labels.
    return logits + projections @ taste.vector * logits.shape[-1]


def _tensors(anchored: Anchored | None, name: str) -> Tensors:
    if anchored is None:
        return {}
    anchors, correction = anchored
    return {
        f"{name}.rows": anchors.rows.astype(np.int64),
        f"{name}.centre": anchors.centre,
        f"{name}.coefficients": correction.coefficients,
        f"{name}.shares": correction.shares,
        f"{name}.scalars": np.array([*correction.reach, correction.discount]),
    }


def _parsed(tensors: Tensors, name: str, read: Read) -> Anchored | None:
    if f"{name}.rows" not in tensors:
        return None
    rows, centre, coefficients, shares, scalars = (
        tensors[f"{name}.{part}"] for part in ("rows", "centre", "coefficients", "shares", "scalars")
    )
    neighbours, level, least, discount = scalars.tolist()
    correction = Correction(Reach(int(neighbours), level, least), coefficients, shares, discount)
    return Anchored(Anchors.at(rows, read(rows), centre), correction)
