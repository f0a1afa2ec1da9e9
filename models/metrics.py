"""Scores of predictions. Precision, recall, F1 and accuracy run from 0 to 100."""

from typing import NamedTuple

import numpy as np

from .objectives.choices import objective_of

_LEAST_PROBABILITY = 1e-7


class Scores(NamedTuple):
    """As in scikit-learn, macro averages are over the labels that occur or are predicted.

    `accuracy` is the share of the examples whose labels are all right.
    """

    accuracy: float
    macro_precision: float
    macro_recall: float
    macro_f1: float
    weighted_precision: float
    weighted_recall: float
    weighted_f1: float


def cross_entropy(logits: np.ndarray, labels: np.ndarray) -> float:
    """FedHumor's equation 12, for any number of labels."""
    chosen = objective_of(labels).likelihoods(logits, labels)
    return abs(float(np.log(np.maximum(chosen, _LEAST_PROBABILITY)).mean()))


def tally(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[3, labels]: how often each label is true, is predicted, and is both. Tallies add up."""
    true, said = objective_of(labels).compared(logits, labels)
    return np.array([kind.sum(axis=0) for kind in (true, said, true & said)], np.int32)


def are_right(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Whether each example is given all of its labels, and no other."""
    return np.not_equal(*objective_of(labels).compared(logits, labels)).sum(axis=1) == 0


def label_scores(counts: np.ndarray) -> np.ndarray:
    """[3, labels]: each label's precision, recall and F1, from a tally."""
    true, said, hits = counts
    return 100.0 * np.array([hits, hits, 2 * hits]) / np.maximum([said, true, said + true], 1)


def score(logits: np.ndarray, labels: np.ndarray) -> Scores:
    counts, accuracy = tally(logits, labels), 100 * int(are_right(logits, labels).sum()) / len(labels)
    weighted = label_scores(counts) @ counts[0] / max(counts[0].sum(), 1)
    return Scores(accuracy, *_macro_scores(counts), *weighted.tolist())


def _macro_scores(counts: np.ndarray) -> list[float]:
    is_met = counts.any(axis=0)
    return label_scores(counts)[:, is_met].mean(axis=1).tolist() if is_met.any() else [0.0] * 3


def macro_f1_of(counts: np.ndarray) -> float:
    """From a tally."""
    return _macro_scores(counts)[2]


def micro_f1(counts: np.ndarray) -> float:
    """The F1 of all labels' decisions together, from a tally."""
    return float(label_scores(counts.sum(axis=1, keepdims=True))[2, 0])


def auc(logits: np.ndarray, labels: np.ndarray) -> float | None:
    """For a choice of two labels, the chance that the second outranks the first. None unless both occur."""
    if labels.ndim > 1 or logits.shape[1] != 2:
        return None
    margins = logits[:, 1] - logits[:, 0]
    positive, negative = margins[labels == 1], np.sort(margins[labels == 0])
    if not len(positive) or not len(negative):
        return None
    below = np.searchsorted(negative, positive, "left") + np.searchsorted(negative, positive, "right")
    return float(below.sum() / (2 * len(positive) * len(negative)))
