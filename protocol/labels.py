"""A run's labels with their lasting ids. Devices fetch this list by its hash, beside the head."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Annotated

import msgspec
from msgspec import Meta

from .messages import Name
from .tensors import sha256

ID_BYTES = 8
_FORMER_NAMES_KEPT = 10


class Label(msgspec.Struct, frozen=True, omit_defaults=True):
    """A label keeps its `id` through every rename. An id means something only within its run.

    `former_names` are its latest earlier names, by which a device that has never heard the id can know it.
    `merged` has the ids of the labels that were merged into it.
    """

    id: Name
    name: Name
    former_names: tuple[Name, ...] = ()
    merged: tuple[Name, ...] = ()

    def renamed(self, name: str) -> "Label":
        if name == self.name:
            return self
        former = [each for each in (*self.former_names, self.name) if each != name]
        return msgspec.structs.replace(self, name=name, former_names=tuple(former[-_FORMER_NAMES_KEPT:]))


class LabelList(msgspec.Struct, frozen=True, dict=True):
    """The labels of the run with the id `run`, in the order of its head's outputs."""

    run: Annotated[str, Meta(max_length=64)] = ""
    labels: tuple[Label, ...] = ()

    @classmethod
    def derived(cls, run: str, history: Sequence[Sequence[str]]) -> "LabelList":
        """The list for a run that has recorded no ids, from its names at the start and after each change."""
        result = cls(run)
        for change, names in enumerate(history):
            result = result.changed(names, partial(_derived_id, change))
        return result

    def changed(self, names: Sequence[str], new_id: Callable[[str], str]) -> "LabelList":
        """`names` has a name for each of these labels, and then those of any new ones."""
        kept = [label.renamed(name) for label, name in zip(self.labels, names, strict=False)]
        added = [Label(new_id(name), name) for name in names[len(kept) :]]
        return LabelList(self.run, (*kept, *added))

    def without(self, place: int, into: int | None) -> "LabelList":
        """The label in that `place` goes, or is merged `into` another."""
        labels, gone = list(self.labels), self.labels[place]
        if into is not None:
            merged = (*labels[into].merged, gone.id, *gone.merged)
            labels[into] = msgspec.structs.replace(labels[into], merged=merged)
        return LabelList(self.run, (*labels[:place], *labels[place + 1 :]))

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(label.name for label in self.labels)

    @cached_property
    def data(self) -> bytes:
        return msgspec.json.encode(self)

    @cached_property
    def sha256(self) -> str:
        return sha256(self.data)


def _derived_id(change: int, name: str) -> str:
    return sha256(f"{change} {name}".encode())[: 2 * ID_BYTES]
