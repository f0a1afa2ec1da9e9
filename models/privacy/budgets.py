"""Each text's lifetime budget: Gaussian differential privacy, with an account for each text.

If a text adds a vector to a sum whose noise has a deviation of one, that costs it the vector's squared
length. Its costs add up to at most mu squared, however they were chosen (Koskela, Tobaben and Honkela 2023).
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ...protocol.messages import PERIOD_SHARE

Limit = Callable[[slice, np.ndarray], np.ndarray]
"""From some examples and the lengths of what they would add, to the share of that which each may add."""


class Accounts(NamedTuple):
    """For the texts with these sorted `rows`: what each has `spent`, and had when the run last `rested`.

    `surveyed` has the number of the latest survey that a text went into, or 0.
    """

    rows: np.ndarray
    spent: np.ndarray
    rested: np.ndarray
    surveyed: np.ndarray

    @classmethod
    def new(cls, rows: np.ndarray) -> "Accounts":
        return cls(rows, np.zeros(len(rows)), np.zeros(len(rows)), np.zeros(len(rows), np.int64))

    def left(self, mu: float) -> np.ndarray:
        """What each text may still spend before the run's next rest."""
        return np.maximum(self.rested + PERIOD_SHARE * (mu**2 - self.rested) - self.spent, 0)

    def places(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.rows, rows)


class Purse:
    """What a device's texts may spend on one answer, and the `costs` that they have run up in it."""

    def __init__(self, accounts: Accounts, mu: float, share: float) -> None:
        self.accounts, self._room = accounts, share * accounts.left(mu)
        self.costs = np.zeros(len(self._room))

    @contextmanager
    def release(self, rows: np.ndarray, part: float) -> Iterator[Limit]:
        """For one noised sum over examples with these rows, where a text spends at most `part` of its room.

        A text's examples, one for each of its labels, share its length between them.
        """
        texts, lengths_added = self.accounts.places(rows), np.zeros(len(rows))
        longest = np.sqrt(part * self._room[texts]) / np.bincount(texts)[texts]

        def limit(which: slice, lengths: np.ndarray) -> np.ndarray:
            lengths_added[which] = np.minimum(lengths, longest[which])
            return lengths_added[which] / np.maximum(lengths, 1e-30)

        yield limit
        self.costs += np.bincount(texts, lengths_added, len(self.costs)) ** 2

    def pay_whole(self, rows: np.ndarray, part: float, cost: float) -> np.ndarray:
        """Which examples can go into something with one `cost` for every text in it. Those are charged."""
        texts = self.accounts.places(rows)
        can_pay = part * self._room[texts] >= cost
        self.costs[np.unique(texts[can_pay])] += cost
        return can_pay
