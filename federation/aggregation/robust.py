"""The median and the trimmed mean of each coordinate (Yin et al. 2018). They weigh devices equally."""

from collections.abc import Sequence

import numpy as np

from ..answers import Update
from .plain import Aggregation


class RobustAggregation(Aggregation):
    def combine(self, updates: Sequence[Update], size: int) -> tuple[np.ndarray, int]:
        count = len(updates)
        ranked = np.sort([self.clipped(update).astype(np.float32) for update in updates], axis=0)
        dropped = (count - 1) // 2
        if self.settings.aggregator == "trimmed_mean":
            dropped = min(dropped, int(np.ceil(self.settings.trim * count - 1e-9)))
        return ranked[dropped : count - dropped].mean(axis=0, dtype=np.float64), count
