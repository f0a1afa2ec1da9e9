"""Each text's lifetime budget: Gaussian differential privacy, with an account for each text.

If a text adds a vector to a sum whose noise has a deviation of one, that costs it the vector's squared
length. Its costs add up to at most mu squared, however they were chosen (Koskela, Tobaben and Honkela 2023).
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ...protocol.messages import MOST_PERIODS, PERIOD_SHARE, Allowance

Limit = Callable[[slice, np.ndarray], np.ndarray]
"""From some examples and the lengths of what they would add, to the share of that which each may add."""


class Accounts(NamedTuple):
    """For the texts with these sorted `rows`: what each has `spent`, and had when the run last `rested`.

    `surveyed` and `learned` have the latest periods that a text was surveyed in and trained through, or 0.
    The first such periods are kept too, since a restored backup may know only those.
    """

    rows: np.ndarray
    spent: np.ndarray
    rested: np.ndarray
    surveyed: np.ndarray
    learned: np.ndarray
    first_surveyed: np.ndarray
    first_learned: np.ndarray

    @classmethod
    def new(cls, rows: np.ndarray) -> "Accounts":
        return cls(rows, *np.zeros((2, len(rows))), *np.zeros((4, len(rows)), np.int64))

    def left(self, mu: float) -> np.ndarray:
        """What each text may still spend before the run's next rest."""
        return np.maximum(self.rested + PERIOD_SHARE * (mu**2 - self.rested) - self.spent, 0)

    def places(self, rows: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.rows, rows)

    def is_surveyed(self, allowance: Allowance) -> np.ndarray:
        return _is_among(self.surveyed, allowance.surveyed) | _is_among(
            self.first_surveyed, allowance.surveyed
        )

    def is_learned(self, allowance: Allowance) -> np.ndarray:
        return _is_among(self.learned, allowance.learned) | _is_among(self.first_learned, allowance.learned)


def _is_among(marks: np.ndarray, periods: tuple[int, ...]) -> np.ndarray:
    """Which of some texts' marks are those of a task's list of periods."""
    is_earlier = (marks > 0) & (marks < periods[0]) if len(periods) == MOST_PERIODS else False
    return np.isin(marks, periods) | is_earlier


class Purse:
    """What a device's texts may spend on one answer, and the `costs` that they have run up in it."""

    def __init__(self, accounts: Accounts, mu: float, share: float) -> None:
        self.accounts, self.share, self._room = accounts, share, share * accounts.left(mu)
        self.costs = np.zeros(len(self._room))
        self.strengths = np.sqrt(accounts.left(mu) / (PERIOD_SHARE * mu**2))
        """How long each text's part may be, as a share of a new text's."""

    def settle(self) -> None:
        """From here on, parts are of what the costs so far have left. Call it once at most."""
        self._room = np.maximum(self._room - self.costs, 0)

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
