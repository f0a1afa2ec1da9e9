"""What each text has spent of its privacy budget. Erasing a text erases its account."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from ...models.privacy.budgets import Accounts
from ...protocol.messages import Task
from .facts import Accounting

if TYPE_CHECKING:
    from . import Store

_FIRST_VERSION = 5


class TextAccounts:
    def __init__(self, store: "Store") -> None:
        self._store = store

    def follow(self, task: Task) -> None:
        """Note any rest since the last task. Another run counts as one, and a restored backup does not."""
        assert task.allowance
        store, now = self._store, Accounting(task.run, task.allowance.rests)
        before = store.fact(Accounting)
        if now == before:
            return
        with store.transaction():
            if now.run != before.run or now.rests > before.rests:
                store.execute("UPDATE accounts SET rested = spent")
            if now.run != before.run:
                store.execute(
                    "UPDATE accounts SET surveyed = 0, learned = 0, first_surveyed = 0, first_learned = 0"
                )
            store.save(now)

    def of(self, texts: np.ndarray) -> Accounts:
        """For these sorted ids."""
        accounts, rows = (
            Accounts.new(texts),
            self._store.rows(f"SELECT text, {', '.join(Accounts._fields[1:])} FROM accounts"),
        )
        ids, *columns = np.array([tuple(row) for row in rows], np.float64).reshape(-1, len(accounts)).T
        wanted = np.isin(ids, texts)
        for column, values in zip(accounts[1:], columns, strict=True):
            column[accounts.places(ids[wanted])] = values[wanted]
        return accounts

    def charge(self, texts: np.ndarray, costs: np.ndarray) -> None:
        self._store.execute_many(
            "INSERT INTO accounts (text, spent) VALUES (?, ?) "
            "ON CONFLICT DO UPDATE SET spent = spent + excluded.spent",
            zip(texts[costs > 0].tolist(), costs[costs > 0].tolist(), strict=True),
        )

    def mark(self, column: Literal["surveyed", "learned"], texts: np.ndarray, period: int) -> None:
        """A text that has got another label meanwhile is no longer surveyed, and so is not learned."""
        first = f"first_{column} = coalesce(nullif(first_{column}, 0), ?)"
        where = "text = ? AND surveyed > 0" if column == "learned" else "text = ?"
        rows = ((period, period, text) for text in texts.tolist())
        self._store.execute_many(f"UPDATE accounts SET {column} = ?, {first} WHERE {where}", rows)

    def restore(self, text: str, spent: float, rested: float, periods: Sequence[int] | None) -> None:
        """A stored text has spent at least so much, and was surveyed and learned in these periods."""
        self._store.execute(
            "INSERT INTO accounts (text, spent, rested) SELECT id, ?1, ?3 FROM texts "
            "WHERE text = ?2 AND ?1 > 0 ON CONFLICT DO UPDATE SET spent = ?1, rested = ?3 WHERE spent < ?1",
            spent,
            text,
            min(rested, spent),
        )
        if periods:
            marks = "surveyed = ?, learned = ?, first_surveyed = ?, first_learned = ?"
            self._store.execute(
                f"UPDATE accounts SET {marks} WHERE text = (SELECT id FROM texts WHERE text = ?)",
                *periods,
                text,
            )

    def most_spent(self) -> float:
        """As mu. A store on a full disk may not have been migrated, and then has no accounts."""
        if self._store.version() < _FIRST_VERSION:
            return 0.0
        return (self._store.value("SELECT max(spent) FROM accounts") or 0.0) ** 0.5

    def renew(self, label: str) -> None:
        """The texts of a label that comes back into use are new to the run. What they have spent stays."""
        self._store.execute(
            "UPDATE accounts SET surveyed = 0, learned = 0, first_surveyed = 0, first_learned = 0 "
            "WHERE text IN (SELECT text FROM examples WHERE label = ?)",
            label,
        )
