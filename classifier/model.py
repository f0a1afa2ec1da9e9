"""A person's examples in memory, with the head and the personal part that are fitted to them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..models.head import Head
from ..models.personal.anchors import Source
from ..models.personal.fitting import LATEST_FEEDBACK, fit_personal, is_due, with_feedback
from ..models.personal.own_head import fit_own_head
from ..models.personal.part import Personal
from ..models.personal.verdict import pinned
from ..models.shard import Shard


@dataclass(frozen=True, eq=False)
class Examples:
    """From the oldest. `labels` are as the objective has them, and `given` marks those that are feedback."""

    texts: list[str]
    features: np.ndarray
    labels: np.ndarray
    given: np.ndarray

    @property
    def source(self) -> Source:
        return Source(self.features.__getitem__, lambda rows: [self.texts[row] for row in rows])

    @property
    def shard(self) -> Shard:
        return Shard("", np.arange(len(self.texts)), self.labels, np.zeros(len(self.texts), bool))

    @cached_property
    def feedback(self) -> dict[str, int]:
        """The row of each text that was given its labels by feedback."""
        return {self.texts[row]: row for row in np.flatnonzero(self.given).tolist()}

    def followed_by(self, later: "Examples") -> "Examples":
        """The `later` labels of a text take the place of the earlier ones."""
        again = set(later.texts)
        kept = [row for row, text in enumerate(self.texts) if text not in again]
        return Examples(
            [self.texts[row] for row in kept] + later.texts,
            np.concatenate([self.features[kept], later.features]),
            np.concatenate([self.labels[kept], later.labels]),
            np.concatenate([self.given[kept], later.given]),
        )


@dataclass(frozen=True, eq=False)
class Fitted:
    """`named` is the head of the labels' names alone."""

    named: Head
    examples: Examples
    head: Head
    personal: Personal

    @classmethod
    def to(cls, examples: Examples, named: Head, looseness: float) -> "Fitted":
        head, _ = fit_own_head(named, examples.shard, examples.source, looseness=looseness)
        personal = fit_personal(head, examples.shard, examples.source, is_alone=True)
        return cls(named, examples, head, personal)._with_feedback()

    def corrected(self, feedback: Examples, looseness: float) -> "Fitted":
        """As on a device, a whole fit is put off until enough has come, or a text's row has changed."""
        examples = self.examples.followed_by(feedback)
        personal = replace(self.personal, unfitted=self.personal.unfitted + len(feedback.texts))
        if is_due(personal) or len(examples.texts) < len(self.examples.texts) + len(feedback.texts):
            return Fitted.to(examples, self.named, looseness)
        return replace(self, examples=examples, personal=personal)._with_feedback()

    def _with_feedback(self) -> "Fitted":
        latest = self.examples.shard[self.examples.given][-LATEST_FEEDBACK:]
        return replace(self, personal=with_feedback(self.personal, self.head, latest, self.examples.source))

    def probabilities(self, texts: Sequence[str], features: np.ndarray) -> np.ndarray:
        """[texts, labels]."""
        found = self.personal.of_options(self.head.outputs(features), features, texts)
        for place, text in enumerate(texts):
            if (row := self.examples.feedback.get(text)) is not None:
                found[place] = pinned(found[place], self.examples.labels[row])
        return self.head.objective.by_label(found)
