"""Calling a strategy's halves. It may be anyone's, so what it returns is checked, and a failure is named."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...protocol.errors import EdgewitError
from ...protocol.tensors import Tensors, check_values, flatten, pack, unflatten, unpack
from .interface import Strategy, Total

METHODS = ("step", "penalty_gradient", "contribute")

_LARGEST_STEP = 1e10
_MOST_ARRAYS = 16


class StrategyError(EdgewitError):
    """A strategy raised, or returned something that cannot be used."""


def has_device_half(strategy: Strategy) -> bool:
    return overrides(type(strategy), "penalty_gradient") or overrides(type(strategy), "contribute")


def server_step(strategy: Strategy, total: Total, state: Tensors) -> tuple[np.ndarray, Tensors]:
    with _blamed(strategy, "step"):
        step, state = _pair(strategy.step(total, state), "(step, state)")
        if len(state) > _MOST_ARRAYS:
            raise EdgewitError(f"its state has over {_MOST_ARRAYS} arrays")
        step = _shaped(step, total.weights.shape, np.float64)
        check_values({"its step": step}, _LARGEST_STEP)
        return step, unpack(pack(state))  # so that it is the same with a restart as without


def penalty_of(strategy: Strategy) -> Callable[[np.ndarray, np.ndarray], np.ndarray] | None:
    """The trainer's `penalty`, or None if the strategy adds none."""

    def penalty(drift: np.ndarray, memory: np.ndarray) -> np.ndarray:
        with _blamed(strategy, "penalty_gradient"):
            return _shaped(strategy.penalty_gradient(drift, memory), drift.shape, np.float32)

    return penalty if overrides(type(strategy), "penalty_gradient") else None


def contribution(strategy: Strategy, delta: Tensors, memory: Tensors) -> tuple[Tensors, Tensors]:
    """What a device uploads, and its next memory. No tensors at all stand for a memory of zeros."""
    if not overrides(type(strategy), "contribute"):
        return delta, {}
    vector = flatten(delta)
    with _blamed(strategy, "contribute"):
        returned = strategy.contribute(vector, flatten(memory) if memory else np.zeros_like(vector))
        sent, kept = (_shaped(each, vector.shape, np.float32) for each in _pair(returned, "(upload, memory)"))
        if np.isfinite(vector).all() and not np.isfinite(sent).all():
            raise EdgewitError("its upload holds NaN or infinity")
    # One round that blows up must not spoil all later ones.
    return unflatten(sent, delta), unflatten(kept, delta) if np.isfinite(kept).all() else memory


def overrides(kind: type[Strategy], method: str) -> bool:
    return getattr(kind, method) is not getattr(Strategy, method)


def _pair(returned: object, form: str) -> tuple:
    if not isinstance(returned, tuple) or len(returned) != 2:
        raise EdgewitError(f"it must return {form}")
    return returned


def _shaped(returned: object, shape: tuple[int, ...], dtype: type) -> np.ndarray:
    array = np.require(returned, dtype, "W")  # type: ignore[call-overload]
    if array.shape != shape:
        raise EdgewitError(f"it returned an array of shape {array.shape}, not {shape}")
    return array


@contextmanager
def _blamed(strategy: Strategy, method: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, EdgewitError) else repr(error)
        own = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name == method]
        place = f" ({Path(own[0].filename).name}, line {own[0].lineno})" if own else ""
        name = strategy.settings.strategy
        raise StrategyError(f"The strategy {name} failed in {method}{place}: {cause}.") from error
