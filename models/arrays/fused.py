"""What the array API spells as several operations, and PyTorch does in one.

One kernel is quicker and rounds differently, and a seed must keep giving the same heads on PyTorch.
Those that return nothing change their first argument.
"""

from array_api_compat import is_torch_array

from . import Array, namespace_of


def softmax(logits: Array, axis: int) -> Array:
    if is_torch_array(logits):
        return logits.softmax(dim=axis)
    xp = namespace_of(logits)
    odds = xp.exp(logits - xp.max(logits, axis=axis, keepdims=True))
    return odds / xp.sum(odds, axis=axis, keepdims=True)


def affine(bias: Array, left: Array, right: Array) -> Array:
    """`bias + left @ right`, for stacks of matrices."""
    return bias.baddbmm(left, right) if is_torch_array(bias) else bias + left @ right


def take_rows(table: Array, rows: Array, room: Array) -> Array:
    """A copy of those rows, which may lie in `room`, an array of their shape."""
    xp = namespace_of(table)
    if is_torch_array(table):
        return xp.index_select(table, 0, rows, out=room)
    return xp.take(table, rows, axis=0)


def subtract_scaled(target: Array, change: Array, rate: float) -> None:
    if is_torch_array(target):
        target.sub_(change, alpha=rate)
    else:
        target -= rate * change


def subtract_product(target: Array, left: Array, right: Array) -> None:
    if is_torch_array(target):
        target.addcmul_(left, right, value=-1)
    else:
        target -= left * right


def decay_and_step(target: Array, kept: float, left: Array, right: Array, rate: float) -> None:
    """`kept * target - rate * left @ right`, for stacks of matrices."""
    if is_torch_array(target):
        target.baddbmm_(left, right, beta=kept, alpha=-rate)
    else:
        target *= kept
        target -= (rate * left) @ right
