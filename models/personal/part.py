"""A fitted personal part: what it predicts, and its bytes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...protocol.tensors import Tensors, pack, unpack
from ..head import Head
from ..metrics import softmax
from ..taste import Taste
from .calibration import Calibration
from .correction import Correction, as_logits
from .feedback import Feedback
from .kernel import Anchors, Read, unit
from .reach import Reach
from .unused import Unused


class Anchored(NamedTuple):
    """A correction, with the texts that it was fitted around, and any earlier `change` to the head."""

    anchors: Anchors
    correction: Correction
    change: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class Personal:
    """`offsets` [labels] move this person's threshold. The rest change their order of texts.

    It was fitted to so many `examples`, and `unfitted` labels have since reached only the `feedback`.
    """

    offsets: np.ndarray
    taste: Taste | None = None
    learned: Anchored | None = None
    feedback: Feedback | None = None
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
            _parsed_learned(tensors, read),
            _parsed_feedback(tensors, read),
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
                **(_learned_tensors(self.learned) if self.learned else {}),
                **(_tensors("feedback", *self.feedback) if self.feedback else {}),
            }
        )

    def probabilities(self, outputs: np.ndarray, features: np.ndarray) -> np.ndarray:
        """This person's probabilities, for one text or for many."""
        logits = with_taste(outputs, self.taste).astype(np.float64)
        first = self.learned or self.feedback
        if first is None:
            return softmax(logits + self.offsets)
        direction = unit(features - first.anchors.centre)  # the two corrections have one centre
        if self.learned:
            anchors, correction, change = self.learned
            logits = logits if change is None else logits + direction @ change
            probabilities = correction.apply(logits, direction @ anchors.directions.T, self.offsets)
        else:
            probabilities = softmax(logits + self.offsets)
        if self.feedback:
            probabilities = self.feedback.apply(probabilities, direction @ self.feedback.anchors.directions.T)
        return probabilities

    def apply(self, outputs: np.ndarray, features: np.ndarray) -> np.ndarray:
        """The same as logits."""
        return as_logits(self.probabilities(outputs, features))

    def informativeness(self, outputs: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
        """How much each text's label would teach: most where the taste, or else the verdict, is unsure."""
        if self.taste is None:
            return 1 - probabilities.max(axis=-1)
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


def _tensors(name: str, anchors: Anchors, coefficients: np.ndarray) -> Tensors:
    return {
        f"{name}.rows": anchors.rows.astype(np.int64),
        f"{name}.centre": anchors.centre,
        f"{name}.coefficients": coefficients,
    }


def _learned_tensors(learned: Anchored) -> Tensors:
    anchors, (reach, calibration, coefficients, shares, discount, unused), change = learned
    return {
        **_tensors("learned", anchors, coefficients),
        **({} if change is None else {"learned.change": change}),
        "learned.shares": shares,
        "learned.bars": unused.bars,
        "learned.offsets": calibration.offsets,
        "learned.scalars": np.array([*reach, calibration.sharpness, discount]),
    }


def _parsed_anchors(name: str, tensors: Tensors, read: Read) -> Anchors:
    rows = tensors[f"{name}.rows"]
    return Anchors.at(rows, read(rows), tensors[f"{name}.centre"])


def _parsed_learned(tensors: Tensors, read: Read) -> Anchored | None:
    if "learned.bars" not in tensors:
        return None
    neighbours, level, least, sharpness, discount = tensors["learned.scalars"].tolist()
    correction = Correction(
        Reach(int(neighbours), level, least),
        Calibration(sharpness, tensors["learned.offsets"]),
        tensors["learned.coefficients"],
        tensors["learned.shares"],
        discount,
        Unused(tensors["learned.bars"]),
    )
    return Anchored(_parsed_anchors("learned", tensors, read), correction, tensors.get("learned.change"))


def _parsed_feedback(tensors: Tensors, read: Read) -> Feedback | None:
    if "feedback.rows" not in tensors:
        return None
    return Feedback(_parsed_anchors("feedback", tensors, read), tensors["feedback.coefficients"])
