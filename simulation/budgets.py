"""Simulated devices' accounts of their texts, and their noise, which follows from the seed."""

import numpy as np

from ..models.privacy.budgets import Accounts, Purse
from ..models.shard import Shard
from ..protocol.messages import Task
from ..protocol.tensors import Tensors


class SimulatedAccounts:
    """`changed` has those that were charged since it was last cleared, as they are stored."""

    def __init__(self) -> None:
        self.accounts: dict[str, Accounts] = {}
        self.changed: dict[str, Tensors] = {}
        self._rests = 0

    def purse(self, shard: Shard, task: Task) -> Purse:
        assert task.allowance and task.settings.text_mu
        if task.allowance.rests > self._rests:
            self.accounts = {name: each._replace(rested=each.spent) for name, each in self.accounts.items()}
        self._rests = task.allowance.rests
        known = self.accounts.get(shard.device) or Accounts.new(np.unique(shard.rows))
        return Purse(known, task.settings.text_mu, task.allowance.share)

    def charge(self, device: str, purse: Purse, surveyed: np.ndarray | None = None, survey: int = 0) -> None:
        accounts = purse.accounts._replace(spent=purse.accounts.spent + purse.costs)
        if surveyed is not None:
            accounts = accounts._replace(
                surveyed=np.where(np.isin(accounts.rows, surveyed), survey, accounts.surveyed)
            )
        self.accounts[device], self.changed[device] = accounts, accounts._asdict()

    def follow(self, shard: Shard) -> None:
        """The device now has these examples. A text that has gone takes its account with it."""
        if known := self.accounts.get(shard.device):
            accounts = self.accounts[shard.device] = Accounts.new(np.unique(shard.rows))
            kept = np.isin(known.rows, accounts.rows)
            for column, values in zip(accounts[1:], known[1:], strict=True):
                column[accounts.places(known.rows[kept])] = values[kept]

    def most_spent(self) -> float:
        """As mu, by the text that has spent the most."""
        return max((float(each.spent.max(initial=0)) for each in self.accounts.values()), default=0.0) ** 0.5
