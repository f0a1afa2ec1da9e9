"""Labels that a person has never used, or hardly. They may shun them, or may just not have met such texts.

Which it is shows in what the head says of their own examples. Where it often gives those a label that the
person does not, they shun it. Where it seldom does, a text that clearly has the label is a new kind of text.
"""

from typing import NamedTuple

import numpy as np

_HARDLY = 0.1
"""Of an even share of the examples."""

_OVERRULED = 0.2
"""When the head gives a label to this much of an even share in vain, the bar is its mean lead on those."""

_CLEAR = 1.0
"""A lead that passes the bar by this much, in logits, counts in full."""

_UNLIKE, _LIKE = 0.4, 0.6
"""Between these cosines to the nearest example, the person's word takes over from the head's."""


class Unused(NamedTuple):
    """`bars` [labels] are the leads over the labels in use that others need. Those in use have infinity."""

    bars: np.ndarray

    @classmethod
    def of(cls, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> "Unused":
        count = logits.shape[1]
        even_share = float(weights.sum()) / count
        in_use = np.bincount(labels, weights, minlength=count) >= _HARDLY * even_share
        top = logits.argmax(axis=1)
        in_vain = np.bincount(top, weights * _leads(logits, in_use) * (top != labels), minlength=count)
        return cls(np.where(in_use, np.inf, in_vain / (_OVERRULED * even_share)))

    def kept(self, logits: np.ndarray, cosines: np.ndarray) -> np.ndarray | float:
        """How far each text keeps the head's answer: [texts, 1], or one text's number."""
        bars = self.bars[logits.argmax(axis=-1)]
        if logits.ndim == 1 and bars == np.inf:
            return 0.0
        clear = np.clip((_leads(logits, np.isinf(self.bars)) - bars) / _CLEAR, 0, 1)
        kept = clear * np.clip((_LIKE - cosines.max(axis=-1)) / (_LIKE - _UNLIKE), 0, 1)
        return float(kept) if logits.ndim == 1 else kept[:, None]


def _leads(logits: np.ndarray, in_use: np.ndarray) -> np.ndarray:
    return logits.max(axis=-1) - logits[..., in_use].max(axis=-1)
