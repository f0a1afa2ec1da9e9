"""Scores of predictions. Precision, recall, F1 and accuracy run from 0 to 100."""

from typing import NamedTuple

import numpy as np

_LEAST_PROBABILITY = 1e-7


class Scores(NamedTuple):
    """Macro averages are over the labels that occur or are predicted, as in scikit-learn."""

    accuracy: float
    macro_precision: float
    macro_recall: float
    macro_f1: float
    weighted_precision: float
    weighted_recall: float
    weighted_f1: float


def softmax(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    if logits.ndim == 1:  # for one text, NumPy's calls cost more than the arithmetic
        odds = np.exp(logits - logits[logits.argmax()])
        return odds / np.add.reduce(odds)
    odds = np.exp(logits - logits.max(axis=axis, keepdims=True))
    return odds / odds.sum(axis=axis, keepdims=True)


def cross_entropy(logits: np.ndarray, labels: np.ndarray) -> float:
    """FedHumor's equation 12, for any number of labels."""
    chosen = softmax(logits)[np.arange(len(labels)), labels]
    return abs(float(np.log(np.maximum(chosen, _LEAST_PROBABILITY)).mean()))


def tally(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """[3, labels]: how often each label is true, is predicted, and is both. Tallies add up."""
    predicted = logits.argmax(axis=1)
    kinds = labels, predicted, labels[predicted == labels]
    return np.array([np.bincount(kind, minlength=logits.shape[1]) for kind in kinds], np.int32)


def label_scores(counts: np.ndarray) -> np.ndarray:
    """[3, labels]: each label's precision, recall and F1, from a tally."""
    true, said, hits = counts
    return 100.0 * np.array([hits, hits, 2 * hits]) / np.maximum([said, true, said + true], 1)


def score(logits: np.ndarray, labels: np.ndarray) -> Scores:
    return score_tally(tally(logits, labels))


def score_tally(counts: np.ndarray) -> Scores:
    true, said, hits = counts
    by_label, total = label_scores(counts), int(true.sum())
    macro = by_label[:, said + true > 0].mean(axis=1)
    weighted = by_label @ true / total
    return Scores(100 * float(hits.sum()) / total, *macro.tolist(), *weighted.tolist())


def auc(logits: np.ndarray, labels: np.ndarray) -> float | None:
    """For two labels, the chance that the second outranks the first. None unless both occur."""
    margins = logits[:, 1] - logits[:, 0]
    positive, negative = margins[labels == 1], np.sort(margins[labels == 0])
    if not len(positive) or not len(negative):
        return None
    below = np.searchsorted(negative, positive, "left") + np.searchsorted(negative, positive, "right")
    return float(below.sum() / (2 * len(positive) * len(negative)))
