"""The processes that serve one store, as each of them sees the others."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

from .folders import sole_use


class Peers(Protocol):
    """None of these methods waits."""

    def leads(self) -> bool:
        """True in one live process at a time."""
        ...

    def ring(self) -> None:
        """Tell every other process that there is news."""
        ...

    def count(self) -> int:
        """The live processes, with this one."""
        ...


class _Alone:
    def leads(self) -> bool:
        return True

    def ring(self) -> None:
        pass

    def count(self) -> int:
        return 1


@contextmanager
def alone(folder: Path, role: str) -> Iterator[Peers]:
    """Serve a store that only one process may."""
    with sole_use(folder, role):
        yield _Alone()
