"""The answers to a sum's own tasks, "keys", "shares" and "unmask". Each is one tensor of bytes."""

import os
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from ...protocol.messages import LEAST_FLOOR, MOST_FLOOR
from ...protocol.tensors import Tensors
from ..answers import Answer
from .graph import MOST_HOLDERS
from .masks import KEY_BYTES, KEYS_BYTES, SEALED_BYTES, SecretKey, SumError, pieces


class Keys(NamedTuple):
    """A device's two public keys for one sum, end to end, and its floor."""

    public: bytes
    floor: int

    @classmethod
    def parse(cls, data: bytes) -> "Keys":
        return cls(data[:-1], data[-1])

    @property
    def data(self) -> bytes:
        return self.public + bytes([self.floor])


def as_tensors(stage: str, data: bytes) -> Tensors:
    return {stage: np.frombuffer(data, np.uint8)}


def by_device(stage: str, answers: Iterable[Answer]) -> dict[str, bytes]:
    return {answer.device: answer.tensors[stage].tobytes() for answer in answers}


def check_stage(stage: str, tensors: Tensors) -> None:
    """Raise unless the device's neighbours could use it. Shares of a wrong length count as not sent."""
    if tensors.keys() != {stage} or not 0 < tensors[stage].nbytes <= MOST_HOLDERS * SEALED_BYTES:
        raise SumError(f"it is not one short tensor named {stage}")
    if stage != "keys":
        return
    keys = Keys.parse(tensors[stage].tobytes())
    if len(keys.public) != KEYS_BYTES or not LEAST_FLOOR <= keys.floor <= MOST_FLOOR:
        raise SumError(f"a device's keys are {KEYS_BYTES} bytes, and then a floor")
    for public in pieces(keys.public, KEY_BYTES):
        SecretKey(os.urandom(KEY_BYTES)).agree(public)
