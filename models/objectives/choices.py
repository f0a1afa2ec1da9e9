"""The two objectives: one label for each text, or any number.

Both see labelling as *choices* among *options*. With one label a text there is one choice, and the labels are
its options. With any number, each label is a choice of its own between no and yes. Options are the last axis,
so the same softmax serves both. Examples' `labels` have the option of each choice, and so are [examples] or
[examples, labels].
"""

from abc import ABC, abstractmethod

import numpy as np

UNKNOWN = -1
"""In place of an option, for a choice that the person has not made."""


class Objective(ABC):
    @abstractmethod
    def by_option(self, logits: np.ndarray) -> np.ndarray:
        """From logits [..., labels] to those of each choice's options."""

    @abstractmethod
    def by_label(self, values: np.ndarray) -> np.ndarray:
        """From a value for each option of each choice, to [..., labels]."""

    @abstractmethod
    def decided(self, probabilities: np.ndarray) -> np.ndarray:
        """Whether each of [..., labels] is given."""

    @abstractmethod
    def groups(self, labels: np.ndarray, count: int) -> np.ndarray:
        """Each example's share [examples, groups] in each of the label means. An example's add up to one."""


class OneLabel(Objective):
    def by_option(self, logits: np.ndarray) -> np.ndarray:
        return logits

    def by_label(self, values: np.ndarray) -> np.ndarray:
        return values

    def decided(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities.argmax(axis=-1)[..., None] == np.arange(probabilities.shape[-1])

    def groups(self, labels: np.ndarray, count: int) -> np.ndarray:
        return (labels[:, None] == np.arange(count)).astype(np.float32)


class AnyLabels(Objective):
    def by_option(self, logits: np.ndarray) -> np.ndarray:
        return np.stack([np.zeros_like(logits), logits], axis=-1)

    def by_label(self, values: np.ndarray) -> np.ndarray:
        return values[..., 1]

    def decided(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities > 0.5

    def groups(self, labels: np.ndarray, count: int) -> np.ndarray:
        """The texts that have no label are a last group."""
        has = np.column_stack([labels == 1, (labels != 1).all(axis=1)]).astype(np.float32)
        return has / has.sum(axis=1, keepdims=True)


ONE_LABEL, ANY_LABELS = OneLabel(), AnyLabels()


def residuals(labels: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """What is missing from the `probabilities` of each option. A choice that was not made lacks nothing."""
    options = labels[..., None]
    return ((options == np.arange(probabilities.shape[-1])) - probabilities) * (options != UNKNOWN)
