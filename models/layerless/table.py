"""A graph that only looks up each token's row in a table, run by NumPy so that onnxruntime need not load."""

from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..bundle import Precision, TableLayout
from ..tokens import Tokens

TYPES: dict[Precision, np.dtype] = {"int8": np.dtype("i1"), "fp32": np.dtype("<f4")}
_FLOAT = np.dtype(np.float32)


class Table:
    """Reads the graph's own weights: `rows` [pieces, columns], and their `scales` [columns]."""

    def __init__(self, graph: Path, layout: TableLayout, precision: Precision) -> None:
        self.rows = _read(graph, layout.rows_at, TYPES[precision], layout.pieces * layout.columns)
        self.rows = self.rows.reshape(layout.pieces, layout.columns)
        self.scales = _read(graph, layout.scales_at, TYPES["fp32"], layout.columns)

    def pool(self, tokens: Tokens) -> NDArray[np.float32]:
        """Pooled features before scaling, as the graph would give them."""
        rows = self.rows.take(tokens.inputs["input_ids"][0], 0)
        return (tokens.weights @ rows * self.scales).ravel()


class MeanFeatures:
    """From token ids to their mean's standardised features, in the fewest calls to NumPy."""

    def __init__(self, table: Table, mean: NDArray[np.float32], deviation: NDArray[np.float32]) -> None:
        self._rows, self._gain, self._offset = table.rows, table.scales / deviation, mean / deviation

    def of(self, ids: list[int]) -> NDArray[np.float32]:
        features = _even_weights(len(ids)).dot(self._rows.take(ids, 0).astype(_FLOAT))
        features *= self._gain
        features -= self._offset
        return features


@lru_cache(maxsize=256)
def _even_weights(count: int) -> NDArray[np.float32]:
    return np.full(count, 1 / count, np.float32)


def _read(graph: Path, start: int, kind: np.dtype, count: int) -> np.ndarray:
    if start + count * kind.itemsize > graph.stat().st_size:
        raise ValueError("its table lies outside its graph")
    return np.fromfile(graph, kind, count, offset=start)
