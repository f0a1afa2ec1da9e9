"""A labelled data set in three parts."""

import hashlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ..reading.examples import Example


@dataclass(frozen=True)
class Splits:
    """Settings are chosen on `validation`, and `test` is scored last."""

    labels: tuple[str, ...]
    train: list[Example]
    validation: list[Example]
    test: list[Example]


def place_of(key: str) -> float:
    """A number from 0 to 1 that follows from the key alone, whatever its letter case and spacing."""
    digest = hashlib.sha256(" ".join(key.casefold().split()).encode()).digest()
    return int.from_bytes(digest[:8], "big") / 2**64


def split_by_text(
    labels: Sequence[str], examples: Iterable[Example], key: Callable[[str], str] = str
) -> Splits:
    """Split 80/10/10. Every copy of a text lands on one side, so that remembering texts earns nothing."""
    splits = Splits(tuple(labels), [], [], [])
    for example in examples:
        place = place_of(key(example.text))
        (splits.test if place < 0.1 else splits.validation if place < 0.2 else splits.train).append(example)
    return splits
