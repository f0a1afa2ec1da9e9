"""Fixing each feature's mean and deviation, from public text."""

import random
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ..models.tokens import find_edit

_FLOOR = 0.1  # of the median deviation: a near-constant feature must not turn rounding into signal


def with_edits(texts: Sequence[str]) -> list[str]:
    """Give each plain text a seeded edit, which swaps one of its words for one from any of the texts."""
    rng = random.Random(0)
    vocabulary = [word for text in texts for word in text.split() if _is_content(word)]
    edited = []
    for text in texts:
        words = text.split()
        places = [place for place, word in enumerate(words) if _is_content(word)]
        if places and not find_edit(text):
            place = rng.choice(places)
            words[place] = f"<{words[place]}/{rng.choice(vocabulary)}>"
            text = " ".join(words)
        edited.append(text)
    return edited


def _is_content(word: str) -> bool:
    return len(word) > 3 and not set(word) & set("<>/")


def fit_scaling(pooled: NDArray[np.float32]) -> dict[str, NDArray[np.float32]]:
    """Return the `mean` and floored `deviation` of `[texts, width]` features."""
    deviation = pooled.std(axis=0, dtype=np.float64)
    floor = max(_FLOOR * float(np.median(deviation)), 1e-6)
    return {
        "mean": pooled.mean(axis=0, dtype=np.float64).astype(np.float32),
        "deviation": np.maximum(deviation, floor).astype(np.float32),
    }
