"""A fitted personal part: what it predicts, and its bytes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...protocol.tensors import Tensors, pack, unpack
from ..arrays.fused import softmax
from ..head import NEW_LABELS_LAG, Head
from ..objectives.choices import Objective
from ..taste import Taste
from .anchors import Anchors, Metric, Source
from .correction import Correction, Kernel, moved
from .words import words_of

_ENOUGH_OF_A_TAG = 8
"""With so many examples of a tag, half as much of the head's say on it is discounted as with very many."""


@dataclass(frozen=True, eq=False)
class Personal:
    """`shares` say how often this person chose each option, as the `objective` has those.

    The head's logits are multiplied by the `boldness` and moved by the options' `readiness`, and the
    `discount` is how far to doubt its choice. The `sharpness` and the `offsets` are the calibration that
    follows the `learned` correction. All was fitted to so many `examples`, and `unfitted` labels have since
    reached only the `feedback`. By row, `left_out` has the probabilities that the newest examples would have
    got without their own labels. The person's `own_labels` come after the head's. `sameness` is near to 1
    where texts of different labels are much alike.
    """

    objective: Objective
    metric: Metric
    shares: np.ndarray
    readiness: np.ndarray
    offsets: np.ndarray
    taste: Taste | None = None
    boldness: float = 1.0
    discount: float = 0.0
    sharpness: float = 1.0
    learned: Correction | None = None
    feedback: Correction | None = None
    left_out: Mapping[int, np.ndarray] = field(default_factory=dict)
    examples: int = 0
    unfitted: int = 0
    own_labels: tuple[str, ...] = ()
    sameness: float = 0.0

    @classmethod
    def blank(cls, head: Head, own_labels: tuple[str, ...] = ()) -> "Personal":
        metric = Metric(np.zeros(head.width, np.float32), head.feature_scales)
        zeros = head.objective.by_option(np.zeros(len(head.labels) + len(own_labels)))
        taste = Taste(np.zeros(head.rank), np.eye(head.rank)) if head.rank else None
        return cls(head.objective, metric, zeros, zeros, zeros, taste, own_labels=own_labels)

    @classmethod
    def parse(
        cls, data: bytes, head: Head, source: Source, own_labels: tuple[str, ...] = ()
    ) -> "Personal | None":
        """Read what `data` wrote. It is None if an earlier release wrote it, and must be fitted again."""
        if not data:
            return cls.blank(head, own_labels)
        tensors = unpack(data)
        if "readiness" not in tensors:
            return None
        metric, (boldness, discount, sharpness) = (
            Metric(tensors["centre"], tensors["scales"]),
            tensors["scalars"].tolist(),
        )
        return cls(
            head.objective,
            metric,
            tensors["shares"],
            tensors["readiness"],
            tensors["offsets"],
            Taste(tensors["vector"], tensors["uncertainty"]) if "vector" in tensors else None,
            boldness,
            discount,
            sharpness,
            _parsed("learned", tensors, source, metric),
            _parsed("feedback", tensors, source, metric),
            dict(zip(tensors["left_out.rows"].tolist(), tensors["left_out"], strict=True)),
            *tensors["counts"].tolist(),
            own_labels=own_labels,
            sameness=float(tensors["sameness"][0]),
        )

    @property
    def data(self) -> bytes:
        """The anchors go by their rows, so this holds no text's features or words."""
        tensors: Tensors = {
            "centre": self.metric.centre,
            "scales": self.metric.scales,
            "shares": self.shares,
            "readiness": self.readiness,
            "offsets": self.offsets,
            "scalars": np.array([self.boldness, self.discount, self.sharpness]),
            "sameness": np.array([self.sameness]),
            "left_out.rows": np.array(list(self.left_out), np.int64),
            "left_out": np.array(list(self.left_out.values()), np.float32),
            "counts": np.array([self.examples, self.unfitted], np.int64),
        }
        tensors.update(self.taste._asdict() if self.taste else {})
        return pack({**tensors, **_tensors("learned", self.learned), **_tensors("feedback", self.feedback)})

    def probabilities(
        self, outputs: np.ndarray, features: np.ndarray, texts: str | Sequence[str] | None = None
    ) -> np.ndarray:
        """This person's probabilities, for one text or for many. Without `texts`, they have no words."""
        return self.objective.by_label(self.of_options(outputs, features, texts))

    def of_options(
        self, outputs: np.ndarray, features: np.ndarray, texts: str | Sequence[str] | None
    ) -> np.ndarray:
        """The same, for the options of each choice."""
        given, leaning = self.heads_verdict(outputs)
        odds = given - self.discount * leaning
        if not (self.learned or self.feedback):
            return odds
        directions = self.metric.directions(features)
        texts = texts or ""
        words = words_of(texts) if isinstance(texts, str) else list(map(words_of, texts))
        if self.learned:
            odds = moved(odds, self.learned.change(directions, words)) ** self.sharpness
            odds *= np.exp(self.offsets)
            odds /= odds.sum(axis=-1, keepdims=True)
        if self.feedback:
            odds = moved(odds, self.feedback.change(directions, words))
            odds /= odds.sum(axis=-1, keepdims=True)
        return odds

    def heads_verdict(self, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The head's probabilities for the options, and how they lean among those in use.

        Only that leaning is discounted, so the other options stay within reach.
        """
        logits = self.boldness * with_taste(outputs, self.taste).astype(np.float64)
        given = softmax(self.by_option(logits) + self.readiness)
        in_use = given * np.sign(self.shares)
        leaning = in_use - in_use.sum(axis=-1, keepdims=True) * self.shares
        if self.shares.ndim > 1:
            rarer = self.examples * self.shares.min(axis=-1, keepdims=True)
            leaning *= rarer / (rarer + _ENOUGH_OF_A_TAG)
        return given, leaning

    def by_option(self, logits: np.ndarray) -> np.ndarray:
        """From the head's logits. An own label starts low, as one that an operator adds does."""
        if self.own_labels:
            lagging = self.objective.level(logits) - NEW_LABELS_LAG
            logits = np.concatenate([logits, lagging.repeat(len(self.own_labels), axis=-1)], axis=-1)
        return self.objective.by_option(logits)

    def logits(
        self, outputs: np.ndarray, features: np.ndarray, texts: Sequence[str] | None = None
    ) -> np.ndarray:
        """Those that would give this person's probabilities."""
        logs = np.log(self.of_options(outputs, features, texts) + np.finfo(float).tiny)
        return logs if self.shares.ndim == 1 else logs[..., 1] - logs[..., 0]

    def informativeness(self, outputs: np.ndarray, options: np.ndarray) -> np.ndarray:
        """How much each text's label would teach: most where the taste, or else the `options`, are unsure."""
        if self.taste is None:
            ranked = np.sort(options, axis=-1)
            return (ranked[..., -2] / ranked[..., -1]).reshape(len(options), -1).sum(axis=1)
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


def _tensors(name: str, correction: Correction | None) -> Tensors:
    if correction is None:
        return {}
    parts = correction.anchors.rows.astype(np.int64), *map(np.ascontiguousarray, correction[1:])
    return {f"{name}.{key}": part for key, part in zip(Correction._fields, parts, strict=True)}


def _parsed(name: str, tensors: Tensors, source: Source, metric: Metric) -> Correction | None:
    if f"{name}.anchors" not in tensors:
        return None
    rows, kernel, coefficients, constant = (tensors[f"{name}.{key}"] for key in Correction._fields)
    return Correction(Anchors.at(rows, source, metric), Kernel(*kernel.tolist()), coefficients, constant)
