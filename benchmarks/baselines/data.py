"""The two papers' tasks, and what every baseline reports on them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np
from tokenizers import normalizers

from edgewit.export.cleaning import cleaning_steps
from edgewit.models.bundle import Cleaning
from edgewit.models.head import Head
from edgewit.models.metrics import Scores, score
from edgewit.models.tokens import find_edit
from edgewit.models.trainer import label_weights, resampled
from edgewit.texts.datasets.humor import HUMOR_LABELS, implicit_label, load_humicroedit
from edgewit.texts.datasets.public import load_splits
from edgewit.texts.datasets.splits import Splits
from edgewit.texts.reading.examples import Example

Balancing = Literal["none", "resample", "weights"]


class Part(NamedTuple):
    """Examples, each a row of the task's texts and a label's index."""

    rows: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True, eq=False)
class Task:
    """`goal` is the field of `Scores` by which validation chooses settings and epochs."""

    labels: tuple[str, ...]
    texts: list[str]
    train: Part
    validation: Part
    test: Part
    goal: str = "macro_f1"
    balancing: Balancing = "none"

    def merit(self, logits: np.ndarray) -> float:
        """The goal's value, given logits for the validation examples."""
        return round(getattr(score(logits, self.validation.labels), self.goal), 4)

    def targets(self, part: Part, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """The distinct rows of a balanced part, and `[rows, labels]` weights that average one a row.

        The emoji task copies a text once for each emoji, about ten times on average. One visit with the
        copies' summed weight has the same loss, at a tenth of the cost.
        """
        if self.balancing == "resample":
            places = resampled(part.labels, random)
            part = Part(part.rows[places], part.labels[places])
        rows, places = np.unique(part.rows, return_inverse=True)
        weights = np.zeros((len(rows), len(self.labels)))
        np.add.at(weights, (places, part.labels), 1)
        if self.balancing == "weights":
            weights *= label_weights(part.labels, Head.blank(self.labels, "", 1))
        return rows, weights * len(rows) / weights.sum()


@dataclass(frozen=True)
class Result:
    """`notes` has what validation chose, and any costs."""

    test: Scores
    notes: dict[str, object] = field(default_factory=dict)


def from_splits(
    splits: Splits, goal: str = "macro_f1", balancing: Balancing = "none", cleaning: Cleaning = "none"
) -> Task:
    texts: dict[str, int] = {}

    def part(examples: Sequence[Example]) -> Part:
        pairs = [(texts.setdefault(e.text, len(texts)), splits.labels.index(e.label)) for e in examples]
        return Part(*np.array(pairs).T)

    parts = part(splits.train), part(splits.validation), part(splits.test)
    clean = normalizers.Sequence(cleaning_steps(cleaning)).normalize_str
    return Task(splits.labels, [clean(text) for text in texts], *parts, goal, balancing)


def humor_task(alpha: float, balancing: Balancing = "none") -> Task:
    """Humicroedit as one user labels it. The texts and their rows are the same for every alpha."""
    parts = (
        [Example(item.text, implicit_label(item.grade, alpha)) for item in load_humicroedit(split)]
        for split in ("train", "dev", "test")
    )
    return from_splits(Splits(HUMOR_LABELS, *parts), balancing=balancing)


def emoji_task(balancing: Balancing) -> Task:
    return from_splits(load_splits("emoji-hindi"), "weighted_f1", balancing, "tweet")


def edited(text: str) -> str:
    """A headline as its judges read it, with the new word in place. Plain text stays as it is."""
    edit = find_edit(text)
    return edit.text if edit else text
