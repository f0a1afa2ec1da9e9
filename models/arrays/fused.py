"""What the array API spells as several operations, and PyTorch does in one.

One kernel is quicker and rounds differently, and a seed must keep giving the same heads on PyTorch.
Those that return nothing change their first argument.
"""

import numpy as np

from . import Array, namespace_of


def softmax(logits: Array, axis: int = -1) -> Array:
    if not isinstance(logits, np.ndarray):
        return logits.softmax(dim=axis)
    if logits.ndim == 1:  # for one text, NumPy's calls cost more than the arithmetic
        odds = np.exp(logits - logits[logits.argmax()])
        return odds / np.add.reduce(odds)
    odds = np.exp(logits - logits.max(axis=axis, keepdims=True))
    return odds / odds.sum(axis=axis, keepdims=True)


def affine(bias: Array, left: Array, right: Array) -> Array:
    """`bias + left @ right`, for stacks of matrices."""
    return bias + left @ right if isinstance(bias, np.ndarray) else bias.baddbmm(left, right)


def take_rows(table: Array, rows: Array, room: Array) -> Array:
    """Those rows, copied into `room`."""
    if isinstance(table, np.ndarray):
        return table.take(rows, axis=0, out=room)
    return namespace_of(table).index_select(table, 0, rows, out=room)


def subtract_scaled(target: Array, change: Array, rate: float) -> None:
    if isinstance(target, np.ndarray):
        target -= rate * change
    else:
        target.sub_(change, alpha=rate)


def subtract_product(target: Array, left: Array, right: Array) -> None:
    if isinstance(target, np.ndarray):
        target -= left * right
    else:
        target.addcmul_(left, right, value=-1)


def decay_and_step(target: Array, kept: float, left: Array, right: Array, rate: float) -> None:
    """`kept * target - rate * left @ right`, for stacks of matrices."""
    if isinstance(target, np.ndarray):
        target *= kept
        target -= (rate * left) @ right
    else:
        target.baddbmm_(left, right, beta=kept, alpha=-rate)
