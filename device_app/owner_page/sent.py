"""The record of what has left the device, as the owner's page shows it."""

from contextlib import suppress

import msgspec

from ...protocol.errors import EdgewitError
from ...protocol.tensors import sha256, unpack
from ..store.sent import Sent


class Tensor(msgspec.Struct):
    name: str
    dtype: str
    shape: tuple[int, ...]
    value: float | None = None
    """Its number, if it holds only one."""


class Request(msgspec.Struct):
    """A recorded request. `sha256` is None once its body is erased, and `json` is None for a binary body."""

    sent_at: float
    request: str
    recipient: str
    size: int
    times: int
    sha256: str | None = None
    json: str | None = None
    tensors: list[Tensor] = []


def describe(record: Sent) -> Request:
    described = Request(record.sent_at, record.request, record.recipient, record.size, record.times)
    if record.body is not None:
        described.sha256 = sha256(record.body)
        try:
            described.json = msgspec.json.format(record.body).decode()
        except (msgspec.DecodeError, UnicodeError):
            with suppress(EdgewitError):  # whatever it is, it can still be downloaded
                tensors = sorted(unpack(record.body).items())
                described.tensors = [
                    Tensor(name, str(each.dtype), each.shape, each.item() if each.size == 1 else None)
                    for name, each in tensors
                ]
    return described
