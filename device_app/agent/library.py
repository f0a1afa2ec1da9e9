"""Which library a device trains with: torch where it is installed, allowed and working, and else NumPy."""

from functools import cache
from importlib.util import find_spec
from typing import Literal, NamedTuple

from ..limits import Limits
from ..store import Store
from ..store.facts import Fact


class TorchFault(Fact, frozen=True):
    """How torch failed at a job that NumPy then did. It holds until an agent next starts."""

    cause: str = ""


class Library(NamedTuple):
    """`note` says why an installed torch goes unused."""

    name: Literal["torch", "numpy"]
    note: str = ""


def library_of(store: Store) -> Library:
    if not _has_torch():
        return Library("numpy")
    if not store.fact(Limits).torch:
        return Library("numpy", "Its limits rule out torch.")
    if cause := store.fact(TorchFault).cause:
        return Library("numpy", f"With torch, {cause}")
    return Library("torch")


@cache
def _has_torch() -> bool:
    return find_spec("torch") is not None
