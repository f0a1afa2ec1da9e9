"""Named tensors as bytes: safetensors, in float32 or as int8 with stochastic rounding."""

import hashlib
from collections.abc import Mapping

import numpy as np
import safetensors
import safetensors.numpy

from .errors import EdgewitError
from .settings import Codec

Tensors = Mapping[str, np.ndarray]

MAX_MAGNITUDE = 1e4
"""No honest delta comes near this: features are standardised, so one such weight saturates a softmax."""

_MAX_HEADER_BYTES = 4096
_SCALE = ".scale"


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def pack(tensors: Tensors) -> bytes:
    return safetensors.numpy.save({name: np.ascontiguousarray(value) for name, value in tensors.items()})


def unpack(data: bytes) -> dict[str, np.ndarray]:
    if int.from_bytes(data[:8], "little") > _MAX_HEADER_BYTES:
        raise EdgewitError(f"it is not safetensors with a header of at most {_MAX_HEADER_BYTES} bytes")
    try:
        return safetensors.numpy.load(data)
    except (safetensors.SafetensorError, ValueError) as error:
        raise EdgewitError(f"it is not safetensors ({error})") from None
    except (KeyError, TypeError):
        raise EdgewitError("it holds a tensor of an unknown type") from None


def flatten(tensors: Tensors) -> np.ndarray:
    return np.concatenate([tensors[name].ravel() for name in sorted(tensors)])


def unflatten(vector: np.ndarray, like: Tensors) -> dict[str, np.ndarray]:
    names = sorted(like)
    parts = np.split(vector, np.cumsum([like[name].size for name in names])[:-1])
    return {name: part.reshape(like[name].shape) for name, part in zip(names, parts, strict=True)}


def encode_delta(delta: Tensors, codec: Codec, rounding: np.random.Generator) -> bytes:
    """An upload's body. Int8 rounds up or down at random, so that its errors average to nothing."""
    if codec == "float32":
        return pack({name: value.astype(np.float32) for name, value in delta.items()})
    packed = {}
    for name, value in sorted(delta.items()):
        scale = np.float32(np.abs(value).max() / 127) or np.float32(1)
        steps = np.floor(value / scale + rounding.random(value.shape))
        packed[name] = np.nan_to_num(steps).clip(-127, 127).astype(np.int8)
        packed[name + _SCALE] = np.array([scale], np.float32)
    return pack(packed)


def decode_delta(data: bytes, codec: Codec, like: Tensors) -> dict[str, np.ndarray]:
    """Read an upload, and refuse it unless it is a sane delta for the tensors `like`."""
    found = unpack(data)
    layout = {name: (codec, value.shape) for name, value in like.items()}
    if codec == "int8":
        layout |= {name + _SCALE: ("float32", (1,)) for name in like}
    if found.keys() != layout.keys():
        raise EdgewitError(f"its tensors' names are not {', '.join(sorted(layout))}")
    for name, (dtype, shape) in layout.items():
        if found[name].dtype != dtype:
            raise EdgewitError(f"{name} has type {found[name].dtype}, not {dtype}")
        if found[name].shape != shape:
            raise EdgewitError(f"{name} has shape {found[name].shape}, not {shape}")
    if codec == "int8":
        with np.errstate(over="ignore", invalid="ignore"):
            found = {name: found[name] * found[name + _SCALE] for name in like}
    check_values(found)
    return found


def is_cut_short(data: bytes, codec: Codec, like: Tensors) -> bool:
    """Whether `data` begins as a delta for the tensors `like` does, and ends too soon."""
    return is_start_of(data, encode_delta(like, codec, np.random.default_rng(0)))


def is_start_of(data: bytes, whole: bytes) -> bool:
    """Whether `data` begins as safetensors of the layout of `whole` do, and ends too soon."""
    header = whole[: 8 + int.from_bytes(whole[:8], "little")]
    return len(data) < len(whole) and header.startswith(data[: len(header)])


def check_values(tensors: Tensors, limit: float = MAX_MAGNITUDE) -> None:
    for name, value in tensors.items():
        largest = float(np.abs(value).max(initial=0))
        if not np.isfinite(largest):
            raise EdgewitError(f"{name} holds NaN or infinity")
        if largest > limit:
            raise EdgewitError(f"{name} holds a value as large as {largest:.3g}, over the limit of {limit:g}")
